// Starting: the constructor, on_start and their failures; and what an endpoint can own, a thread and timers.
#include <thread>

#include "support/traced.hpp"

namespace askbus::test::lifecycle_test {
namespace {

using Starting = Stepped;

TEST_F(Starting, SetUpReturnsBeforeTheConstructorRunsAndOnStartPrecedesMail) {
  const auto ref = add({.name = "a"});
  ref.send(Note{"mail"});
  EXPECT_EQ(ref.uri(), "askbus://test/user/a");
  EXPECT_THAT(journal.take(), IsEmpty());
  EXPECT_THAT(story(), ElementsAre("a constructor", "a on_start", "a mail"));
}

TEST_F(Starting, SelfEnvAndSpawnWorkInTheConstructorAndInEveryHook) {
  std::set<RpcEndpointRef> selves;
  std::set<const RpcEnv*> envs;
  std::vector<RpcEndpointRef> spawned;
  Script script;
  for (const char* hook :
       {"constructor", "on_start", "on_terminated", "on_error", "pre_restart", "on_stop", "post_restart"}) {
    script.in[hook] = [&, hook](Traced& traced) {
      selves.insert(traced.self());
      envs.insert(&traced.env());
      spawned.push_back(traced.add({.name = concat(hook, "-", spawned.size())}));
    };
  }
  const auto ref = add({.name = "a", .supervision = Supervision{}}, script);
  in_turn_of(ref, [&](Traced& traced) {
    traced.watch(spawned.front());
    traced.stop(spawned.front());
  });
  env.run();
  expect_error(ref.ask(Crash{}));
  env.graceful_stop(ref, 1s).get();

  EXPECT_THAT(selves, ElementsAre(ref));
  EXPECT_THAT(envs, ElementsAre(&env));
  const auto lines = story();
  for (const char* child : {"constructor-0", "on_start-1", "on_terminated-2", "on_error-3", "pre_restart-4",
                            "on_stop-5", "constructor-6", "post_restart-7", "on_start-8", "on_stop-9"}) {
    EXPECT_THAT(lines, AllOf(Contains(concat(child, " on_start")), Contains(concat(child, " destructor"))));
  }
}

TEST_F(Starting, ParentAndChildrenKnowEachOther) {
  const auto parent = add({.name = "p"});
  const auto elder = add_child(parent, {.name = "z"});
  const auto younger = add_child(parent, {.name = "a"});
  EXPECT_EQ(elder.path(), "/user/p/z");
  in_turn_of(elder, [&](Traced& child) { EXPECT_EQ(child.parent(), parent); });
  in_turn_of(parent, [&](Traced& traced) {
    EXPECT_THAT(traced.children(), ElementsAre(elder, younger));
    EXPECT_EQ(traced.parent().path(), "/user");
  });
}

TEST_F(Starting, AnEndpointCannotBeBuiltByHandOrSpawnOutsideItsTurn) {
  EXPECT_THAT([&] { const Traced by_hand(journal); }, throws_error(ErrorCode::invalid_argument, "setup_endpoint"));
  Traced* leaked = nullptr;
  in_turn_of(add({.name = "a"}), [&](Traced& traced) { leaked = &traced; });
  EXPECT_THAT([&] { leaked->add({.name = "b"}); }, throws_error(ErrorCode::invalid_argument, "only the handlers"));
}

struct SlowStarter : Traced {
  SlowStarter(Journal& journal, bool fails) : Traced(journal), fails(fails) {}
  Task<> on_start() {
    co_await delay(1s);
    if (fails) throw std::runtime_error("no database");
    note("ready");
  }
  bool fails;
};

TEST_F(Starting, MailWaitsForACoroutineOnStartEvenIfTheEndpointIsReentrant) {
  env.setup_endpoint<SlowStarter>({.name = "a", .reentrant = true}, std::ref(journal), false).send(Note{"mail"});
  EXPECT_THAT(story(), ElementsAre("a constructor"));
  env.advance(1s);
  EXPECT_THAT(story(), ElementsAre("a ready", "a mail"));
}

TEST_F(Starting, ACoroutineOnStartThatThrowsLaterStopsTheEndpoint) {
  const auto ref = env.setup_endpoint<SlowStarter>("a", std::ref(journal), true);
  EXPECT_THAT(expect_error(ref.ask(Count{})), is_error(ErrorCode::stopped, "failed to start: no database"));
}

TEST_F(Starting, AStopInterruptsACoroutineOnStartAndIsNoFailure) {
  const auto ref = env.setup_endpoint<SlowStarter>("a", std::ref(journal), false);
  env.run();
  env.stop(ref);
  EXPECT_THAT(story(), ElementsAre("a constructor", "a on_stop", "a destructor"));
  EXPECT_EQ(log.text(), "");
}

TEST_F(Starting, AConstructorThatThrowsIsReportedToTheLogAndTheParentAndIsNotTriedAgain) {
  const auto parent = add({.name = "p"});
  story();
  add_child(parent, {.name = "c"}, throwing_in("constructor"));
  EXPECT_THAT(story(), ElementsAre("c constructor", "p on_error(/user/p/c: it failed to start: bad hook)"));
  EXPECT_THAT(log.text(), HasSubstr("/user/p/c: it failed to start: bad hook"));
  EXPECT_FALSE(exists("p/c"));
  EXPECT_EQ(parent.ask(Count{}).get(), 1);
}

TEST_F(Starting, AnOnStartThatThrowsIsReportedAndFollowedByOnStop) {
  const auto parent = add({.name = "p"});
  story();
  add_child(parent, {.name = "c"}, throwing_in("on_start"));
  EXPECT_THAT(story(), ElementsAre("c constructor", "c on_start", "c on_stop", "c destructor",
                                   "p on_error(/user/p/c: it failed to start: bad hook)"));
  EXPECT_THAT(log.text(), HasSubstr("/user/p/c: it failed to start: bad hook"));
}

TEST_F(Starting, WhatAFailedConstructorHadMadeEndsWithIt) {
  const Action half_done = [](Traced& traced) {
    traced.add({.name = "orphan"});
    traced.schedule_once(0s, [&traced] { traced.note("tick"); });
    throw std::runtime_error("half done");
  };
  add({.name = "a"}, {.in = {{"constructor", half_done}}});
  EXPECT_THAT(story(), AllOf(Contains("orphan destructor"), Not(Contains("a tick"))));
  EXPECT_FALSE(exists("a"));
}

using StartingOnRoutes = TracedRoutes;
ON_EVERY_ROUTE(StartingOnRoutes);

TEST_P(StartingOnRoutes, TheRefTakesMailWhileTheConstructorIsStillRunning) {
  const auto ref = add({.name = "a"}, {.in = {{"constructor", [](Traced& traced) { traced.journal.hold(); }}}});
  ref.send(Note{"mail"});
  const auto count = ref.ask(Count{});
  flush();
  journal.release();
  EXPECT_EQ(count.get(), 1);
  EXPECT_THAT(journal.take(), ElementsAre("a constructor", "a on_start", "a mail"));
}

TEST_P(StartingOnRoutes, TheCauseOfAFailedStartReachesPendingAsks) {
  const Action fail_when_released = [](Traced& traced) {
    traced.journal.hold();
    throw std::runtime_error("no database");
  };
  std::vector<Future<int>> asks;
  for (const std::string hook : {"constructor", "on_start"})
    asks.push_back(add({.name = hook}, {.in = {{hook, fail_when_released}}}).ask(Count{}));
  flush();
  journal.release();
  for (const auto& ask : asks) {
    const Error error = expect_error(ask);
    EXPECT_THAT(error, is_error(ErrorCode::stopped, "failed to start: no database"));
    EXPECT_FALSE(error.may_have_run());
  }
}

/// Tells what it was built with. It spoils its own copy, which the next object must not notice.
template <class Argument>
struct Keeper : RpcEndpoint {
  using Handles = Messages<Count, Crash>;
  explicit Keeper(Argument argument) : argument(std::move(argument)) {}
  int receive_and_reply(Count /*count*/) { return static_cast<int>(std::exchange(argument, {}).size()); }
  static void receive_and_reply(Crash crash) { Traced::receive_and_reply(crash); }
  Argument argument;
};

struct Unique {
  [[nodiscard]] std::size_t size() const { return *value; }
  std::unique_ptr<std::size_t> value;
};

using ConstructorArguments = Stepped;

TEST_F(ConstructorArguments, AreCopiedAtSetUpAndAgainIntoEachObject) {
  std::string text = "four";
  const auto ref = env.setup_endpoint<Keeper<std::string>>({.name = "a", .supervision = Supervision{}}, text);
  text.clear();
  EXPECT_EQ(ref.ask(Count{}).get(), 4);
  expect_error(ref.ask(Crash{}));
  EXPECT_EQ(ref.ask(Count{}).get(), 4);
}

TEST_F(ConstructorArguments, AreReleasedWhenTheEndpointEndsThoughItsRefLivesOn) {
  auto shared = std::make_shared<int>();
  const std::weak_ptr<int> watched = shared;
  const auto ref = add({.name = "a"}, {.in = {{"on_start", [kept = std::move(shared)](Traced&) {}}}});
  env.run();
  EXPECT_FALSE(watched.expired());
  env.graceful_stop(ref, 1s).get();
  EXPECT_TRUE(watched.expired());
}

TEST_F(ConstructorArguments, ThatCannotBeCopiedAreMovedIn) {
  const auto ref = env.setup_endpoint<Keeper<Unique>>("a", Unique{std::make_unique<std::size_t>(7)});
  expect_error(ref.ask(Crash{}));
  EXPECT_EQ(ref.ask(Count{}).get(), 7);
}

// The standard containers claim to be copyable whatever they hold.
TEST_F(ConstructorArguments, ThatAreContainersOfWhatCannotBeCopiedAreMovedIn) {
  using Nested = std::map<int, std::vector<std::unique_ptr<int>>>;
  Nested nested;
  nested[1].push_back(std::make_unique<int>());
  EXPECT_EQ(env.setup_endpoint<Keeper<Nested>>("a", std::move(nested)).ask(Count{}).get(), 1);
}

TEST_F(ConstructorArguments, ThatCannotBeCopiedAreRefusedWithASupervisionThatRestarts) {
  const Supervision by_rule{.directive = Directive::stop, .rules = {when<std::bad_alloc>(Directive::restart)}};
  for (const Supervision& supervision : {Supervision{}, by_rule}) {
    EXPECT_THAT([&] { env.setup_endpoint<Keeper<Unique>>({.name = "a", .supervision = supervision}, Unique{}); },
                throws_error(ErrorCode::invalid_argument, "cannot be copied. Pass them in a std::shared_ptr"));
  }
}

TEST_F(ConstructorArguments, ThatCannotBeCopiedStopAChildWhereItWouldHaveRestarted) {
  RpcEndpointRef child;
  in_turn_of(add({.name = "p"}), [&](Traced& parent) { child = parent.spawn<Keeper<Unique>>("c", Unique{}); });
  child.ask(Crash{});
  EXPECT_THAT(expect_error(child.ask(Count{})), is_error(ErrorCode::stopped, "arguments cannot be copied"));
  EXPECT_THAT(log.text(), HasSubstr("arguments cannot be copied"));
}

struct Parcel {
  std::unique_ptr<int> content;
  using Reply = std::unique_ptr<int>;
};

TEST_F(Starting, AMoveOnlyMessageAndItsReplyAreHandedOverWithinAnEnv) {
  Probe<Parcel> probe(env, "probe");
  auto content = std::make_unique<int>();
  const int* const address = content.get();
  const auto reply = env.select("probe").ask(Parcel{std::move(content)});
  auto [parcel, responder] = probe.expect_ask<Parcel>();
  responder.reply(std::move(parcel.content));
  EXPECT_EQ(reply.get().get(), address);
}

using OwnThread = TracedRoutes;
ON_EVERY_ROUTE(OwnThread);

TEST_P(OwnThread, RunsEveryHookOfEveryObjectAndNobodyElse) {
  server_options.threads = 1;
  std::set<std::thread::id> own;
  Script script;
  for (const char* hook : {"constructor", "on_start", "on_error", "pre_restart", "post_restart", "on_stop"})
    script.in[hook] = [&](Traced&) { own.insert(std::this_thread::get_id()); };
  const auto ref = add({.name = "a", .supervision = Supervision{}, .own_thread = true}, script);
  expect_error(ref.ask(Crash{}));
  std::thread::id childs;
  in_turn_of(add_child(in_server(ref), {.name = "c"}), [&](Traced&) { childs = std::this_thread::get_id(); });
  server().graceful_stop(in_server(ref), forever).get();
  EXPECT_THAT(own, ElementsAre(testing::Ne(childs)));
}

TEST_P(OwnThread, MayWaitForAnAnswerFromTheOnlyWorker) {
  server_options.threads = client_options.threads = 1;
  const auto counter = add({.name = "counter"});
  const auto waiter = client().setup_endpoint<Traced>({.name = "waiter", .own_thread = true}, std::ref(journal));
  int count = 0;
  in_turn_of(waiter, [&](Traced&) { count = counter.ask(Count{}).get(); });
  EXPECT_EQ(count, 1);
}

TEST_P(OwnThread, EndsWithItsEndpoint) {
  const Action mark_thread = [](Traced& traced) {
    thread_local const std::shared_ptr<Journal> at_exit(&traced.journal, [](Journal* each) { each->note("exit"); });
  };
  const auto ref =
      add({.name = "a", .own_thread = true, .allow_remote_stop = true}, {.in = {{"on_start", mark_thread}}});
  client().stop(ref);
  journal.wait_for("exit");
  EXPECT_THAT(journal.take(), ElementsAre("a constructor", "a on_start", "a on_stop", "a destructor", "exit"));
}

class OwnedTimers : public Stepped {
 protected:
  OwnedTimers() { story(); }

  Timer once(Duration time, const std::string& text) {
    Timer timer;
    in_turn_of(ref, [&](Traced& traced) { timer = traced.schedule_once(time, Note{text}); });
    return timer;
  }

  Timer every(Duration interval, const std::string& text) {
    Timer timer;
    in_turn_of(ref, [&](Traced& traced) { timer = traced.schedule_repeating(interval, Note{text}); });
    return timer;
  }

  Journal::Lines story_after(Duration time) {
    env.advance(time);
    return story();
  }

  RpcEndpointRef ref = add({.name = "a", .supervision = Supervision{}});
};

TEST_F(OwnedTimers, FireOnceAtTheirTimeAndInOrder) {
  once(2s, "late");
  once(1s, "first");
  once(1s, "second");
  once(forever, "never");
  once(-1s, "overdue");
  EXPECT_THAT(story_after(1s - 1ns), ElementsAre("a overdue"));
  EXPECT_THAT(story_after(1ns), ElementsAre("a first", "a second"));
  EXPECT_THAT(story_after(24h), ElementsAre("a late"));
}

TEST_F(OwnedTimers, RepeatUntilCancelled) {
  const Timer timer = every(1s, "tick");
  EXPECT_THAT(story_after(3500ms), ElementsAre("a tick", "a tick", "a tick"));
  timer.cancel();
  timer.cancel();
  EXPECT_THAT(story_after(1h), IsEmpty());
}

TEST_F(OwnedTimers, CallAFunctionThatMayCancelItsOwnTimer) {
  Timer timer;
  int ticks = 0;
  in_turn_of(ref, [&](Traced& traced) {
    timer = traced.schedule_repeating(1s, [&] {
      if (++ticks == 2) timer.cancel();
    });
  });
  env.advance(1h);
  EXPECT_EQ(ticks, 2);
}

TEST_F(OwnedTimers, DoNotPileUpBehindABusyEndpointOrDrift) {
  every(1s, "tick");
  ref.ask(Nap{10500ms});
  EXPECT_THAT(story_after(11s - 1ns), ElementsAre("a woke", "a tick"));
  EXPECT_THAT(story_after(1ns), ElementsAre("a tick"));
}

TEST_F(OwnedTimers, LoseATickThatIsQueuedWhenTheyAreCancelled) {
  const Timer timer = once(1s, "tick");
  ref.ask(Nap{2s});
  ref.ask(Perform{[&](Traced&) { timer.cancel(); }});
  EXPECT_THAT(story_after(1h), ElementsAre("a woke"));
}

TEST_F(OwnedTimers, EndWithARestart) {
  every(1s, "tick");
  once(1s, "once");
  ref.ask(Crash{});
  EXPECT_THAT(story_after(1h), AllOf(Contains("a on_start"), Not(Contains("a tick")), Not(Contains("a once"))));
}

TEST_F(OwnedTimers, EndWithAStopAndLeaveNeitherDeadLettersNorWhatTheyHeld) {
  const Timer timer = every(1s, "tick");
  const auto held = std::make_shared<int>();
  in_turn_of(ref, [&](Traced& traced) { traced.schedule_once(1h, [held] {}); });
  ref.ask(Nap{5s});
  env.advance(2s);
  env.stop(ref);
  EXPECT_THAT(story(), ElementsAre("a on_stop", "a destructor"));
  EXPECT_EQ(held.use_count(), 1);
  timer.cancel();
  EXPECT_THAT(story_after(2h), IsEmpty());
  EXPECT_EQ(env.stats().dead_letters, 0U);
}

TEST_F(OwnedTimers, ThatThrowAreSupervised) {
  in_turn_of(ref, [](Traced& traced) { traced.schedule_once(1s, [] { throw std::runtime_error("late"); }); });
  EXPECT_THAT(story_after(1s), Contains("a pre_restart(late, a timer)"));
}

TEST_F(OwnedTimers, CanDeliverAPoisonPill) {
  in_turn_of(ref, [](Traced& traced) { traced.schedule_once(1s, PoisonPill{}); });
  EXPECT_THAT(story_after(1s), ElementsAre("a on_stop", "a destructor"));
}

TEST_F(OwnedTimers, NeedAPositiveInterval) {
  EXPECT_THAT([&] { every(0s, "tick"); }, throws_error(ErrorCode::handler_failed, "a repeating timer's interval"));
}

TEST(RealTimers, TickOnTheRealClockAndDoNotHoldUpAShutdown) {
  Journal journal;
  RpcEnv env({.shutdown_timeout = forever});
  in_turn_of(env.setup_endpoint<Traced>("a", std::ref(journal)), [](Traced& traced) {
    traced.schedule_once(24h, Note{"tomorrow"});
    traced.schedule_repeating(1ms, [&traced] { traced.note(concat("tick ", ++traced.count)); });
  });
  journal.wait_for("a tick 3");
  env.shutdown();
  EXPECT_EQ(env.await_termination(), 0U);
  EXPECT_EQ(journal.take().back(), "a destructor");
}

}  // namespace
}  // namespace askbus::test::lifecycle_test
