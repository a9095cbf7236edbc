// A member of a service that ends in good order first finishes what it has taken.
#include "actor/actor_cell.hpp"
#include "support/traced.hpp"

namespace askbus::test::draining_test {
namespace {

/// Answered by a timer after `time`, or else by the next Note.
struct Job {
  std::optional<Duration> time;
  using Reply = int;
  ASKBUS_MESSAGE("draining.Job", time);
};

struct Worker : RpcEndpoint {
  using Handles = Messages<Job, Note>;
  explicit Worker(bool joins = true) : joins(joins) {}

  void on_start() {
    if (joins) join("work");
  }

  void receive_and_reply(Job job, Responder<int> responder) {
    job.time ? void(schedule_once(*job.time, [responder] { responder.reply(1); })) : open.push_back(responder);
  }

  void receive(const Note& /*note*/) {
    for (const auto& responder : std::exchange(open, {})) responder.reply(2);
  }

  bool joins;
  std::vector<Responder<int>> open;
};

class Draining : public Stepped {
 protected:
  Draining() { env.run(); }

  /// How long `action` takes on the env's clock.
  Duration time_for(const std::function<void()>& action) {
    const TimePoint start = env.now();
    action();
    return env.now() - start;
  }

  Duration time_to_end(const RpcEndpointRef& ref) {
    Probe<> watcher(env);
    return time_for([&] {
      watcher.watch(ref);
      watcher.expect_terminated(1h);
    });
  }

  Duration time_to_shut_down() {
    env.shutdown();
    return time_for([&] { env.await_termination(); });
  }

  static auto about(Duration time) { return AllOf(testing::Ge(time), testing::Le(time + 50ms)); }

  RpcEndpointRef member = env.setup_endpoint<Worker>("member");
};

TEST_F(Draining, AGracefulStopWaitsForOpenRespondersAndNoLonger) {
  const std::array answers{member.ask(Job{20s}), member.ask(Job{1s})};
  EXPECT_EQ(time_for([&] { env.graceful_stop(member, 25s).get(); }), 20s);
  for (const auto& answer : answers) EXPECT_EQ(answer.get(), 1);
}

TEST_F(Draining, APillWaitsForThem) {
  const auto answer = member.ask(Job{2s});
  member.send(PoisonPill{});
  EXPECT_EQ(time_to_end(member), 2s);
  EXPECT_EQ(answer.get(), 1);
}

TEST_F(Draining, AShutdownWaitsForThem) {
  const auto answer = member.ask(Job{2s});
  env.run();
  EXPECT_EQ(time_to_shut_down(), 2s);
  EXPECT_EQ(answer.get(), 1);
}

TEST_F(Draining, SendsBehindThePillRunAndAsksAreTurnedAway) {
  const auto answer = member.ask(Job{});
  member.send(PoisonPill{});
  const Error late = expect_error(member.ask(Job{0s}));
  EXPECT_EQ(late.code(), ErrorCode::stopped);
  EXPECT_FALSE(late.may_have_run());
  member.send(Note{});
  EXPECT_EQ(answer.get(), 2);
  EXPECT_EQ(time_to_end(member), 0s);
}

TEST_F(Draining, AGracefulStopWaitsOnlyForItsTimeout) {
  const auto answer = member.ask(Job{});
  env.graceful_stop(member, 2s);
  EXPECT_THAT(time_to_end(member), about(2s));
  EXPECT_EQ(expect_error(answer).code(), ErrorCode::handler_failed);
}

TEST_F(Draining, OfSeveralTimeLimitsTheLongestCounts) {
  member.ask(Job{});
  member.send(PoisonPill{});
  env.graceful_stop(member, 9s);
  env.graceful_stop(member, 1s);
  EXPECT_THAT(time_to_end(member), about(9s));
}

TEST_F(Draining, APillWaitsOnlyForAShareOfShutdownTimeout) {
  member.ask(Job{});
  member.send(PoisonPill{});
  EXPECT_THAT(time_to_end(member), about(6s));
}

TEST_F(Draining, AShutdownWaitsOnlyForAShareOfItsTimeout) {
  const auto answer = member.ask(Job{});
  EXPECT_THAT(time_to_shut_down(), about(6s));
  EXPECT_EQ(expect_error(answer).code(), ErrorCode::shutting_down);
}

TEST_F(Draining, ACallerThatHasStoppedWaitingIsNotWaitedFor) {
  member.with_timeout(1s).ask(Job{});
  const auto cancelled = member.ask(Job{});
  member.send(PoisonPill{});
  env.run();
  cancelled.cancel();
  EXPECT_THAT(time_to_end(member), about(1s));
}

TEST_F(Draining, APlainStopCutsItShort) {
  member.ask(Job{});
  member.send(PoisonPill{});
  env.run();
  env.stop(member);
  EXPECT_EQ(time_to_end(member), 0s);
}

TEST_F(Draining, AnEndpointThatWasNeverAMemberDoesNotWait) {
  const auto stopped = env.setup_endpoint<Worker>("stopped", false);
  const auto answer = stopped.ask(Job{1s});
  EXPECT_EQ(time_for([&] { env.graceful_stop(stopped, 5s).get(); }), 0s);
  EXPECT_EQ(expect_error(answer).code(), ErrorCode::handler_failed);
  env.setup_endpoint<Worker>("left", false).ask(Job{1s});
  EXPECT_EQ(time_to_shut_down(), 0s);
}

class DrainingBelow : public Draining {
 protected:
  DrainingBelow() {
    in_turn_of(add_child(top, {.name = "middle"}), [&](Traced& middle) { member = middle.spawn<Worker>("member"); });
    story();
  }

  RpcEndpointRef top = add({.name = "top"});
};

TEST_F(DrainingBelow, AnAncestorsGracefulStopLetsTheMemberFinishFirst) {
  const std::array answers{member.ask(Job{8s}), member.ask(Job{1s})};
  const auto ended = env.graceful_stop(top, 20s);
  env.advance(7s);
  EXPECT_THAT(story(), IsEmpty());
  EXPECT_EQ(time_for([&] { ended.get(); }), 1s);
  for (const auto& answer : answers) EXPECT_EQ(answer.get(), 1);
}

TEST_F(DrainingBelow, TheAncestorsTimeLimitHolds) {
  member.ask(Job{});
  env.graceful_stop(top, 2s);
  EXPECT_THAT(time_to_end(top), about(2s));
}

TEST_F(Draining, MailIsTakenAheadOfThePillOrNotAtAll) {
  auto& cell = dynamic_cast<detail::ActorCell&>(*member.recipient());
  const auto offer = [&] {
    Note note;
    return cell.deliver_unless_ending(detail::payload_of(note, detail::message_type<Note>),
                                      {nullptr, nullptr, nullptr});
  };
  const auto answer = member.ask(Job{});
  EXPECT_TRUE(offer());
  member.send(PoisonPill{});
  EXPECT_TRUE(cell.inbox.ending());
  EXPECT_FALSE(offer());
  EXPECT_EQ(answer.get(), 2);
  EXPECT_EQ(time_to_end(member), 0s);
  EXPECT_FALSE(offer());
  EXPECT_EQ(env.stats().dead_letters, 0U);
}

using DrainingOnRoutes = TracedRoutes;
ON_EVERY_ROUTE(DrainingOnRoutes);

TEST_P(DrainingOnRoutes, AGracefulStopWaitsForAnOpenResponder) {
  const auto member = serve<Worker>({.name = "member", .allow_remote_stop = true});
  const auto answer = member.ask(Job{});
  const auto ended = client().graceful_stop(member, 2min);
  EXPECT_EQ(expect_error(member.ask(Job{})).code(), ErrorCode::stopped);
  member.send(Note{});
  EXPECT_EQ(answer.get(), 2);
  ended.get();
}

}  // namespace
}  // namespace askbus::test::draining_test
