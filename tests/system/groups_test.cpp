#include <askbus/askbus.hpp>

#include <csignal>
#include <future>

#include "support/routes.hpp"
#include "system/programs.hpp"

namespace askbus::test::groups_test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

struct Listener : RpcEndpoint {
  using Handles = Messages<std::string>;
  Task<> on_start() { co_await subscribe("news"); }
  void receive(const std::string& /*news*/) { ++heard; }
  [[nodiscard]] std::string receive_and_reply(const std::string& /*question*/) const { return std::to_string(heard); }
  int heard = 0;
};

using Groups = WithBroker;

TEST_F(Groups, EchoJoinsAServiceThatAskAndSendCanReach) {
  EXPECT_THAT(run(askbus({"ask", "cluster://default/work", "t"})), fails(1, "the service has no member"));
  EXPECT_THAT(run(askbus({"ask", "cluster://west/work", "t"})), fails(1, R"(cluster is "default")"));

  Process first(askbus({"echo", "--name", "first", "--join", "work"}));
  Process second(askbus({"echo", "--name", "second", "--join", "rest", "--join", "work"}));
  first.ready();
  second.ready();
  EXPECT_EQ(run(askbus({"ask", "cluster://default/rest", "t", "[1]"})), printed("[1]\n"));
  EXPECT_EQ(run(in_shell(R"(printf '1\n2\n' | "$@")", askbus({"send", "cluster://default/work", "t", "-"}))),
            printed(""));
  EXPECT_THAT((std::array{first.next_line(), second.next_line()}), testing::UnorderedElementsAre("1", "2"));
}

TEST_F(Groups, SubscribePrintsWhatIsPublishedToItsPatterns) {
  Process subscriber(askbus({"subscribe", "--count", "2", "price.*", "*.gold"}));
  subscriber.ready();
  EXPECT_EQ(run(askbus({"publish", "weather", "t"})), printed(""));
  EXPECT_EQ(run(askbus({"publish", "price.gold", "demo.Price", R"({"cents":12})"})), printed(""));
  EXPECT_EQ(run(in_shell(R"(echo 7 | "$@")", askbus({"publish", "old.gold", "t", "-"}))), printed(""));
  EXPECT_EQ(subscriber.wait(), 0);
  EXPECT_EQ(subscriber.out(), R"({"topic":"price.gold","type":"demo.Price","body":{"cents":12}}
{"topic":"old.gold","type":"t","body":7}
)");
}

TEST_F(Groups, MalformedNamesAreWrongUsage) {
  EXPECT_THAT(run(askbus({"publish", "price.*", "t"})), fails(2, "not a valid topic name"));
  EXPECT_THAT(run(askbus({"subscribe", "a/b"})), fails(2, "not a valid topic name"));
  EXPECT_THAT(run(askbus({"echo", "--name", "e", "--join", "w?"})), fails(2, "not a valid service name"));
}

TEST_F(Groups, APublicationCrossesTheWireOnceForEachSubscribingEnv) {
  RpcEnv env({.name = "readers", .brokers = {address}});
  std::vector<RpcEndpointRef> listeners;
  for (const char* name : {"a", "b", "c"}) listeners.push_back(env.setup_endpoint<Listener>(name));
  for (const auto& listener : listeners) listener.ask("ready?").get();
  Process tap(askbus({"tap", "--json"}));
  tap.ready();

  RpcEnv publisher({.brokers = {address}});
  publisher.publish("news", "extra");
  publisher.flush().get();
  EXPECT_EQ(publisher.select("askbus://readers/user/c").ask("the end").get(), "1");
  int crossings = 0;
  for (std::string line; line.find("the end") == std::string::npos; line = tap.next_line()) {
    crossings += line.find("extra") != std::string::npos ? 1 : 0;
  }
  EXPECT_EQ(crossings, 1);
  for (const auto& listener : listeners) EXPECT_EQ(listener.ask("how many?").get(), "1");
}

TEST_F(Groups, WhenAMemberCrashesOnlyTheAsksThatMayHaveRunFail) {
  Process doomed(askbus({"echo", "--name", "doomed", "--join", "work"}));
  doomed.ready();
  using Asks = std::array<Future<std::string>, 2>;
  std::promise<Asks> asked;
  std::future<Asks> when_asked = asked.get_future();
  RpcEnv caller({.brokers = {address}, .log = no_log});
  const Selection service = caller.select("cluster://default/work").with_timeout(100s);
  EXPECT_EQ(service.ask("hello").get(), "hello");

  // The second ask is larger than any window, so its last piece has yet to leave when the member dies.
  doomed.signal(SIGSTOP);
  struct Caller : RpcEndpoint {  // Since a thread would wait for room.
    Caller(const Selection& service, std::promise<Asks>* asked) {
      asked->set_value({service.ask("sent"), service.ask(std::string(2 * mib, 'x'))});
    }
  };
  caller.setup_endpoint<Caller>("caller", service, &asked);
  const Asks asks = when_asked.get();

  Process survivor(askbus({"echo", "--name", "survivor", "--join", "work"}));
  survivor.ready();
  doomed.signal(SIGKILL);

  const Error error = asks.front().result().error();
  EXPECT_EQ(error.code(), ErrorCode::unreachable);
  EXPECT_THAT(error.what(), HasSubstr("reconnect_grace"));
  EXPECT_TRUE(error.may_have_run());
  EXPECT_EQ(asks.back().get().size(), 2 * mib);
  for (int i = 0; i < 10; ++i) EXPECT_EQ(service.ask("after").get(), "after");
}

/// A subscriber to "news" that is a process, and one that is not.
class TwoSubscribers : public WithBroker {
 protected:
  TwoSubscribers() {
    line_with(process, "ready");
    listener.ask("ready?").get();
  }

  void wait_until_the_listener_has(int count) const {
    while (listener.ask("how many?").get() != std::to_string(count)) std::this_thread::yield();
  }

  /// Reads up to the publication "last", and returns how many came before it and how many were said to be missed.
  std::pair<int, int> read_the_process() {
    std::pair<int, int> counts;
    for (std::string line = process.next_line(); !line.ends_with(R"("last"})"); line = process.next_line()) {
      if (line.starts_with('{')) ++counts.first;
      if (line.find("missed") == std::string::npos) continue;
      EXPECT_THAT(line, testing::MatchesRegex("askbus: missed [0-9]+ publications to news"));
      counts.second += std::atoi(line.substr(line.find("missed") + 7).c_str());
    }
    return counts;
  }

  Process process{merged(askbus({"subscribe", "news"}))};
  RpcEnv readers{{.brokers = {address}}};
  const RpcEndpointRef listener = readers.setup_endpoint<Listener>("listener");
};

TEST_F(TwoSubscribers, OneThatIsFrozenHoldsTheOtherUpOnlyBrieflyAndMissesNothing) {
  constexpr int count = 1000;
  RpcEnv publisher({.brokers = {address}, .peer_timeout = 1h, .stall_timeout = 200ms});
  process.signal(SIGSTOP);
  for (int i = 0; i < count; ++i) publisher.publish("news", std::string(10 * kib, 'x'));
  wait_until_the_listener_has(count);
  process.signal(SIGCONT);
  publisher.publish("news", "last");
  EXPECT_EQ(read_the_process(), std::pair(count, 0));
  EXPECT_EQ(publisher.flush().get(), 0);
}

TEST_F(TwoSubscribers, OneThatIsFrozenPastItsSessionAndItsBacklogIsToldExactlyWhatItMissed) {
  constexpr int count = 1000;
  constexpr QueueLimit limit{.messages = 10'000, .bytes = 4 * mib};
  RpcEnv publisher({.brokers = {address},
                    .heartbeat = 100ms,
                    .peer_timeout = 2s,
                    .stall_timeout = 200ms,
                    .inbox_limit = limit,
                    .hard_limit = limit,
                    .log = no_log});
  publisher.publish("news", "first");
  publisher.flush().get();
  process.signal(SIGSTOP);
  for (int i = 0; i < count; ++i) publisher.publish("news", std::string(10 * kib, 'x'));
  wait_until_the_listener_has(1 + count);
  while (publisher.stats().sessions > 1) std::this_thread::yield();

  process.signal(SIGCONT);
  std::jthread last([&] {
    publisher.flush().get();
    publisher.publish("news", "last");
  });
  const auto [arrived, missed] = read_the_process();
  EXPECT_GT(missed, 0);
  EXPECT_EQ(arrived + missed, 1 + count);
  EXPECT_GE(publisher.stats().dead_letters, missed);
}

TEST_F(TwoSubscribers, APublisherThatEndsWithoutReachingOneLeavesWordWithTheBroker) {
  process.signal(SIGSTOP);
  {
    RpcEnv publisher({.brokers = {address}, .shutdown_timeout = 1s, .log = no_log});
    for (int i = 0; i < 3; ++i) publisher.publish("news", "lost");
    wait_until_the_listener_has(3);
    publisher.shutdown();
    EXPECT_EQ(publisher.await_termination(), 3);
  }
  process.signal(SIGCONT);
  EXPECT_EQ(line_with(process, "missed"), "askbus: missed 3 publications to news");
}

TEST_F(Groups, SendAndPublishFailEveryTimeThatAMessageIsRefusedInItsTurn) {
  RpcEnv env({.name = "readers", .brokers = {address}, .log = no_log});
  env.setup_endpoint<Listener>("listener").ask("ready?").get();
  for (int round = 0; round < 5; ++round) {
    EXPECT_THAT(run(askbus({"send", "askbus://readers/user/listener", "string", "1"})), fails(1, "bad_message"));
    EXPECT_THAT(run(askbus({"send", "askbus://readers/user/l*", "other"})), fails(1, "unhandled"));
    EXPECT_THAT(run(askbus({"publish", "news", "other"})), fails(1, "unhandled"));
  }
  EXPECT_EQ(run(askbus({"send", "askbus://readers/user/listener/", "string", R"("fine")"})), printed(""));
}

}  // namespace
}  // namespace askbus::test::groups_test
