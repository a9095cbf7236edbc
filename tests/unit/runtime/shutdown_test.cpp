// How an env ends, and how it accounts for the messages that came to nothing.
#include <future>
#include <thread>

#include "support/traced.hpp"

namespace askbus::test::shutdown_test {
namespace {

struct Countdown {
  int left;
  ASKBUS_MESSAGE("shutdown.Countdown", left);
};

/// Never runs out of mail.
struct Restless : RpcEndpoint {
  using Handles = Messages<Countdown>;
  void on_start() { self().send(Countdown{0}); }
  void receive(Countdown countdown) { self().send(countdown); }
};

using ShuttingDownStepByStep = Stepped;

TEST_F(ShuttingDownStepByStep, ReturnsAtOnceHandlesQueuedMailAndStopsChildrenFirst) {
  const auto parent = add({.name = "p"});
  const auto child = add_child(parent, {.name = "c"});
  story();
  parent.ask(Perform{[&](Traced&) { child.send(Note{"passed on"}); }});
  env.shutdown();
  env.shutdown();
  EXPECT_THAT(journal.take(), IsEmpty());
  const TimePoint start = env.now();
  EXPECT_EQ(env.await_termination(), 0U);
  EXPECT_THAT(journal.take(), ElementsAre("c passed on", "c on_stop", "c destructor", "p on_stop", "p destructor"));
  EXPECT_EQ(env.now(), start);
  EXPECT_EQ(env.await_termination(), 0U);
}

TEST_F(ShuttingDownStepByStep, WaitsForASuspendedHandlerAndTheMailBehindIt) {
  const auto ref = add({.name = "a"});
  const auto nap = ref.ask(Nap{3s});
  const auto behind = ref.ask(Count{});
  env.shutdown();
  EXPECT_EQ(env.await_termination(), 0U);
  nap.get();
  EXPECT_EQ(behind.get(), 1);
}

TEST_F(ShuttingDownStepByStep, GivesUpOnASuspendedHandlerWithinTheTimeout) {
  const auto ref = add({.name = "a"}).with_timeout(forever);
  const auto nap = ref.ask(Nap{1h});
  const auto behind = ref.ask(Count{});
  const TimePoint start = env.now();
  env.shutdown();
  EXPECT_EQ(env.await_termination(), 1U);
  EXPECT_LE(env.now() - start, EnvOptions().shutdown_timeout);
  EXPECT_EQ(expect_error(nap).code(), ErrorCode::shutting_down);
  const Error error = expect_error(behind);
  EXPECT_EQ(error.code(), ErrorCode::shutting_down);
  EXPECT_FALSE(error.may_have_run());
  EXPECT_THAT(journal.take(), Contains("a on_stop"));
}

TEST_F(ShuttingDownStepByStep, IsNotHeldUpByEndlessMail) {
  env.setup_endpoint<Restless>("a");
  env.step();
  env.shutdown();
  EXPECT_EQ(env.await_termination(), 1U);
}

TEST_F(ShuttingDownStepByStep, RefusesNewEndpointsAndMailFromOutside) {
  const auto ref = add({.name = "a"});
  env.shutdown();
  EXPECT_THAT([&] { add({.name = "b"}); }, throws_error(ErrorCode::shutting_down, "\"test\" is shutting down"));
  EXPECT_EQ(expect_error(ref.ask(Count{})).code(), ErrorCode::shutting_down);
  ref.send(Note{"late"});
  EXPECT_EQ(env.await_termination(), 2U);
}

TEST_F(ShuttingDownStepByStep, CanBeAskedForByAHandler) {
  add({.name = "a"}).ask(Perform{[](Traced& traced) { traced.env().shutdown(); }});
  EXPECT_EQ(env.await_termination(), 0U);
  EXPECT_THAT(journal.take(), Contains("a destructor"));
}

/// Its on_start awaits what it is given, so many times.
struct SlowStarter : RpcEndpoint {
  using Handles = Messages<Note>;
  using Wait = std::function<Future<void>(RpcEndpoint&)>;
  SlowStarter(Wait wait, int times) : wait(std::move(wait)), times(times) {}

  Task<> on_start() {
    schedule_repeating(10ms, [] {});
    while (times-- > 0) co_await wait(*this);
  }
  void receive(const Note& /*note*/) {}

  Wait wait;
  int times;
};

class ShuttingDownDuringOnStart : public Stepped {
 protected:
  RpcEndpointRef sleeper(Duration each, int times) {
    return env.setup_endpoint<SlowStarter>("a", [each](RpcEndpoint& self) { return self.delay(each); }, times);
  }

  void expect_exit(Duration time, std::size_t undelivered) {
    env.advance(50ms);
    const TimePoint start = env.now();
    env.shutdown();
    EXPECT_EQ(env.await_termination(), undelivered);
    EXPECT_EQ(env.now() - start, time);
  }

  static constexpr int endless = std::numeric_limits<int>::max();
};

TEST_F(ShuttingDownDuringOnStart, HandlesTheMailBehindOneThatSoonEnds) {
  sleeper(200ms, 3).send(Note{});
  expect_exit(550ms, 0);
}

TEST_F(ShuttingDownDuringOnStart, DoesNotWaitForOneWithOnlyTicksBehindIt) {
  sleeper(100ms, endless);
  expect_exit(0s, 0);
}

TEST_F(ShuttingDownDuringOnStart, GivesUpTheMailBehindALongDelayAtOnce) {
  sleeper(1h, 1).send(Note{});
  expect_exit(0s, 1);
}

TEST_F(ShuttingDownDuringOnStart, GivesUpTheMailBehindAnEndlessOneAfterATenthOfTheTimeout) {
  Probe<Crash> silent(env);
  const auto ask = [ref = silent.ref().with_timeout(forever)](RpcEndpoint&) { return ref.ask(Crash{}); };
  env.setup_endpoint<SlowStarter>("a", ask, 1).send(Note{});
  expect_exit(1s, 1);
}

struct Sociable : Traced {
  using Traced::Traced;
  void on_disconnected(const EnvId& peer) { note("lost " + peer.name); }
};

using ShuttingDown = TracedRoutes;
ON_EVERY_ROUTE(ShuttingDown);

TEST_P(ShuttingDown, AnswersTheAsksThatWereQueued) {
  server_options.shutdown_timeout = forever;
  const auto ref = add({.name = "a"});
  hold(ref);
  std::vector<Future<int>> asks(100);
  for (auto& ask : asks) ask = ref.ask(Count{});
  flush();
  server().shutdown();
  journal.release();
  EXPECT_EQ(server().await_termination(), 0U);
  for (int expected = 0; const auto& ask : asks) EXPECT_EQ(ask.get(), ++expected);
}

TEST_P(ShuttingDown, DeliversWhatWasSentEvenToAnEnvThatHasYetToBeFound) {
  client_options.shutdown_timeout = server_options.shutdown_timeout = forever;
  Probe<Countdown> probe(server(), "probe");
  const Selection target = client().select(uri("/user/probe"));
  constexpr int messages = 2000;
  for (int left = messages; left > 0; --left) target.send(Countdown{left});
  client().shutdown();
  EXPECT_EQ(client().await_termination(), 0U);
  for (int left = messages; left > 0; --left) ASSERT_EQ(probe.expect<Countdown>().left, left);
}

TEST_P(ShuttingDown, OfEitherSideFailsTheAsksThatRemain) {
  Probe<Count> probe(server());
  const auto leaving = start({.name = "leaving", .log = no_log});
  RpcEnv& caller = is_local() ? server() : *leaving;
  const auto own = caller.select(probe.ref().uri()).with_timeout(forever).ask(Count{});
  const auto theirs = in_client(probe.ref()).with_timeout(forever).ask(Count{});
  const std::array kept{probe.expect_ask<Count>(), probe.expect_ask<Count>()};

  caller.shutdown();
  EXPECT_EQ(expect_error(own).code(), ErrorCode::shutting_down);
  server().shutdown();
  const Error error = expect_error(theirs);
  EXPECT_EQ(error.code(), ErrorCode::shutting_down);
  EXPECT_TRUE(error.may_have_run());
}

TEST_P(ShuttingDown, EndsThoughAHandlerIsBlockedAndCountsTheMailBehindIt) {
  server_options.shutdown_timeout = 200ms;
  server_options.threads = 1;
  const auto ref = add({.name = "a"});
  hold(ref);
  ref.send(Note{"stuck"});
  const auto ask = ref.with_timeout(forever).ask(Count{});
  flush();
  server().shutdown();
  EXPECT_EQ(server().await_termination(), 2U);
  EXPECT_EQ(expect_error(ask).code(), ErrorCode::shutting_down);
  journal.release();
  stop();
  EXPECT_THAT(journal.take(), ElementsAre("a released", "a on_stop", "a destructor"));
}

TEST_P(ShuttingDown, LeavesRefsSelectionsFuturesRespondersAndTimersThatFailCleanly) {
  auto probe = std::make_unique<Probe<Count>>(server(), "probe");
  const auto ref = in_client(probe->ref()).with_timeout(forever);
  const Selection selection = client().select(uri("/user/probe"));
  const auto future = ref.ask(Count{});
  const Responder<int> responder = probe->expect_ask<Count>().responder;
  Timer timer;
  in_turn_of(in_server(add({.name = "a"})), [&](Traced& traced) { timer = traced.schedule_once(1h, Note{}); });
  const std::string address = ref.uri();
  probe = nullptr;
  stop();

  EXPECT_EQ(expect_error(future).code(), ErrorCode::shutting_down);
  EXPECT_TRUE(responder.cancelled());
  responder.reply(1);
  timer.cancel();
  EXPECT_EQ(ref.uri(), address);
  ref.send(PoisonPill{});
  EXPECT_EQ(expect_error(ref.ask(Count{})).code(), ErrorCode::shutting_down);
  EXPECT_EQ(expect_error(selection.ask(Count{})).code(), ErrorCode::shutting_down);
  EXPECT_EQ(expect_error(selection.identify()).code(), ErrorCode::shutting_down);
  std::optional<ErrorCode> heard;
  ref.ask(Count{}).then([&](const Result<int>& result) { heard = result.error().code(); });
  EXPECT_EQ(heard, ErrorCode::shutting_down);
}

TEST_P(ShuttingDown, WhileAnotherThreadAsksEndsEveryAsk) {
  const auto ref = add({.name = "a"}).with_timeout(forever);
  auto last = std::async(std::launch::async, [&] {
    for (;;) {
      const Result<int> count = ref.ask(Count{}).result();
      if (!count) return count.error().code();
      if (count.value() == 20) journal.note("under way");
    }
  });
  journal.wait_for("under way");
  stop();
  EXPECT_EQ(last.get(), ErrorCode::shutting_down);
}

using ShuttingDownOneOfTwo = TracedRoutes;
ON_REMOTE_ROUTES(ShuttingDownOneOfTwo);

TEST_P(ShuttingDownOneOfTwo, SaysGoodbyeAndFiresOnDisconnectedOnlyInTheOther) {
  server_options.peer_timeout = server_options.reconnect_grace = 1h;  // Only a goodbye can end the session.
  client().setup_endpoint<Sociable>("leaver", std::ref(journal));
  serve<Sociable>({.name = "stayer"}, std::ref(journal));
  client().shutdown();
  client().await_termination();
  journal.wait_for("stayer lost client");
  EXPECT_THAT(journal.take(), AllOf(Contains("leaver destructor"), Not(Contains("leaver lost server"))));
}

TEST_P(ShuttingDownOneOfTwo, DeliversWhatOnStopSends) {
  Probe<Note> probe(server());
  const Action say_farewell = [target = in_client(probe.ref())](Traced&) { target.send(Note{"farewell"}); };
  client().setup_endpoint<Traced>("a", std::ref(journal), Script{.in = {{"on_stop", say_farewell}}});
  client().shutdown();
  EXPECT_EQ(client().await_termination(), 0U);
  EXPECT_EQ(probe.expect<Note>().text, "farewell");
}

class DeadLettering : public Stepped {
 protected:
  DeadLettering() { env.graceful_stop(dead, 1s).get(); }

  void lose(int messages) {
    for (int sent = 0; sent < messages; ++sent) dead.send(Note{"lost"});
    env.run();
  }

  auto logged_lines() { return std::ranges::count(log.text(), '\n'); }

  RpcEndpointRef dead = add({.name = "dead"});
};

TEST_F(DeadLettering, ALetterSaysWhatWhereAndWhyAndCanBeSentAgain) {
  Probe<Note> probe(env);
  probe.watch_dead_letters();
  lose(1);
  const DeadLetter letter = probe.expect_dead_letter();
  EXPECT_EQ(letter.target, "askbus://test/user/dead");
  EXPECT_EQ(letter.type, "traced.Note");
  EXPECT_EQ(letter.reason, ErrorCode::stopped);
  EXPECT_FALSE(letter.may_have_run);
  EXPECT_EQ(letter.original<Count>(), nullptr);
  ASSERT_NE(letter.original<Note>(), nullptr);
  EXPECT_EQ(letter.original<Note>()->text, "lost");
  probe.ref().send(letter.message.value());
  EXPECT_EQ(probe.expect<Note>().text, "lost");
}

TEST_F(DeadLettering, WithNoSubscriberTenAreLoggedInTenSecondsAndAllAreCounted) {
  lose(1);
  EXPECT_EQ(log.text(), "dead letter: traced.Note to askbus://test/user/dead (stopped): the endpoint has stopped\n");
  lose(999);
  env.advance(10s - 1ns);
  lose(10);
  EXPECT_EQ(logged_lines(), 10);
  EXPECT_EQ(env.stats().dead_letters, 1010U);
  env.advance(1ns);
  lose(1);
  EXPECT_THAT(log.text(), HasSubstr("\n1000 more dead letters were not logged"));
  EXPECT_EQ(logged_lines(), 12);
}

TEST(DeadLettersNotLogged, AreOwnedUpToWhenTheEnvEnds) {
  const testkit::CapturedLog log;
  {
    const testkit::TestEnv env({.log = log.sink()});
    for (int sent = 0; sent < 15; ++sent) env.select("none").send(Note{});
  }
  EXPECT_THAT(log.text(), HasSubstr("\n5 more dead letters were not logged"));
}

TEST_F(DeadLettering, EverySubscriberGetsEveryLetterEvenIfOneThrowsAndNoneIsLogged) {
  int heard = 0;
  env.on_dead_letter([&](const DeadLetter&) {
    if (heard == 0) throw std::runtime_error("clumsy");
  });
  env.on_dead_letter([&](const DeadLetter&) { ++heard; });
  lose(25'000);  // More than an inbox's limit.
  EXPECT_EQ(heard, 25'000);
  EXPECT_EQ(log.text(), "a dead-letter callback threw: clumsy\n");
}

using DeadLetteringOnRoutes = TracedRoutes;
ON_EVERY_ROUTE(DeadLetteringOnRoutes);

TEST_P(DeadLetteringOnRoutes, WhatAnInboxHeldIsCountedOnceOnEachSideAndWhatItRefusedAtTheSender) {
  const auto ref = add({.name = "a", .allow_remote_stop = true});
  hold(ref);
  for (int sent = 0; sent < 300; ++sent) sent % 7 == 0 ? void(ref.ask(Count{})) : ref.send(Note{"queued"});
  client().stop(ref);
  const auto ended = client().graceful_stop(ref, forever);
  flush();
  journal.release();
  ended.get();
  EXPECT_EQ(server().stats().dead_letters, 300U);
  EXPECT_EQ(client().stats().dead_letters, 300U);

  for (int sent = 0; sent < 49; ++sent) ref.send(Note{"refused"});
  expect_error(ref.ask(Count{}));
  EXPECT_EQ(client().stats().dead_letters, 350U);
  EXPECT_EQ(server().stats().dead_letters, is_local() ? 350U : 300U);
  client().shutdown();
  EXPECT_EQ(client().await_termination(), 350U);
}

}  // namespace
}  // namespace askbus::test::shutdown_test
