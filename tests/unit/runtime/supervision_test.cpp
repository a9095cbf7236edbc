// What follows when a handler throws: resume, restart, stop or escalate.
#include "support/traced.hpp"

namespace askbus::test::supervision_test {
namespace {

using testing::IsSupersetOf;

const Supervision resumes{.directive = Directive::resume};
const Supervision restarts{.directive = Directive::restart};
const Supervision stops{.directive = Directive::stop};
const Supervision escalates{.directive = Directive::escalate};

class Supervising : public Stepped {
 protected:
  /// Sets up an endpoint whose state shows: its count is 1. The journal is left empty.
  RpcEndpointRef counted(const RpcEndpointRef& parent, EndpointOptions options, Script script = {}) {
    const auto ref = parent ? add_child(parent, options, script) : add(options, script);
    ref.ask(Count{}).get();
    story();
    return ref;
  }

  /// What became of such an endpoint.
  std::string fate(const RpcEndpointRef& ref) {
    env.run();
    const Result<int> count = ref.ask(Count{}).result();
    if (!count) return std::string(to_string(count.error().code()));
    return count.value() == 1 ? "restarted" : "kept";
  }

  void crash(const RpcEndpointRef& ref) {
    ref.ask(Crash{});
    env.run();
  }

  template <class Exception>
  void throw_in(const RpcEndpointRef& ref, Exception exception) {
    expect_error(ref.ask(Perform{[exception](Traced&) { throw exception; }}));
  }

  RpcEndpointRef parent_with(const Supervision& for_children, std::optional<Supervision> own = {}) {
    return counted({}, {.name = "p", .supervision = std::move(own)},
                   {.in = {{"constructor", [=](Traced& traced) { traced.supervise_children(for_children); }}}});
  }
};

TEST_F(Supervising, TheAskFailsBeforeOnErrorRunsAndTheDirectiveComesLast) {
  Future<void> ask;
  const Action look_at_ask = [&](Traced& traced) { traced.note(ask.ready() ? "ask has failed" : "ask is pending"); };
  const auto ref = counted({}, {.name = "a", .supervision = stops}, {.in = {{"on_error", look_at_ask}}});
  ask = ref.ask(Crash{});
  EXPECT_THAT(story(), ElementsAre("a on_error(boom)", "a ask has failed", "a on_stop", "a destructor"));
  EXPECT_THAT(expect_error(ask), is_error(ErrorCode::handler_failed, "boom"));
  EXPECT_EQ(log.text(), "/user/a: traced.Crash threw: boom; stopping\n");
}

TEST_F(Supervising, ATopLevelEndpointResumesByDefault) {
  const auto ref = counted({}, {.name = "a"});
  for (int time = 0; time < 20; ++time) crash(ref);
  EXPECT_THAT(story(), testing::Each("a on_error(boom)"));
  EXPECT_EQ(fate(ref), "kept");
}

TEST_F(Supervising, AChildRestartsByDefaultAndAloneAmongItsFamily) {
  const auto parent = counted({}, {.name = "p"});
  const auto child = counted(parent, {.name = "c"});
  const auto sibling = counted(parent, {.name = "s"});
  crash(child);
  EXPECT_THAT(story(), testing::Each(testing::StartsWith("c ")));
  EXPECT_EQ(fate(child), "restarted");
  EXPECT_EQ(fate(sibling), "kept");
  EXPECT_EQ(fate(parent), "kept");
}

TEST_F(Supervising, AChildsOwnSupervisionOutranksItsParentsStrategy) {
  const auto parent = parent_with(stops);
  const auto usual = counted(parent, {.name = "usual"});
  const auto special = counted(parent, {.name = "special", .supervision = resumes});
  crash(usual);
  crash(special);
  EXPECT_EQ(fate(usual), "stopped");
  EXPECT_EQ(fate(special), "kept");
}

TEST_F(Supervising, TheFirstRuleThatMatchesTheExceptionsTypeOrABaseDecides) {
  const auto ref = counted(
      parent_with({.directive = Directive::stop,
                   .rules = {when<std::out_of_range>(Directive::resume), when<std::logic_error>(Directive::restart)}}),
      {.name = "c"});
  throw_in(ref, std::out_of_range("both rules match"));
  EXPECT_EQ(fate(ref), "kept");
  throw_in(ref, std::invalid_argument("derived from the second"));
  EXPECT_EQ(fate(ref), "restarted");
  throw_in(ref, std::runtime_error("no rule matches"));
  EXPECT_THAT(expect_error(ref.ask(Count{})), is_error(ErrorCode::stopped, "no rule matches"));
}

TEST_F(Supervising, WhatIsNoStdExceptionIsSupervisedToo) {
  const auto ref = counted({}, {.name = "a", .supervision = restarts});
  throw_in(ref, 42);
  EXPECT_THAT(story(), Contains("a on_error(an exception that is not a std::exception)"));
  EXPECT_EQ(fate(ref), "restarted");
}

TEST_F(Supervising, AllForOneRestartsTheSiblingsWithTheSameCause) {
  const auto parent = parent_with({.all_for_one = true});
  const auto child = counted(parent, {.name = "c"});
  const auto sibling = counted(parent, {.name = "s"});
  crash(child);
  EXPECT_THAT(story(), AllOf(Contains("s post_restart(boom)").Times(1), Contains("c post_restart(boom)").Times(1),
                             Not(Contains("s on_error(boom)"))));
  EXPECT_EQ(fate(sibling), "restarted");
  EXPECT_EQ(fate(parent), "kept");
}

TEST_F(Supervising, AllForOneStopsTheSiblingsWhenTheBudgetIsSpent) {
  const auto parent = parent_with({.all_for_one = true, .max_restarts = 1});
  const auto child = counted(parent, {.name = "c"});
  const auto sibling = counted(parent, {.name = "s"});
  crash(child);
  crash(child);
  EXPECT_EQ(fate(child), "stopped");
  EXPECT_THAT(expect_error(sibling.ask(Count{})), is_error(ErrorCode::stopped, "/user/p/c"));
  EXPECT_EQ(fate(parent), "kept");
}

TEST_F(Supervising, AllForOneLeavesTheSiblingsAloneOnResume) {
  const auto parent = parent_with({.directive = Directive::resume, .all_for_one = true});
  const auto child = counted(parent, {.name = "c"});
  counted(parent, {.name = "s"});
  crash(child);
  EXPECT_THAT(story(), ElementsAre("c on_error(boom)"));
}

TEST_F(Supervising, AllForOneIsRefusedAtTheTopLevel) {
  const Supervision all{.all_for_one = true};
  EXPECT_THAT([&] { add({.name = "a", .supervision = all}); },
              throws_error(ErrorCode::invalid_argument, "all_for_one"));
}

TEST_F(Supervising, AChildThatEscalatesResumesWithItsParentAndTakesNoMailMeanwhile) {
  const auto child = counted(parent_with(escalates), {.name = "c"});
  child.ask(Crash{});
  child.send(Note{"mail"});
  EXPECT_THAT(story(), ElementsAre("c on_error(boom)", "p on_error(boom)", "c mail"));
  EXPECT_EQ(fate(child), "kept");
}

TEST_F(Supervising, AnEscalationClimbsUntilSomebodyDecides) {
  const auto top = counted({}, {.name = "top", .supervision = restarts});
  const auto middle = counted(top, {.name = "middle", .supervision = escalates});
  const auto leaf = counted(middle, {.name = "leaf", .supervision = escalates});
  crash(leaf);
  EXPECT_THAT(story(), IsSupersetOf({"middle on_error(boom)", "top pre_restart(boom, traced.Crash)"}));
  EXPECT_EQ(fate(top), "restarted");
  EXPECT_EQ(fate(middle), "stopped");
  EXPECT_EQ(fate(leaf), "stopped");
}

TEST_F(Supervising, AnEscalationAtTheTopLevelStopsOnlyThatTree) {
  const auto bystander = counted({}, {.name = "b"});
  const auto parent = parent_with(escalates, escalates);
  crash(counted(parent, {.name = "c"}));
  EXPECT_THAT(expect_error(parent.ask(Count{})), is_error(ErrorCode::stopped, "boom"));
  EXPECT_EQ(fate(bystander), "kept");
}

TEST_F(Supervising, AChildThatEscalatedRestartsIfItsParentsRestartSparesIt) {
  const auto parent = counted({}, {.name = "p", .supervision = restarts}, {.keeps_children = true});
  const auto child = counted(parent, {.name = "c", .supervision = escalates});
  const auto sibling = counted(parent, {.name = "s"});
  crash(child);
  EXPECT_EQ(fate(parent), "restarted");
  EXPECT_EQ(fate(child), "restarted");
  EXPECT_EQ(fate(sibling), "kept");
}

TEST_F(Supervising, UnderAllForOneTheChildrenThatARestartSparesRestartTogetherAndOnce) {
  const Supervision all{.directive = Directive::escalate, .all_for_one = true};
  const auto parent = counted({}, {.name = "p", .supervision = restarts}, {.keeps_children = true});
  const auto first = counted(parent, {.name = "a", .supervision = all});
  const auto second = counted(parent, {.name = "b", .supervision = all});
  counted(parent, {.name = "c", .supervision = all});
  const auto each_once =
      AllOf(Contains("a constructor").Times(1), Contains("b constructor").Times(1), Contains("c constructor").Times(1));
  crash(first);
  EXPECT_THAT(story(), each_once);
  first.ask(Crash{});
  crash(second);
  EXPECT_THAT(story(), each_once);
}

TEST_F(Supervising, UnderAllForOneAnEscalationDuringTheParentsRestartTakesTheSiblingsAlong) {
  const Supervision all{.directive = Directive::escalate, .all_for_one = true};
  const Supervision slowly{.backoff = {.initial = 1s}};
  const auto parent = counted({}, {.name = "p", .supervision = slowly}, {.keeps_children = true});
  const auto child = counted(parent, {.name = "c", .supervision = all});
  const auto sibling = counted(parent, {.name = "s", .supervision = all});
  crash(parent);
  crash(child);
  EXPECT_EQ(fate(child), "restarted");
  EXPECT_EQ(fate(sibling), "restarted");
}

TEST_F(Supervising, TheLastFailureOfAnOldObjectsChildDoesNotRestartTheNewObject) {
  const auto parent = counted({}, {.name = "p", .supervision = restarts});
  const auto child = counted(parent, {.name = "c", .supervision = escalates, .own_thread = true});
  child.ask(Perform{[&](Traced&) {
    expect_error(parent.ask(Crash{}));  // The parent begins to restart while this handler is still running.
    throw std::runtime_error("last words");
  }});
  EXPECT_THAT(story(), AllOf(Contains("p constructor").Times(1), Not(Contains("p on_error(last words)"))));
}

TEST_F(Supervising, ARestartTakesItsStepsInOrder) {
  const auto parent = counted({}, {.name = "p", .supervision = restarts});
  counted(parent, {.name = "c"});
  parent.ask(Crash{});
  parent.send(Note{"queued"});
  EXPECT_THAT(story(), ElementsAre("p on_error(boom)", "p pre_restart(boom, traced.Crash)", "p on_stop", "c on_stop",
                                   "c destructor", "p destructor", "p constructor", "p post_restart(boom)",
                                   "p on_start", "p queued"));
}

TEST_F(Supervising, HooksThatDoNotCallTheUsualOnesKeepTheChildrenAndSkipOnStopAndOnStart) {
  const auto parent = counted({}, {.name = "p", .supervision = restarts}, {.keeps_children = true});
  const auto child = counted(parent, {.name = "c"});
  crash(parent);
  EXPECT_THAT(story(), ElementsAre("p on_error(boom)", "p pre_restart(boom, traced.Crash)", "p destructor",
                                   "p constructor", "p post_restart(boom)"));
  in_turn_of(parent, [&](Traced& traced) { EXPECT_THAT(traced.children(), ElementsAre(child)); });
}

TEST_F(Supervising, AStopThatOvertakesARestartRunsNoHookAfterPreRestart) {
  const Action stop_both = [](Traced& traced) {
    traced.stop(traced.children().front());
    traced.stop(traced.self());
  };
  const auto parent =
      counted({}, {.name = "p", .supervision = restarts}, {.in = {{"pre_restart", stop_both}}, .keeps_children = true});
  counted(parent, {.name = "c"});
  crash(parent);
  EXPECT_THAT(story(), ElementsAre("p on_error(boom)", "p pre_restart(boom, traced.Crash)", "c on_stop", "c destructor",
                                   "p destructor"));
}

TEST_F(Supervising, TheNewObjectCanReuseItsChildrensNamesAndHearsNothingOfTheOldOnes) {
  const Action watch_a_child = [](Traced& traced) { traced.watch(traced.add({.name = "c"})); };
  const auto parent = counted({}, {.name = "p", .supervision = restarts}, {.in = {{"on_start", watch_a_child}}});
  const auto old_child = env.setup_endpoint_ref("/user/p/c");
  crash(parent);
  EXPECT_NE(env.setup_endpoint_ref("/user/p/c"), old_child);
  EXPECT_THAT(story(), Not(Contains("p on_terminated(c)")));
}

TEST_F(Supervising, AThrowingOnErrorOrPreRestartIsLoggedAndTheRestartGoesOn) {
  for (const std::string hook : {"on_error", "pre_restart", "on_stop"}) {
    const auto ref = counted({}, {.name = hook, .supervision = restarts}, throwing_in(hook));
    crash(ref);
    EXPECT_EQ(fate(ref), "restarted");
    EXPECT_THAT(log.text(), HasSubstr(concat("/user/", hook, ": ", hook, " threw: bad hook")));
  }
}

TEST_F(Supervising, APreRestartThatThrowsStillFreesItsChildrensNames) {
  Script script = throwing_in("pre_restart");
  script.in["on_start"] = [](Traced& traced) { traced.add({.name = "c"}); };
  const auto parent = counted({}, {.name = "p", .supervision = restarts}, script);
  crash(parent);
  EXPECT_EQ(fate(parent), "restarted");
  EXPECT_THAT(story(), Contains("p on_stop").Times(1));
}

TEST_F(Supervising, ANewObjectThatFailsToStartStopsTheEndpoint) {
  const auto ref = counted({}, {.name = "a", .supervision = restarts}, throwing_in("post_restart"));
  ref.ask(Crash{});
  EXPECT_THAT(expect_error(ref.ask(Count{})), is_error(ErrorCode::stopped, "failed to start: bad hook"));
}

TEST_F(Supervising, TheEleventhFailureInAMinuteStopsAChild) {
  const auto child = counted(counted({}, {.name = "p"}), {.name = "c"});
  for (int time = 0; time < 10; ++time) crash(child);
  EXPECT_EQ(fate(child), "restarted");
  env.advance(59s);
  crash(child);
  EXPECT_THAT(expect_error(child.ask(Count{})), is_error(ErrorCode::stopped, "10 restarts in 60 s (max_restarts)"));
  EXPECT_THAT(story(), Contains("c constructor").Times(10));
}

TEST_F(Supervising, RestartsThatAreOlderThanTheWindowNoLongerCount) {
  const auto ref = counted({}, {.name = "a", .supervision = Supervision{.max_restarts = 2, .window = 10s}});
  for (int time = 0; time < 20; ++time) {
    env.advance(5s);
    crash(ref);
  }
  EXPECT_EQ(fate(ref), "restarted");
  crash(ref);
  EXPECT_EQ(fate(ref), "stopped");
}

TEST_F(Supervising, BackoffDelaysTheNewObjectAndKeepsRefMailAndHooks) {
  const auto ref = counted({}, {.name = "a", .supervision = Supervision{.backoff = {.initial = 1s}}});
  crash(ref);
  ref.send(Note{"meanwhile"});
  env.advance(1s - 1ns);
  EXPECT_THAT(story(),
              ElementsAre("a on_error(boom)", "a pre_restart(boom, traced.Crash)", "a on_stop", "a destructor"));
  EXPECT_EQ(env.setup_endpoint_ref("/user/a"), ref);
  env.advance(1ns);
  EXPECT_THAT(story(), ElementsAre("a constructor", "a post_restart(boom)", "a on_start", "a meanwhile"));
}

TEST_F(Supervising, BackoffDoublesUpToTheLongestAndStartsAfreshAfterAQuietWindow) {
  const auto ref = counted({}, {.name = "a", .supervision = Supervision{.backoff = {.initial = 1s, .longest = 5s}}});
  const auto pause = [&] {
    const TimePoint before = env.now();
    crash(ref);
    ref.ask(Count{}).get();
    return env.now() - before;
  };
  for (const Duration expected : {1s, 2s, 4s, 5s, 5s}) EXPECT_EQ(pause(), expected);
  env.advance(60s);
  EXPECT_EQ(pause(), 1s);
}

TEST_F(Supervising, AStopDuringBackoffBuildsNoObject) {
  const auto ref = counted({}, {.name = "a", .supervision = Supervision{.backoff = {.initial = 1s}}});
  crash(ref);
  story();
  const auto waiting = ref.ask(Count{});
  env.stop(ref);
  env.advance(1h);
  EXPECT_EQ(expect_error(waiting).code(), ErrorCode::stopped);
  EXPECT_THAT(story(), IsEmpty());
}

using SupervisingOnRoutes = TracedRoutes;
ON_EVERY_ROUTE(SupervisingOnRoutes);

TEST_P(SupervisingOnRoutes, AResumedEndpointKeepsItsState) {
  const auto ref = add({.name = "a"});
  EXPECT_EQ(ref.ask(Count{}).get(), 1);
  EXPECT_THAT(expect_error(ref.ask(Crash{})), is_error(ErrorCode::handler_failed, "boom"));
  EXPECT_EQ(ref.ask(Count{}).get(), 2);
}

TEST_P(SupervisingOnRoutes, ARestartKeepsRefAndMailDropsTheFailingMessageAndTellsNoWatcher) {
  const auto child = in_client(add_child(in_server(add({.name = "p"})), {.name = "c"}));
  Probe<Note> watcher(client());
  watcher.watch(child);
  hold(child);
  const auto before = child.ask(Count{});
  const auto crash = child.ask(Crash{});
  const auto after = child.ask(Count{});
  flush();
  journal.release();
  EXPECT_EQ(before.get(), 1);
  EXPECT_EQ(expect_error(crash).code(), ErrorCode::handler_failed);
  EXPECT_EQ(after.get(), 1);
  EXPECT_THAT(journal.take(), Contains("c on_error(boom)").Times(1));
  EXPECT_EQ(in_client(child), child);

  // A Terminated would have come before this.
  watcher.ref().send(Note{"next"});
  EXPECT_EQ(watcher.expect<Note>().text, "next");
}

TEST_P(SupervisingOnRoutes, MailWaitsOutABackoff) {
  const auto ref = add({.name = "a", .supervision = Supervision{.backoff = {.initial = 5ms}}});
  ref.ask(Count{});
  ref.ask(Crash{});
  EXPECT_EQ(ref.ask(Count{}).get(), 1);
}

TEST_P(SupervisingOnRoutes, WatchersAndQueuedAsksLearnThatTheBudgetWasSpent) {
  const auto ref = add({.name = "a", .supervision = Supervision{.max_restarts = 1}});
  Probe<> watcher(client());
  watcher.watch(ref);
  hold(ref);
  ref.ask(Crash{});
  ref.ask(Crash{});
  const auto queued = ref.ask(Count{});
  flush();
  journal.release();
  EXPECT_THAT(expect_error(queued), is_error(ErrorCode::stopped, "max_restarts"));
  const Terminated terminated = watcher.expect_terminated();
  EXPECT_EQ(terminated.reason, ErrorCode::stopped);
  EXPECT_THAT(terminated.text, AllOf(HasSubstr("boom"), HasSubstr("max_restarts")));
}

}  // namespace
}  // namespace askbus::test::supervision_test
