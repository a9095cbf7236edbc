// The queues that are not an inbox's mail: the window, the outbox, signals, callbacks and a listener's backlog.
#include <askbus/testkit.hpp>

#include <gmock/gmock.h>

#include <future>

#include "ask/recipient.hpp"
#include "net/router.hpp"
#include "support/full.hpp"
#include "support/overload.hpp"
#include "support/own_address.hpp"
#include "support/proxy.hpp"

namespace askbus::test::overload::bounds_test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

const std::string kibibytes_10(10 * kib, '.');

/// Two envs whose broker can be taken away, so that nothing is acknowledged while their session goes on.
class Window : public testing::Test {
 protected:
  Window() {
    never_give_up(options);
    options.heartbeat = 100ms;
    options.shortcuts = false;
    options.brokers = {broker->address()};
  }

  void connect() {
    server.emplace(options);
    client.emplace(options);
    sink = client->setup_endpoint_ref(server->setup_endpoint<Sink>("sink").uri());
    client->flush().get();  // The window has heard the last of the path.
  }

  void cut() { broker.reset(); }
  void mend() { broker.emplace(BrokerOptions{.listen = options.brokers.front()}); }

  /// Returns how many Items of 10 KiB it took.
  int fill() {
    int sent = 0;
    while (sent < 1000 && sink.try_send(Item{sent + 1, kibibytes_10})) ++sent;
    return sent;
  }

  std::optional<Broker> broker{BrokerOptions{.listen = own_address()}};
  EnvOptions options{.log = no_log};
  std::optional<RpcEnv> server;
  std::optional<RpcEnv> client;
  RpcEndpointRef sink;
};

TEST_F(Window, HoldsAMebibyteAtMostAndThenAThreadWaits) {
  connect();
  cut();
  const int sent = fill();
  EXPECT_THAT(sent, AllOf(testing::Ge(7), testing::Le(104)));
  auto one_more = std::async(std::launch::async, [&] { sink.send(Item{sent + 1}); });
  EXPECT_EQ(one_more.wait_for(a_while), std::future_status::timeout);
  mend();
  one_more.get();
  EXPECT_EQ(sink.ask(Received{}).get(), one_to(sent + 1));
}

TEST_F(Window, LetsOneLargerMessagePass) {
  connect();
  cut();
  EXPECT_TRUE(sink.try_send(Item{1, std::string(3 * mib, '.')}));
  EXPECT_FALSE(sink.try_send(Item{2}));
  mend();
  EXPECT_EQ(sink.ask(Received{}).get(), one_to(1));
}

TEST_F(Window, ThatStaysFullForSendTimeoutGivesOverloaded) {
  options.send_timeout = 30ms;
  connect();
  cut();
  fill();
  EXPECT_EQ(error_of([&] { sink.send(Item{}); }).code(), ErrorCode::overloaded);
  mend();
}

TEST_F(Window, HoldsAnEndpointWhileItIsFull) {
  connect();
  cut();
  const int sent = fill();
  const RpcEndpointRef runner = client->setup_endpoint<Runner>("runner");
  runner.ask(Errand{[&] { sink.send(Item{sent + 1}); }}).get();
  const auto next_mail = runner.ask<Echo>("held");
  EXPECT_FALSE(next_mail.wait_for(a_while));
  mend();
  EXPECT_EQ(next_mail.get(), "held");
  EXPECT_EQ(sink.ask(Received{}).get(), one_to(sent + 1));
}

TEST_F(Window, KeepsAFlushWaitingUntilItIsAcknowledged) {
  connect();
  cut();
  sink.send(Item{1});
  const Future<std::size_t> flushed = client->flush();
  EXPECT_FALSE(flushed.wait_for(a_while));
  mend();
  EXPECT_EQ(flushed.get(), 0);
  EXPECT_EQ(server->setup_endpoint_ref("/user/sink").ask(Received{}).get(), one_to(1));
}

TEST_F(Window, AHandlerFillsTheOutboxBehindItOnlyToTheHardLimit) {
  options.inbox_limit.bytes = options.hard_limit.bytes = 2 * mib;
  connect();
  cut();
  int sent = 0;
  const Errand flood{[&] {
    for (; sent < 1000; ++sent) sink.send(Item{sent + 1, kibibytes_10});
  }};
  const Error error = client->setup_endpoint<Runner>("runner").ask(flood).result().error();
  EXPECT_THAT(error.what(), HasSubstr("hard_limit"));
  EXPECT_NEAR(sent, 204, 2);
  mend();
  EXPECT_EQ(sink.ask(Received{}).get(), one_to(sent));
}

TEST_F(Window, RepliesPassItButNotTheHardLimit) {
  options.inbox_limit.bytes = options.hard_limit.bytes = 2 * mib;
  connect();
  testkit::Probe<Echo> probe(*server);
  const RpcEndpointRef ref = client->setup_endpoint_ref(probe.ref().uri());
  const std::array answers{ref.ask<Echo>(""), ref.ask<Echo>(""), ref.ask<Echo>("")};
  const std::array asks{probe.expect_ask<Echo>(ample), probe.expect_ask<Echo>(ample), probe.expect_ask<Echo>(ample)};
  cut();
  for (const auto& asked : asks) asked.responder.reply(std::string(mib, '.'));
  mend();
  EXPECT_EQ(answers[0].get().size(), mib);
  EXPECT_EQ(answers[1].get().size(), mib);
  const Error error = answers[2].result().error();
  EXPECT_EQ(error.code(), ErrorCode::overloaded);
  EXPECT_TRUE(error.may_have_run());
}

TEST_F(Window, RepliesThatWaitAsPiecesCountTowardsTheHardLimitToo) {
  options.inbox_limit.bytes = options.hard_limit.bytes = 2 * mib;
  Proxy way;
  way.forward_to(broker->address());
  server.emplace(options);
  options.brokers = {way.address()};
  client.emplace(options);
  testkit::Probe<Echo> probe(*server);
  const RpcEndpointRef ref = client->setup_endpoint_ref(probe.ref().uri());
  std::vector<Future<std::string>> answers;
  std::vector<Responder<std::string>> responders;
  while (answers.size() < 4) {
    answers.push_back(ref.ask<Echo>(""));
    responders.push_back(probe.expect_ask<Echo>(ample).responder);
  }
  way.refuse(true);
  way.go_dark();
  RpcEnv bystander({.brokers = {broker->address()}, .log = no_log});
  for (const auto& responder : responders) {
    responder.reply(std::string(mib + (64 * kib), '.'));
    bystander.setup_endpoint_ref(probe.ref().uri());  // So the server's poll loop has seen the reply.
  }
  way.refuse(false);
  way.cut();
  EXPECT_EQ(answers.front().get().size(), mib + (64 * kib));
  EXPECT_EQ(answers.back().result().error().code(), ErrorCode::overloaded);
  client.reset();  // While it still has its way to the broker.
}

TEST_F(Window, MailForAnEnvThatIsNotYetFoundWaitsOnlyToTheHardLimit) {
  options.inbox_limit.bytes = options.hard_limit.bytes = 2 * mib;
  server.emplace(options);
  client.emplace(options);
  const Selection selection = client->select(server->setup_endpoint<Sink>("sink").uri());
  cut();
  int sent = 0;
  const Errand flood{[&] {
    for (; sent < 1000; ++sent) selection.send(Item{sent + 1, kibibytes_10});
  }};
  const Error error = client->setup_endpoint<Runner>("runner").ask(flood).result().error();
  EXPECT_THAT(error.what(), HasSubstr("hard_limit"));
  EXPECT_NEAR(sent, 202, 3);
  mend();
  EXPECT_EQ(selection.ask(Received{}).get(), one_to(sent));
}

class Bounds : public Routes {
 protected:
  Bounds() {
    for (EnvOptions* options : {&server_options, &client_options}) never_give_up(*options);
    server_options.inbox_limit = server_options.hard_limit = {.messages = 10, .bytes = mib};
  }

  ~Bounds() override { gate->open(); }

  std::shared_ptr<Gate> gate = std::make_shared<Gate>();
};

ON_REMOTE_ROUTES(Bounds);

TEST_P(Bounds, AReceiverAcceptsWhatWasSentPastItsOwnHardLimit) {
  const RpcEndpointRef sink = serve<Sink>({.name = "sink", .own_thread = true}, gate);
  const Errand flood{[&] {
    for (int number = 1; number <= 300; ++number) sink.send(Item{number, kibibytes_10});
  }};
  client().setup_endpoint<Runner>("runner").ask(flood).get();
  EXPECT_EQ(client().flush().get(), 0);
  gate->open();
  EXPECT_EQ(sink.ask(Received{}).get(), one_to(300));
}

TEST_P(Bounds, WhatAFullEndpointHasHandledNoLongerCountsTowardsTheHardLimit) {
  client_options.inbox_limit = server_options.inbox_limit;
  client_options.hard_limit = server_options.hard_limit = {.messages = 100, .bytes = mib};
  const RpcEndpointRef sink = serve<Sink>({.name = "sink", .own_thread = true}, gate);
  int sent = 0;
  const auto send = [&](int count) {
    const Errand errand{[&] {
      while (count-- > 0) sink.send(Item{++sent});
    }};
    client().setup_endpoint<Runner>(concat("runner-", sent)).ask(errand).get();
    EXPECT_EQ(client().flush().get(), 0);
  };
  send(20);
  for (std::uint64_t handled = 10; handled <= 150; handled += 10) {  // It stays over its limit throughout.
    gate->admit(10);
    while (sink.recipient()->pressure().progress < handled) std::this_thread::sleep_for(1ms);
    send(10);
  }
  gate->open();
  EXPECT_EQ(sink.ask(Received{}).get(), one_to(sent));
}

TEST_P(Bounds, EnvsThatEachSendOnceAndLeaveCannotFillAnInboxWithoutEnd) {
  if (!full()) GTEST_SKIP() << "it fills 256 MiB";
  server().setup_endpoint<Sink>({.name = "sink", .own_thread = true}, gate);
  client_options.name.clear();
  const std::string text(8 * mib, '.');
  for (int visit = 1; visit <= 33; ++visit) {
    const auto visitor = start(client_options);
    visitor->select(uri("/user/sink")).send(Item{visit, text});
    EXPECT_EQ(visitor->flush().get(), visit <= 32 ? 0 : 1) << visit;
  }
}

/// Counts the sessions that it hears of, and stalls at the first.
struct Greeter : RpcEndpoint {
  using Handles = Messages<Received>;
  explicit Greeter(std::shared_ptr<Gate> gate) : gate(std::move(gate)) {}

  void on_connected(const EnvId& /*peer*/) {
    gate->pass();
    sessions.push_back(static_cast<int>(sessions.size()) + 1);
  }
  [[nodiscard]] std::vector<int> receive_and_reply(Received /*ask*/) const { return sessions; }

  std::shared_ptr<Gate> gate;
  std::vector<int> sessions;
};

TEST_P(Bounds, NetworkEventsPileUpForAStalledEndpointOnlyToTheHardLimit) {
  const RpcEndpointRef greeter = server().setup_endpoint<Greeter>({.name = "greeter", .own_thread = true}, gate);
  EXPECT_THAT(greeter.ask(Received{}).get(), testing::IsEmpty());
  client_options.name.clear();
  for (int visit = 0; visit < 12; ++visit) start(client_options)->setup_endpoint_ref(uri("/user/greeter"));
  gate->open();
  EXPECT_THAT(greeter.ask(Received{}).get().size(), AllOf(testing::Ge(1), testing::Le(10)));
}

TEST(LocalBounds, WatchesThatWereGivenUpDoNotPileUpForAnEndpointThatGetsNoTurn) {
  testkit::TestEnv env;
  const RpcEndpointRef sink = env.setup_endpoint<Sink>("sink");
  std::vector<std::weak_ptr<void>> watches;
  for (int count = 0; count < 1000; ++count) {
    const Future<void> ended = env.graceful_stop(sink, ample);
    ended.cancel();
    watches.push_back(ended.state());
  }
  EXPECT_GE(std::ranges::count_if(watches, &std::weak_ptr<void>::expired), 990);
  env.graceful_stop(sink, ample).get();
}

TEST(LocalBounds, CallbacksThatWaitForThePoolCountTowardsTheHardLimit) {
  const QueueLimit limit{.messages = 10, .bytes = mib};
  testkit::TestEnv env({.inbox_limit = limit, .hard_limit = limit, .log = no_log});
  const RpcEndpointRef sink = env.setup_endpoint<Sink>("sink");
  std::vector<Future<std::string>> answers(limit.messages);
  for (Future<std::string>& answer : answers) answer = sink.ask(Echo{});
  env.run();
  std::size_t called = 0;
  for (const Future<std::string>& answer : answers) answer.then([&](const Result<std::string>&) { ++called; });

  const Future<std::string> refused = sink.ask(Echo{});
  EXPECT_EQ(refused.result().error().code(), ErrorCode::overloaded);
  env.run();
  EXPECT_EQ(called, limit.messages);
  EXPECT_EQ(sink.ask<Echo>("again").get(), "again");
}

TEST(LocalBounds, DeadLettersPastTheHardLimitOfTheCallbacksAreStillCounted) {
  const QueueLimit limit{.messages = 10, .bytes = mib};
  std::size_t called = 0;
  testkit::TestEnv env({.inbox_limit = limit, .hard_limit = limit, .log = no_log});
  env.on_dead_letter([&](const DeadLetter&) { ++called; });
  const Errand flood{[&] {
    for (int count = 0; count < 100; ++count) env.select("/user/nobody").send(Item{});
  }};
  env.setup_endpoint<Runner>("runner").ask(flood).get();
  env.run();
  EXPECT_EQ(called, limit.messages);
  EXPECT_EQ(env.stats().dead_letters, 100);
}

/// The socket under a broker, with connections that read nothing.
class Backlog : public testing::Test {
 protected:
  std::string connect() {
    zmq::socket_t& dealer = dealers_.emplace_back(loop_.context, zmq::socket_type::dealer);
    dealer.set(zmq::sockopt::linger, 0);
    dealer.set(zmq::sockopt::rcvhwm, 1);
    dealer.connect(concat("tcp://127.0.0.1:", router.port()));
    EXPECT_TRUE(dealer.send(zmq::str_buffer("hello")));
    for (loop_.poller.read(); newest_.empty(); loop_.poller.read()) loop_.poller.wait(never);
    return std::exchange(newest_, {});
  }

  /// Sends until a frame is dropped. Returns the bytes that were taken, by the queue and by the sockets below it.
  std::size_t flood(const std::string& connection, std::size_t frame_size = wire::full_frame) {
    zmq::message_t frame(std::string(frame_size, '.'));
    std::size_t taken = 0;
    for (; taken < 256 * mib; taken += frame_size) {
      zmq::message_t shared;
      shared.copy(frame);
      if (router.send(connection, std::move(shared), Lane::of("sender")) != net::Socket::Sent::yes) break;
    }
    return taken;
  }

  static constexpr std::size_t in_sockets = 24 * mib;  // 64 frames in libzmq, and the kernel's buffers.

 private:
  net::EventLoop loop_{Log(no_log)};
  std::vector<zmq::socket_t> dealers_;
  std::string newest_;

 protected:
  net::Router router{loop_,
                     {.numeric = HostPort::parse("127.0.0.1:0")},
                     mib,
                     {.on_frame = [this](const std::string& connection, zmq::message_t&) { newest_ = connection; },
                      .on_drained = [] {},
                      .on_hang_up = [](int) {}}};
};

TEST_F(Backlog, HasABoundForEachConnection) {
  const std::array connections{connect(), connect()};
  for (const std::string& connection : connections)
    EXPECT_THAT(flood(connection), AllOf(testing::Ge(32 * mib), testing::Lt((32 * mib) + in_sockets)));
}

TEST_F(Backlog, HasRoomForSmallFramesBehindAFlood) {
  const std::string connection = connect();
  flood(connection);
  EXPECT_EQ(flood(connection, 8 * kib), net::Router::small_frame_reserve);
}

TEST_F(Backlog, OfTheConnectionFurthestBehindIsDroppedOnceAllTogetherAreAtTheirBound) {
  const std::array stalled{connect(), connect(), connect(), connect()};
  const std::string busy = connect();
  for (const std::string& connection : stalled) flood(connection);
  for (const std::string& connection : stalled) EXPECT_EQ(flood(connection), 0);
  EXPECT_GE(flood(busy), 32 * mib);
  EXPECT_TRUE(std::ranges::any_of(stalled, [this](const std::string& each) { return flood(each) > 0; }));
}

/// Other senders fill it just after it has been looked at so many times.
struct Filling final : detail::Recipient {
  Filling(const RpcEndpointRef& like, int looks)
      : Recipient(like.recipient()->shared_runtime(), "/user/x", 1), looks_left(looks) {}
  [[nodiscard]] const EnvId& env() const override { return id; }
  double deliver(const detail::Payload& /*message*/, const detail::SendContext& /*context*/) override { return 0; }
  [[nodiscard]] bool has_room() const override { return looks_left-- > 0; }

  EnvId id;
  mutable int looks_left;
};

TEST(AWaitForRoom, DoesNotFailBecauseTheQueueFillsAsItBegins) {
  struct Idle : RpcEndpoint {};
  RpcEnv env{EnvOptions()};
  const RpcEndpointRef idle = env.setup_endpoint<Idle>("idle");
  for (int looks = 0; looks < 4; ++looks)
    EXPECT_TRUE(detail::Target{std::make_shared<Filling>(idle, looks)}.room().result()) << looks;
}

}  // namespace
}  // namespace askbus::test::overload::bounds_test
