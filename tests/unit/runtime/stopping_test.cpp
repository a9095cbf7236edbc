// stop, PoisonPill and graceful_stop, and what watchers hear of them.
#include "support/traced.hpp"

namespace askbus::test::stopping_test {
namespace {

MATCHER_P2(is_letter, type, reason, "") {
  *result_listener << arg.type << ", " << arg.reason << ": " << arg.text;
  return arg.type == type && arg.reason == reason;
}

const EndpointOptions stoppable{.name = "a", .allow_remote_stop = true};

using Stopping = TracedRoutes;
ON_EVERY_ROUTE(Stopping);

TEST_P(Stopping, ReturnsAtOnceLetsTheCurrentMessageFinishAndBuriesTheRest) {
  Probe<> letters(server());
  letters.watch_dead_letters();
  const auto ref = add(stoppable);
  hold(ref);
  ref.send(Note{"queued"});
  const auto ask = ref.ask(Count{});
  client().stop(ref);
  flush();
  EXPECT_THAT(journal.take(), IsEmpty());
  journal.release();

  const Error error = expect_error(ask);
  EXPECT_THAT(error, is_error(ErrorCode::stopped, "/user/a"));
  EXPECT_FALSE(error.may_have_run());
  EXPECT_THAT(letters.expect_dead_letter(), is_letter("traced.Note", ErrorCode::stopped));
  EXPECT_THAT(letters.expect_dead_letter(), is_letter("traced.Count", ErrorCode::stopped));
  client().graceful_stop(ref, forever).get();
  EXPECT_THAT(journal.take(), ElementsAre("a released", "a on_stop", "a destructor"));
}

TEST_P(Stopping, TwiceAndInEveryWayRunsOnStopOnce) {
  const auto ref = add(stoppable);
  hold(ref);
  client().stop(ref);
  client().stop(ref);
  ref.send(PoisonPill{});
  const auto first = client().graceful_stop(ref, forever);
  journal.release();
  first.get();
  client().stop(ref);
  client().graceful_stop(ref, forever).get();
  EXPECT_THAT(journal.take(), Contains("a on_stop").Times(1));
}

TEST_P(Stopping, APoisonPillLetsTheMailBeforeItBeHandledAndNoneAfter) {
  const auto ref = add(stoppable);
  hold(ref);
  ref.send(Note{"before"});
  ref.send(PoisonPill{});
  ref.send(Note{"after"});
  const auto ask = ref.ask(Count{});
  flush();
  journal.release();
  EXPECT_EQ(expect_error(ask).code(), ErrorCode::stopped);
  journal.wait_for("a destructor");
  EXPECT_THAT(journal.take(), ElementsAre("a released", "a before", "a on_stop", "a destructor"));
}

TEST_P(Stopping, APoisonPillPassesAnInboxThatIsAtItsHardLimit) {
  server_options.inbox_limit.messages = server_options.hard_limit.messages = 4;
  client_options.send_timeout = server_options.send_timeout = 0s;
  const auto ref = add(stoppable);
  hold(ref);
  int taken = 0;
  for (; ref.try_send(Note{"filling"}); ++taken) flush();
  EXPECT_TRUE(ref.try_send(PoisonPill{}));
  ref.send(PoisonPill{});
  flush();
  journal.release();
  journal.wait_for("a on_stop");
  EXPECT_THAT(journal.take(), Contains("a filling").Times(taken));
}

TEST_P(Stopping, GracefulStopCompletesOnceTheMailIsHandledAndTheNameIsFree) {
  const auto ref = add(stoppable);
  hold(ref);
  ref.send(Note{"before"});
  const auto stopped = client().graceful_stop(ref, forever);
  flush();
  EXPECT_FALSE(stopped.ready());
  journal.release();
  stopped.get();
  EXPECT_THAT(journal.take(), ElementsAre("a released", "a before", "a on_stop", "a destructor"));
  EXPECT_NE(add(stoppable), ref);
}

TEST_P(Stopping, GracefulStopOfWhatHasEndedCompletesAndSparesItsSuccessor) {
  const auto ref = add(stoppable);
  client().graceful_stop(ref, forever).get();
  const auto successor = add(stoppable);
  client().graceful_stop(ref, forever).get();
  client().stop(ref);
  EXPECT_EQ(successor.ask(Count{}).get(), 1);
  EXPECT_EQ(client().stats().dead_letters, 0U);
}

TEST_P(Stopping, GracefulStopThatTimesOutForcesNothing) {
  const auto ref = add(stoppable);
  hold(ref);
  ref.send(Note{"before"});
  EXPECT_THAT(expect_error(client().graceful_stop(ref, 20ms)), is_error(ErrorCode::timeout, "/user/a"));
  flush();
  journal.release();
  journal.wait_for("a destructor");
  EXPECT_THAT(journal.take(), ElementsAre("a released", "a before", "a on_stop", "a destructor"));
}

TEST_P(Stopping, ChildrenEndThenOnStopRunsThenTheNameIsFreeThenWatchersAreTold) {
  const Action look = [](Traced& traced) {
    const bool named = traced.env().setup_endpoint_ref("/user/a") == traced.self();
    traced.note(concat(named ? "has its name and " : "has ", traced.children().size(), " children"));
  };
  const auto ref = add(stoppable, {.in = {{"on_stop", look}}});
  add_child(add_child(in_server(ref), {.name = "child"}), {.name = "grandchild"}).ask(Count{}).get();
  const Action reuse_name = [&](Traced& traced) { server().setup_endpoint<Traced>("a", std::ref(traced.journal)); };
  const auto watcher =
      client().setup_endpoint<Traced>("w", std::ref(journal), Script{.in = {{"on_terminated", reuse_name}}});
  in_turn_of(watcher, [&](Traced& traced) { traced.watch(ref); });
  journal.take();

  client().stop(ref);
  journal.wait_for("a on_start");
  EXPECT_THAT(journal.take(), ElementsAre("grandchild on_stop", "grandchild destructor", "child on_stop",
                                          "child destructor", "a on_stop", "a has its name and 0 children",
                                          "a destructor", "w on_terminated(a)", "a constructor", "a on_start"));
}

TEST_P(Stopping, TheEnvsOwnEndpointsCannotBeStopped) {
  for (const char* path : {"/user", "/system/lookup"}) {
    const auto ref = client().setup_endpoint_ref(uri(path));
    client().stop(ref);
    ref.send(PoisonPill{});
    EXPECT_THAT(expect_error(client().graceful_stop(ref, forever)), is_error(ErrorCode::denied, "only with its env"));
  }
  EXPECT_EQ(add(stoppable).ask(Count{}).get(), 1);
}

using StoppingFromAnotherEnv = TracedRoutes;
ON_REMOTE_ROUTES(StoppingFromAnotherEnv);

TEST_P(StoppingFromAnotherEnv, IsDeniedInEveryWayUnlessTheEndpointAllowsIt) {
  Probe<> letters(client());
  letters.watch_dead_letters();
  const auto ref = add({.name = "a"});

  ref.send(PoisonPill{});
  EXPECT_THAT(letters.expect_dead_letter(), is_letter("askbus.PoisonPill", ErrorCode::denied));
  client().select(uri("/user/*")).send(PoisonPill{});
  EXPECT_THAT(letters.expect_dead_letter(), is_letter("askbus.PoisonPill", ErrorCode::denied));
  client().stop(ref);
  EXPECT_THAT(letters.expect_dead_letter(), is_letter("askbus.Stop", ErrorCode::denied));
  EXPECT_THAT(expect_error(client().graceful_stop(ref, forever)), is_error(ErrorCode::denied, "allow_remote_stop"));

  EXPECT_EQ(ref.ask(Count{}).get(), 1);
  server().graceful_stop(in_server(ref), forever).get();
}

using StoppingStepByStep = Stepped;

TEST_F(StoppingStepByStep, AnEndpointThatStopsItselfFinishesItsHandlerFirst) {
  const auto ref = add({.name = "a"});
  story();
  ref.ask(Perform{[](Traced& traced) {
    traced.stop(traced.self());
    traced.note("goes on");
  }});
  ref.send(Note{"queued"});
  EXPECT_THAT(story(), ElementsAre("a goes on", "a on_stop", "a destructor"));
}

TEST_F(StoppingStepByStep, AStopBeforeTheFirstTurnStillPairsOnStartWithOnStop) {
  env.stop(add({.name = "a"}));
  EXPECT_THAT(story(), ElementsAre("a constructor", "a on_start", "a on_stop", "a destructor"));
}

TEST_F(StoppingStepByStep, AThrowingOnStopOrOnErrorIsLoggedAndTheStopGoesOn) {
  Probe<> watcher(env);
  for (const std::string hook : {"on_stop", "on_error"}) {
    const auto ref = add({.name = "a", .supervision = Supervision{.directive = Directive::stop}}, throwing_in(hook));
    watcher.watch(ref);
    ref.ask(Crash{});
    EXPECT_EQ(watcher.expect_terminated().ref, ref);
    EXPECT_THAT(story(), AllOf(Contains("a on_stop").Times(1), Contains("a destructor")));
    EXPECT_THAT(log.text(), HasSubstr(concat("/user/a: ", hook, " threw: bad hook")));
  }
}

TEST_F(StoppingStepByStep, APoisonPillWaitsForTheSuspendedHandlersOfAReentrantEndpoint) {
  const auto ref = add({.name = "a", .reentrant = true});
  story();
  const auto nap = ref.ask(Nap{2s});
  ref.send(PoisonPill{});
  const auto behind = ref.ask(Count{});
  EXPECT_THAT(story(), IsEmpty());
  EXPECT_TRUE(behind.ready());
  nap.get();
  EXPECT_THAT(story(), ElementsAre("a woke", "a on_stop", "a destructor"));
}

TEST_F(StoppingStepByStep, APoisonPillSurvivesARestart) {
  const auto ref = add({.name = "a", .supervision = Supervision{.backoff = {.initial = 1s}}});
  ref.ask(Crash{});
  ref.send(Note{"before"});
  env.graceful_stop(ref, 2s).get();
  EXPECT_THAT(story(), AllOf(Contains("a before"), Contains("a destructor").Times(2)));
}

TEST_F(StoppingStepByStep, GracefulStopFailsAtItsLimitAndIsReadyAtOnceAfterTheEnd) {
  const auto ref = add({.name = "a"});
  const auto nap = ref.ask(Nap{5s});
  const TimePoint start = env.now();
  EXPECT_THAT(expect_error(env.graceful_stop(ref, 2s)), is_error(ErrorCode::timeout, "2 s"));
  EXPECT_EQ(env.now() - start, 2s);
  nap.get();
  env.run();
  const auto again = env.graceful_stop(ref, 0s);
  ASSERT_TRUE(again.ready());
  again.get();
}

class Watching : public TracedRoutes {
 protected:
  /// Passes only if nothing else has come to the probe from the server.
  void expect_no_more(Probe<Note>& probe) {
    client().select(uri("/user")).identify().get();
    probe.ref().send(Note{"no more"});
    EXPECT_EQ(probe.expect<Note>().text, "no more");
  }
};
ON_EVERY_ROUTE(Watching);

TEST_P(Watching, EachWatcherGetsOneTerminatedHoweverOftenItWatched) {
  const auto ref = add(stoppable);
  Probe<Note> first(client());
  Probe<Note> second(client());
  first.watch(ref);
  first.watch(in_client(ref));
  second.watch(ref);
  client().stop(ref);
  for (auto* watcher : {&first, &second}) {
    const Terminated terminated = watcher->expect_terminated();
    EXPECT_EQ(terminated.ref, ref);
    EXPECT_EQ(terminated.reason, ErrorCode::stopped);
    EXPECT_EQ(terminated.text, "");
    expect_no_more(*watcher);
  }
}

struct Subscribe {
  ASKBUS_MESSAGE("stopping.Subscribe");
};

constexpr int last_words = 200;

/// Says much as it stops, to the sender of Subscribe or else to a selection.
struct Talker : RpcEndpoint {
  using Handles = Messages<Subscribe>;
  explicit Talker(std::string audience = {}) : audience(std::move(audience)) {}
  void receive(Subscribe /*subscribe*/) { subscriber = sender(); }
  void on_stop() {
    for (int word = 0; word < last_words; ++word) {
      const Note note{std::to_string(word)};
      subscriber ? subscriber.send(note) : select(audience).send(note);
    }
  }
  std::string audience;
  RpcEndpointRef subscriber;
};

void expect_last_words_then_terminated(Probe<Note>& watcher, const RpcEndpointRef& talker) {
  watcher.watch(talker);
  watcher.send(talker, PoisonPill{});
  for (int word = 0; word < last_words; ++word) ASSERT_EQ(watcher.expect<Note>().text, std::to_string(word));
  EXPECT_EQ(watcher.expect_terminated().ref, talker);
}

TEST_P(Watching, TerminatedComesBehindTheLastMessages) {
  const auto talker = serve<Talker>(stoppable);
  Probe<Note> watcher(client());
  watcher.send(talker, Subscribe{});
  expect_last_words_then_terminated(watcher, talker);
}

TEST_P(Watching, TerminatedComesBehindMessagesThatWaitedForTheWatchersEnvToBeLookedUp) {
  Probe<Note> watcher(client());
  expect_last_words_then_terminated(watcher, serve<Talker>(stoppable, watcher.ref().uri()));
}

TEST_P(Watching, AnEndpointThatIsAlreadyDeadIsReportedThoughItHasASuccessor) {
  const auto ref = add(stoppable);
  client().graceful_stop(ref, forever).get();
  add(stoppable);
  Probe<Note> watcher(client());
  watcher.watch(ref);
  const Terminated terminated = watcher.expect_terminated();
  EXPECT_EQ(terminated.ref, ref);
  EXPECT_EQ(terminated.reason, ErrorCode::stopped);
}

TEST_P(Watching, NothingComesAfterUnwatchAndNothingIsCountedAsLate) {
  const auto ref = add(stoppable);
  Probe<Note> watcher(client());
  watcher.watch(ref);
  watcher.unwatch(ref);
  client().graceful_stop(ref, forever).get();
  expect_no_more(watcher);
  EXPECT_EQ(client().stats().late_replies, 0U);
}

TEST_P(Watching, UnwatchAlsoWithdrawsATerminatedThatIsAlreadyQueued) {
  const auto ref = add(stoppable);
  const auto watcher = client().setup_endpoint<Traced>({.name = "w", .own_thread = true}, std::ref(journal));
  in_turn_of(watcher, [&](Traced& traced) {
    traced.watch(ref);
    traced.env().graceful_stop(ref, forever).get();  // Its watch is answered after the first.
    traced.unwatch(ref);
  });
  watcher.ask(Count{}).get();
  EXPECT_THAT(journal.take(), Not(Contains("w on_terminated(a)")));
}

TEST_P(Watching, CanBeginAgainAfterUnwatch) {
  const auto ref = add(stoppable);
  Probe<Note> watcher(client());
  watcher.watch(ref);
  watcher.unwatch(ref);
  watcher.watch(ref);
  client().stop(ref);
  EXPECT_EQ(watcher.expect_terminated().ref, ref);
  expect_no_more(watcher);
}

TEST_P(Watching, OutlastsTheWatchersRestart) {
  const auto ref = add(stoppable);
  const auto watcher = client().setup_endpoint<Traced>({.name = "w", .supervision = Supervision{}}, std::ref(journal));
  in_turn_of(watcher, [&](Traced& traced) { traced.watch(ref); });
  expect_error(watcher.ask(Crash{}));
  client().graceful_stop(ref, forever).get();
  watcher.ask(Count{}).get();
  EXPECT_THAT(journal.take(), Contains("w on_terminated(a)").Times(1));
}

using WatchingAnotherEnv = Watching;
ON_REMOTE_ROUTES(WatchingAnotherEnv);

TEST_P(WatchingAnotherEnv, AShutdownThereIsAStop) {
  const auto ref = add(stoppable);
  Probe<Note> watcher(client());
  watcher.watch(ref);
  flush();
  server().shutdown();
  EXPECT_EQ(watcher.expect_terminated().reason, ErrorCode::stopped);
}

TEST_P(WatchingAnotherEnv, AnEndpointWhoseEnvLeavesBeforeItHasEndedIsUnreachable) {
  server_options.shutdown_timeout = 200ms;
  const auto ref = add(stoppable);
  Probe<Note> watcher(client());
  watcher.watch(ref);
  hold(ref);
  server().shutdown();
  const Terminated terminated = watcher.expect_terminated(forever);
  EXPECT_EQ(terminated.ref, ref);
  EXPECT_EQ(terminated.reason, ErrorCode::unreachable);
  EXPECT_THAT(terminated.text, Not(IsEmpty()));
}

TEST_P(WatchingAnotherEnv, AnEndpointWhoseEnvHadAlreadyGoneIsUnreachable) {
  client_options.reconnect_grace = 50ms;
  server();  // On the brokered route, so that the broker is there.
  auto gone = start({.name = "gone", .listen = server_options.listen, .log = no_log});
  const auto ref = client().setup_endpoint_ref(gone->setup_endpoint<Talker>("a", "/user/none").uri());
  gone = nullptr;
  Probe<Note> watcher(client());
  watcher.watch(ref);
  EXPECT_EQ(watcher.expect_terminated(forever).reason, ErrorCode::unreachable);
}

}  // namespace
}  // namespace askbus::test::stopping_test
