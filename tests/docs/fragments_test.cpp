// The pages whose blocks are fragments, a namespace each. They share a file because parsing the headers is what costs.
// A block that names a fixed port or a file is compiled and linked, and never run.
#include <askbus/broker.hpp>
#include <askbus/cluster.hpp>
#include <askbus/testkit.hpp>

#include <gtest/gtest.h>

#include <filesystem>

#include "awaits.hpp"
#include "printed.hpp"

#include "messages/types-that-are-not-yours.inc"

namespace messages {

#include "messages/defining-a-message.inc"
#include "messages/rawmessage.inc"

struct Price {
  std::string item;
  int count;
  using Reply = long;
};

struct Catalogue : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Price>;
  static long receive_and_reply(const Price& price) { return price.count * (price.item == "tea" ? 3 : 10); }
};

struct Till : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Order>;
#include "messages/futures-and-callbacks.inc"
  askbus::RpcEndpointRef catalogue = spawn<Catalogue>("catalogue");
};

TEST(Messages, AnOrderGoesThroughTheProxyAndIsAddedUp) {
  askbus::testkit::TestEnv env;
  const auto proxy = env.setup_endpoint<Proxy>("proxy", env.setup_endpoint<Till>("till"));
  EXPECT_EQ(proxy.ask(Order{.lines = {{"tea", 2}, {"cake"}}}).get(), 16);
}

TEST(Messages, AnArrayAndAnAdaptedStructAreEncoded) {
#include "messages/arrays.inc"
  EXPECT_EQ(askbus::RawMessage::from(image).as<askbus::Array<float>>()[5], 0.5F);
  EXPECT_EQ(askbus::RawMessage::from(vendor::Quote{1, 2}).type, "md.Quote");
}

}  // namespace messages

namespace streams {

#include "streams/streams.inc"
#include "streams/writing.inc"

TEST(Streams, TokensArePrintedAndNumbersAddedUp) {
  const Printed printed;
  askbus::testkit::TestEnv env;
  print_answer(env.setup_endpoint<Model>("model"));
  EXPECT_EQ(printed.text(), "hi0 hi1 hi2 ");
  EXPECT_EQ(add_up_to(env.setup_endpoint<Adder>("adder"), 10'000), 50'005'000);
}

}  // namespace streams

namespace entities {

#include "entities/entities-and-singletons.inc"

TEST(Entities, LeosMoneyOutlivesItsHost) {
  std::string folder = testing::TempDir() + "askbus-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  const askbus::Broker broker({.listen = "127.0.0.1:0"});
  for (const long balance : {10, 20}) {
    askbus::RpcEnv env({.brokers = {broker.address()}});
    EXPECT_EQ(pay_leo(env, folder + "/wallets.db"), balance);
  }
  std::filesystem::remove_all(folder);
}

}  // namespace entities

namespace calls {

struct Database {
  int start(std::function<void(std::string)> callback) {
    running = std::move(callback);
    return 1;
  }
  void abort(int query) { aborted = query; }

  std::function<void(std::string)> running;
  int aborted = 0;
};

#include "calls/headers.inc"
// These use its Balance.
#include "calls/forward-and-stash.inc"
#include "calls/interceptors.inc"
#include "calls/promises.inc"
#include "calls/retries.inc"
#include "calls/typed-refs.inc"

TEST(Calls, OnlyAnEnvWithTheInterceptorGetsABalance) {
  askbus::testkit::TestCluster cluster;
  cluster.add(with_auth("bank")).setup_endpoint<Bank>("bank");
  askbus::RpcEnv& friendly = cluster.add(with_auth("friend"));
  const char* uri = "askbus://bank/user/bank";
  EXPECT_EQ(balance(friendly.setup_endpoint_ref(uri)), "acme has 3");
  EXPECT_EQ(typed_balance(friendly.setup_endpoint_ref(uri)), " has 3");
  EXPECT_EQ(patient_balance(friendly.select(uri)), " has 3");
  EXPECT_EQ(askbus::testkit::expect_error(cluster.add("foe").select(uri).ask(Balance{})).refusal_code(),
            "unauthenticated");
}

TEST(Calls, TheDoorKeepsAnAskAndItsHeaderUntilItIsOpened) {
  askbus::testkit::TestEnv env;
  const auto door = env.setup_endpoint<Door>("door");
  const auto answer = door.with_header("tenant", "acme").ask(Balance{});
  env.run();
  EXPECT_FALSE(answer.ready());
  door.send(Open{env.setup_endpoint<Bank>("bank")});
  EXPECT_EQ(answer.get(), "acme has 3");
}

TEST(Calls, ARowIsReadOrItsQueryAborted) {
  Database database;
  const auto row = read_row(database);
  database.running("row");
  EXPECT_EQ(row.get(), "row");
  read_row(database).cancel();
  EXPECT_EQ(database.aborted, 1);
}

}  // namespace calls

namespace monitoring {

TEST(Monitoring, TheCountsAndQueuesOfAnEnvArePrinted) {
  const Printed printed;
  askbus::testkit::TestEnv env({.name = "shop"});
  env.setup_endpoint<messages::Catalogue>("catalogue").ask(messages::Price{"tea", 1}).get();
#include "monitoring/in-code.inc"
  EXPECT_EQ(printed.text(), "1 handled, 0 links lost\n/user/catalogue: 0 queued\n");
}

}  // namespace monitoring

namespace awaits {

askbus::Task<> safe(askbus::RpcEndpointRef ref, std::string name) {
#include "messages/g-12-and-co_await-2.inc"
}

askbus::Task<> unguarded(askbus::RpcEndpointRef ref, std::string name, std::string street) {
#include "messages/g-12-and-co_await-3.inc"
}

}  // namespace awaits

namespace services_and_topics {

#include "services-and-topics/keys.inc"
#include "services-and-topics/services.inc"
#include "services-and-topics/topics.inc"

TEST(Services, AMemberAnswersAndTheRebalancerSeesItComeAndGo) {
  const Printed printed;
  askbus::testkit::TestEnv env;
  env.setup_endpoint<Rebalancer>("rebalancer");
  const auto resizer = env.setup_endpoint<Resizer>("resizer");
  env.run();
  EXPECT_EQ(resize(env, "cat"), "cat-small");
  env.stop(resizer);
  env.run();
  EXPECT_EQ(printed.text(), "1 members\n0 members\n");
}

TEST(Topics, TheTickerHearsThePrice) {
  const Printed printed;
  askbus::testkit::TestEnv env;
  env.setup_endpoint<Ticker>("ticker");
  env.run();
  announce(env);
  env.run();
  EXPECT_EQ(printed.text(), "price.gold is 1200\n");
}

}  // namespace services_and_topics

namespace delivery {

struct Job {
  std::unique_ptr<int> work;
};

void backpressure(askbus::RpcEnv& env, const askbus::RpcEndpointRef& worker, Job job, std::vector<Job>& backlog) {
#include "delivery/backpressure.inc"
}

TEST(Delivery, AJobThatFindsNoRoomIsWholeInTheBacklog) {
  askbus::testkit::TestEnv env({.inbox_limit = {.messages = 1, .bytes = askbus::mib}});
  askbus::testkit::Probe<Job> worker(env);
  ASSERT_TRUE(worker.ref().try_send(Job{}));
  std::vector<Job> backlog;
  backpressure(env, worker.ref(), Job{std::make_unique<int>(7)}, backlog);
  ASSERT_EQ(backlog.size(), 1U);
  EXPECT_NE(backlog.front().work, nullptr);
}

void several_brokers() {
#include "delivery/several-brokers.inc"
}

}  // namespace delivery

namespace files {

void serve_and_fetch() {
#include "files/files.inc"
}

void fetch_and_upload(askbus::RpcEnv& env, const std::string& uri, const std::string& path) {
#include "files/fetching-and-uploading.inc"
}

}  // namespace files

namespace security {

#include "security/permits.inc"

TEST(Security, TheStoreRefusesAPurgeFromAnyoneButAdmin) {
  askbus::testkit::TestEnv env;
  EXPECT_EQ(askbus::testkit::expect_error(env.setup_endpoint<Store>("store").ask(Purge{})).refusal_code(), "denied");
}

void through_a_broker() {
#include "security/a-secured-broker-in-five-commands.inc"
}

void direct_links() {
#include "security/direct-links.inc"
}

}  // namespace security
