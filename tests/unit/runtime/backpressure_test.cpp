// What a full inbox does to those who send to it, and what becomes of mail that is never handled.
#include <askbus/testkit.hpp>

#include <gmock/gmock.h>

#include <future>
#include <latch>

#include "support/overload.hpp"

namespace askbus::test::overload::backpressure_test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr int limit = 10;

class Backpressure : public Routes {
 protected:
  Backpressure() {
    set([](EnvOptions& options) {
      never_give_up(options);
      options.threads = 1;  // So that a worker that blocks stops the whole env.
      options.inbox_limit.messages = limit;
    });
  }

  ~Backpressure() override { gate->open(); }

  void set(const std::function<void(EnvOptions&)>& change) {
    change(server_options);
    change(client_options);
  }

  RpcEndpointRef stalled_sink() { return serve<Sink>({.name = "sink", .own_thread = true}, gate); }

  /// A sink that is stalled in its first Item, and that the client knows to be full.
  RpcEndpointRef full_sink() {
    RpcEndpointRef sink = stalled_sink();
    for (int number = 1; number <= limit; ++number) sink.send(Item{number});
    EXPECT_EQ(client().flush().get(), 0);
    gate->await_arrival();
    return sink;
  }

  /// Runs `action` as a handler of a new endpoint of the client, which it returns.
  RpcEndpointRef in_a_handler(std::function<void()> action) {
    RpcEndpointRef runner = client().setup_endpoint<Runner>("runner");
    runner.ask(Errand{std::move(action)}).get();
    return runner;
  }

  void expect_in_the_end(const RpcEndpointRef& sink, int count) {
    gate->open();
    EXPECT_EQ(sink.ask(Received{}).get(), one_to(count));
  }

  std::shared_ptr<Gate> gate = std::make_shared<Gate>();
};

ON_EVERY_ROUTE(Backpressure);

TEST_P(Backpressure, AThreadWaitsInSendUntilThereIsRoom) {
  const RpcEndpointRef sink = full_sink();
  auto sent = std::async(std::launch::async, [&] { sink.send(Item{limit + 1}); });
  EXPECT_EQ(sent.wait_for(a_while), std::future_status::timeout);
  gate->open();
  sent.get();
  expect_in_the_end(sink, limit + 1);
}

TEST_P(Backpressure, AThreadWaitsInAskUntilThereIsRoom) {
  const RpcEndpointRef sink = full_sink();
  auto asked = std::async(std::launch::async, [&] { return sink.ask<Echo>("late"); });
  EXPECT_EQ(asked.wait_for(a_while), std::future_status::timeout);
  gate->open();
  EXPECT_EQ(asked.get().get(), "late");
}

TEST_P(Backpressure, AThreadThatSendsToASelectionWaitsToo) {
  const RpcEndpointRef sink = stalled_sink();
  const Selection selection = client().select(uri("/user/s*"));
  for (int number = 1; number <= limit; ++number) selection.send(Item{number});
  EXPECT_EQ(client().flush().get(), 0);
  auto sent = std::async(std::launch::async, [&] { selection.send(Item{limit + 1}); });
  EXPECT_EQ(sent.wait_for(a_while), std::future_status::timeout);
  gate->open();
  sent.get();
  expect_in_the_end(sink, limit + 1);
}

TEST_P(Backpressure, AThreadGetsOverloadedIfNothingMovesForSendTimeout) {
  set([](EnvOptions& options) { options.send_timeout = 30ms; });
  const RpcEndpointRef sink = full_sink();
  const TimePoint start = std::chrono::steady_clock::now();
  for (const Error& error : {error_of([&] { sink.send(Item{}); }), sink.ask(Echo{}).result().error()}) {
    EXPECT_EQ(error.code(), ErrorCode::overloaded);
    EXPECT_FALSE(error.may_have_run());
    EXPECT_THAT(error.what(), AllOf(HasSubstr("/user/sink"), HasSubstr("send_timeout")));
  }
  EXPECT_GE(std::chrono::steady_clock::now() - start, 60ms);
  EXPECT_EQ(client().flush().get(), 2);
}

TEST_P(Backpressure, AnAskThatWaitsForRoomKeepsItsOwnTimeout) {
  const Error error = full_sink().with_timeout(20ms).ask(Echo{}).result().error();
  EXPECT_EQ(error.code(), ErrorCode::timeout);
  EXPECT_FALSE(error.may_have_run());
}

TEST_P(Backpressure, AWaitingThreadIsLetGoWhenItsEnvShutsDown) {
  const RpcEndpointRef sink = full_sink();
  auto asked = std::async(std::launch::async, [&] { return sink.ask(Echo{}).result(); });
  EXPECT_EQ(asked.wait_for(a_while), std::future_status::timeout);
  client().shutdown();
  EXPECT_EQ(asked.get().error().code(), ErrorCode::shutting_down);
}

TEST_P(Backpressure, AWaitingThreadIsLetGoWhenItsTargetStops) {
  const RpcEndpointRef sink = full_sink();
  auto asked = std::async(std::launch::async, [&] { return sink.ask(Echo{}).result(); });
  EXPECT_EQ(asked.wait_for(a_while), std::future_status::timeout);
  server().stop(server().setup_endpoint_ref("/user/sink"));
  gate->open();
  EXPECT_EQ(asked.get().error().code(), ErrorCode::stopped);
}

TEST_P(Backpressure, AHandlersMessageIsTakenAndItsEndpointIsHeldWithoutBlockingTheWorker) {
  const RpcEndpointRef sink = full_sink();
  const RpcEndpointRef held = in_a_handler([&] { sink.send(Item{limit + 1}); });  // Its reply is not held back.
  const auto next_mail = held.ask<Echo>("held");
  EXPECT_EQ(client().setup_endpoint<Runner>("other").ask<Echo>("free").get(), "free");
  EXPECT_FALSE(next_mail.wait_for(a_while));
  expect_in_the_end(sink, limit + 1);
  EXPECT_EQ(next_mail.get(), "held");
}

TEST_P(Backpressure, AHeldEndpointStillGetsRepliesAndSignals) {
  const RpcEndpointRef sink = full_sink();
  const RpcEndpointRef neighbour = serve<Sink>({.name = "neighbour"});
  testkit::Probe<Item> probe(client());
  const RpcEndpointRef held = in_a_handler([&] {
    sink.send(Item{limit + 1});
    neighbour.ask<Echo>("reply").then([&](Result<std::string> reply) { probe.ref().send(Item{0, reply.value()}); });
  });
  const auto next_mail = held.ask(Echo{});
  EXPECT_EQ(probe.expect<Item>(ample).text, "reply");
  client().stop(held);
  EXPECT_EQ(next_mail.result().error().code(), ErrorCode::stopped);
}

/// Sends an Item to `full`, and then awaits an Echo from `other`.
struct Awaiter : RpcEndpoint {
  using Handles = Messages<Echo, Item>;
  Awaiter(RpcEndpointRef full, RpcEndpointRef other) : full(std::move(full)), other(std::move(other)) {}

  Task<std::string> receive_and_reply(Echo /*echo*/) {
    full.send(Item{limit + 1});
    co_return co_await other.ask<Echo>("");
  }
  void receive(const Item& /*item*/) {}

  RpcEndpointRef full;
  RpcEndpointRef other;
};

TEST_P(Backpressure, AHandlerResumesThoughItsEndpointIsBothHeldAndFull) {
  const RpcEndpointRef sink = full_sink();
  testkit::Probe<Echo> other(server(), "other");
  const auto awaiter =
      client().setup_endpoint<Awaiter>("awaiter", sink, client().setup_endpoint_ref(uri("/user/other")));
  const auto answer = awaiter.ask(Echo{});
  const auto asked = other.expect_ask<Echo>(ample);
  while (awaiter.try_send(Item{})) {
  }
  asked.responder.reply("resumed");
  EXPECT_EQ(answer.get(), "resumed");
  gate->open();
}

TEST_P(Backpressure, APoisonPillPassesAFullInbox) {
  set([](EnvOptions& options) { options.hard_limit.messages = limit; });
  const auto sink = serve<Sink>({.name = "sink", .own_thread = true, .allow_remote_stop = true}, gate);
  testkit::Probe<> watcher(client());
  watcher.watch(sink);
  for (int number = 1; number <= limit; ++number) sink.send(Item{number});
  EXPECT_EQ(client().flush().get(), 0);
  sink.send(PoisonPill{});
  gate->open();
  EXPECT_EQ(watcher.expect_terminated(ample).reason, ErrorCode::stopped);
  EXPECT_EQ(server().stats().dead_letters, 0);
}

TEST_P(Backpressure, TheNeighbourOfAFullEndpointTakesManyWindowsOfMail) {
  const RpcEndpointRef sink = full_sink();
  const RpcEndpointRef neighbour = serve<Sink>({.name = "neighbour"});
  for (int number = 1; number <= 40; ++number) neighbour.send(Item{number, std::string(100 * kib, '.')});
  EXPECT_EQ(neighbour.ask(Received{}).get(), one_to(40));
  EXPECT_FALSE(sink.try_send(Item{}));
}

TEST_P(Backpressure, TrySendAndTryAskLeaveTheMessageWithTheCaller) {
  const RpcEndpointRef sink = full_sink();
  const std::string text(100, '.');
  Item item{limit + 1, text};
  Echo echo{text};
  EXPECT_FALSE(sink.try_send(std::move(item)));
  EXPECT_FALSE(sink.try_ask(std::move(echo)));
  EXPECT_EQ(item.text, text);
  EXPECT_EQ(echo.text, text);
  EXPECT_EQ(client().stats().dead_letters, 0);
  EXPECT_EQ(client().stats().pending_asks, 0);

  expect_in_the_end(sink, limit);
  const RpcEndpointRef roomy = serve<Sink>({.name = "roomy"});
  EXPECT_TRUE(roomy.try_send(std::move(item)));
  EXPECT_EQ(roomy.try_ask(std::move(echo)).value().get(), text);
  EXPECT_THAT(roomy.ask(Received{}).get(), testing::ElementsAre(limit + 1));
}

TEST_P(Backpressure, TrySendAndTryAskDoNotHoldTheEndpoint) {
  const RpcEndpointRef sink = stalled_sink();
  int sent = 0;
  const RpcEndpointRef runner = in_a_handler([&] {
    while (sink.try_send(Item{sent + 1, std::string(10 * kib, '.')})) ++sent;
  });
  EXPECT_EQ(client().flush().get(), 0);
  runner.ask(Errand{[&] { EXPECT_FALSE(sink.try_ask(Echo{})); }}).get();
  EXPECT_EQ(runner.ask<Echo>("free").get(), "free");
  EXPECT_GE(sent, limit);
  expect_in_the_end(sink, sent);
}

TEST_P(Backpressure, MailCountsByItsBytes) {
  set([](EnvOptions& options) { options.inbox_limit.bytes = 10 * kib; });
  const RpcEndpointRef sink = stalled_sink();
  sink.send(Item{1, std::string(10 * kib, '.')});
  EXPECT_EQ(client().flush().get(), 0);
  EXPECT_FALSE(sink.try_send(Item{2}));
}

TEST_P(Backpressure, AHandlerThatSendsPastTheHardLimitGetsOverloaded) {
  constexpr int hard_limit = 5 * limit;
  set([](EnvOptions& options) { options.hard_limit.messages = hard_limit; });
  const RpcEndpointRef sink = full_sink();
  int sent = limit;
  in_a_handler([&] {
    const Error error = error_of([&] {
      for (; sent < 10 * hard_limit; ++sent) sink.send(Item{sent + 1});
    });
    EXPECT_EQ(error.code(), ErrorCode::overloaded);
    EXPECT_THAT(error.what(), HasSubstr("hard_limit"));
  });
  // Another env counts from when it was told to wait.
  EXPECT_EQ(sent, is_local() ? hard_limit : limit + hard_limit);
  expect_in_the_end(sink, sent);
}

TEST_P(Backpressure, UnansweredAsksCountTowardsTheHardLimit) {
  set([](EnvOptions& options) { options.hard_limit.messages = std::size_t{2} * limit; });
  testkit::Probe<Echo> probe(server(), "probe");
  const RpcEndpointRef ref = client().setup_endpoint_ref(uri("/user/probe"));
  std::vector<std::pair<Future<std::string>, Responder<std::string>>> asks;
  // A local ask may count twice until the turn that took it has ended, and one worker runs turns one after another.
  const RpcEndpointRef next_turn = server().setup_endpoint<Runner>("runner");
  for (int count = 0; count < 2 * limit; ++count) {
    Future<std::string> answer = ref.ask(Echo{});
    asks.emplace_back(std::move(answer), probe.expect_ask<Echo>(ample).responder);
    next_turn.ask(Echo{}).get();
  }
  EXPECT_FALSE(ref.try_ask(Echo{}));
  EXPECT_EQ(ref.ask(Echo{}).result().error().code(), ErrorCode::overloaded);

  asks.front().second.reply("one less");
  EXPECT_EQ(asks.front().first.get(), "one less");
  EXPECT_TRUE(ref.try_ask(Echo{}));
}

struct Token {
  std::vector<RpcEndpointRef> ring;
  std::size_t hops = 0;
  ASKBUS_MESSAGE("overload.Token", ring, hops);
};

/// Passes each Token on as two, until it has no hops left.
struct Doubler : RpcEndpoint {
  using Handles = Messages<Token>;
  explicit Doubler(std::shared_ptr<std::latch> ended) : ended(std::move(ended)) {}

  void receive(Token token) const {
    if (token.hops-- == 0) return ended->count_down();
    for (int copy = 0; copy < 2; ++copy) token.ring[token.hops % token.ring.size()].send(token);
  }

  std::shared_ptr<std::latch> ended;
};

TEST_P(Backpressure, ARingOfFullEndpointsDrains) {
  constexpr std::size_t hops = 9;
  const auto ended = std::make_shared<std::latch>(1U << hops);
  const Token token{{serve<Doubler>({.name = "a"}, ended), client().setup_endpoint<Doubler>("b", ended),
                     serve<Doubler>({.name = "c"}, ended)},
                    hops};
  token.ring.front().send(token);
  ended->wait();
  EXPECT_EQ(client().stats().dead_letters + server().stats().dead_letters, 0);
}

/// Awaits an Echo from the sender of each Item.
struct Questioner : RpcEndpoint {
  using Handles = Messages<Item, Received>;

  Task<> receive(Item item) {
    const RpcEndpointRef from = sender();
    co_await from.ask<Echo>("");
    numbers.push_back(item.number);
  }
  [[nodiscard]] std::vector<int> receive_and_reply(Received /*ask*/) const { return numbers; }

  std::vector<int> numbers;
};

TEST_P(Backpressure, AnEndpointThatIsHeldByOneThatAwaitsItGetsToAnswer) {
  const RpcEndpointRef questioner = serve<Questioner>({.name = "questioner"});
  int sent = 0;
  const Errand overfill{[&] {
    for (int count = 0; count < 2 * limit; ++count) questioner.send(Item{++sent});
  }};
  const RpcEndpointRef runner = in_a_handler(overfill.run);
  EXPECT_EQ(client().flush().get(), 0);
  runner.ask(overfill).get();  // By now it has heard that its target is full, on any route.
  EXPECT_EQ(questioner.ask(Received{}).get(), one_to(4 * limit));
}

TEST_P(Backpressure, FlushEndsWhenMailIsInTheInboxAndCountsWhatWasGivenUp) {
  const RpcEndpointRef sink = stalled_sink();
  const RpcEndpointRef gone = serve<Sink>({.name = "gone"});
  server().graceful_stop(server().setup_endpoint_ref("/user/gone"), ample).get();
  for (int number = 1; number <= 3; ++number) {
    sink.send(Item{number});
    gone.send(Item{number});
  }
  EXPECT_EQ(client().flush().get(), 3);
  EXPECT_EQ(client().flush().get(), 0);
  expect_in_the_end(server().setup_endpoint_ref("/user/sink"), 3);
}

TEST_P(Backpressure, MailThatNoInboxAcceptsIsADeadLetterAtItsSendersEnvOnly) {
  testkit::Probe<> probe(client());
  probe.watch_dead_letters();
  client().select(uri("/user/nobody")).send(Item{});
  const DeadLetter letter = probe.expect_dead_letter(ample);
  EXPECT_EQ(letter.type, "overload.Item");
  EXPECT_EQ(letter.reason, ErrorCode::not_found);
  EXPECT_FALSE(letter.may_have_run);
  EXPECT_EQ(server().stats().dead_letters, is_local() ? 1 : 0);
}

TEST_P(Backpressure, MailThatIsAcceptedAndNeverHandledIsADeadLetterAtBothEnvs) {
  full_sink();
  testkit::Probe<> receiver(server());
  testkit::Probe<> sender(client());
  receiver.watch_dead_letters();
  sender.watch_dead_letters();
  server().stop(server().setup_endpoint_ref("/user/sink"));
  gate->open();
  for (int number = 2; number <= limit; ++number) {
    EXPECT_TRUE(receiver.expect_dead_letter(ample).message.has_value());
    const DeadLetter told = sender.expect_dead_letter(ample);
    EXPECT_EQ(told.reason, ErrorCode::stopped);
    EXPECT_FALSE(told.may_have_run);
  }
  EXPECT_EQ(client().stats().dead_letters, limit - 1);
}

/// Takes `each` for an Item, and then passes it on if there is a `next`.
struct Stage : RpcEndpoint {
  using Handles = Messages<Item>;
  Stage(Duration each, RpcEndpointRef next) : each(each), next(std::move(next)) {}

  Task<> receive(Item item) {
    if (each > 0s) co_await delay(each);
    if (next) next.send(std::move(item));
  }

  Duration each;
  RpcEndpointRef next;
};

class BackpressureOverTime : public testing::Test {
 protected:
  /// Two stages that take no time, in front of one that takes `each`.
  RpcEndpointRef chain(Duration each) {
    RpcEndpointRef head = env.setup_endpoint<Stage>("last", each, RpcEndpointRef());
    for (const char* name : {"second", "first"}) head = env.setup_endpoint<Stage>(name, 0s, head);
    return head;
  }

  testkit::TestEnv env{{.send_timeout = 3s, .inbox_limit = {limit, mib}, .log = no_log}};
};

TEST_F(BackpressureOverTime, AThreadWaitsPastSendTimeoutWhileItsTargetMoves) {
  const RpcEndpointRef slow = env.setup_endpoint<Stage>("slow", 1s, RpcEndpointRef());
  const Errand overfill{[&] {
    for (int count = 0; count < 3 * limit; ++count) slow.send(Item{});
  }};
  env.setup_endpoint<Runner>("runner").ask(overfill).get();
  const TimePoint start = env.now();
  slow.send(Item{});
  EXPECT_GE(env.now() - start, 20s);
  EXPECT_EQ(env.stats().dead_letters, 0);
}

TEST_F(BackpressureOverTime, AThreadIsSlowedAndNotRefusedByTheFarEndOfAChain) {
  const RpcEndpointRef head = chain(1s);
  const TimePoint start = env.now();
  for (int count = 0; count < 10 * limit; ++count) head.send(Item{});
  EXPECT_GE(env.now() - start, 50s);
  EXPECT_EQ(env.stats().dead_letters, 0);
}

TEST_F(BackpressureOverTime, AChainBehindAStalledEndpointStopsGrowing) {
  const RpcEndpointRef head = chain(24h);
  int taken = 0;
  for (int second = 0; second < 100; ++second) {
    while (head.try_send(Item{})) ++taken;
    env.advance(1s);
  }
  EXPECT_GE(taken, 3 * limit);
  EXPECT_LE(taken, 5 * limit);
  EXPECT_EQ(error_of([&] { head.send(Item{}); }).code(), ErrorCode::overloaded);
}

}  // namespace
}  // namespace askbus::test::overload::backpressure_test
