#include "support/traced.hpp"

namespace askbus::test::testkit_test {
namespace {

auto is_unexpected(const std::string& text) { return testing::ThrowsMessage<testkit::Unexpected>(HasSubstr(text)); }

using TestEnvs = Stepped;

TEST_F(TestEnvs, AStepGivesOneEndpointOneTurn) {
  EXPECT_FALSE(env.step());
  add({.name = "a"});
  add({.name = "b"});
  EXPECT_TRUE(env.step());
  EXPECT_THAT(journal.take(), ElementsAre("a constructor", "a on_start"));
  EXPECT_TRUE(env.step());
  EXPECT_THAT(journal.take(), ElementsAre("b constructor", "b on_start"));
  EXPECT_FALSE(env.step());
}

TEST_F(TestEnvs, RunLeavesTheClockAloneAndAdvanceRunsEachTimerAtItsTime) {
  const TimePoint start = env.now();
  std::vector<Duration> times;
  in_turn_of(add({.name = "a"}), [&](Traced& traced) {
    traced.schedule_once(1s, [&] {
      times.push_back(traced.now() - start);
      traced.schedule_once(2s, [&] { times.push_back(traced.now() - start); });
    });
  });
  env.run();
  EXPECT_EQ(env.now(), start);
  env.advance(1h);
  EXPECT_THAT(times, ElementsAre(1s, 3s));
  EXPECT_EQ(env.now() - start, 1h);
}

TEST_F(TestEnvs, AWaitMovesTheClockOnlyAsFarAsItMust) {
  const auto ref = add({.name = "a"});
  const TimePoint start = env.now();
  const auto nap = ref.ask(Nap{5s});
  EXPECT_FALSE(nap.wait_for(2s));
  EXPECT_EQ(env.now() - start, 2s);
  nap.get();
  EXPECT_EQ(env.now() - start, 5s);
  EXPECT_EQ(expect_error(ref.ask(Nap{1h})).code(), ErrorCode::timeout);
  EXPECT_EQ(env.now() - start, 35s);
}

TEST_F(TestEnvs, AWaitThatCouldNeverEndThrows) {
  const Probe<Count> silent(env);
  const auto ask = silent.ref().with_timeout(forever).ask(Count{});
  EXPECT_THAT([&] { ask.get(); }, throws_error(ErrorCode::invalid_argument, "would never end"));
  EXPECT_THAT([&] { env.await_termination(); }, throws_error(ErrorCode::invalid_argument, "would never end"));
}

TEST_F(TestEnvs, AHandlerMayBlockOnlyWithItsOwnThreadAsInARealEnv) {
  const Action wait = [other = add({.name = "other"})](Traced&) { other.ask(Count{}).get(); };
  in_turn_of(add({.name = "own", .own_thread = true}), wait);
  EXPECT_THAT([&] { in_turn_of(add({.name = "pooled"}), wait); }, throws_error(ErrorCode::handler_failed, "co_await"));
}

TEST_F(TestEnvs, HaveNoNetwork) {
  EXPECT_THAT([] { testkit::TestEnv({.listen = "127.0.0.1:0"}); }, throws_error(ErrorCode::invalid_argument, "listen"));
  EXPECT_THAT([&] { env.setup_endpoint_ref("askbus://other/user/a"); },
              throws_error(ErrorCode::unreachable, "no network"));
}

TEST_F(TestEnvs, EndTheirEndpointsWhenTheyAreDestroyed) {
  testkit::TestEnv().setup_endpoint<Traced>("a", std::ref(journal)).send(Note{"mail"});
  EXPECT_THAT(journal.take(), ElementsAre("a constructor", "a on_start", "a mail", "a on_stop", "a destructor"));
}

class Probes : public Stepped {
 protected:
  Probe<Note, Count, std::string> probe{env, "probe"};
};

TEST_F(Probes, GiveWhatArrivedInOrderWithItsSender) {
  Probe<> other(env);
  other.send(probe.ref(), Note{"first"});
  probe.ref().send("second");
  EXPECT_EQ(probe.expect<Note>().text, "first");
  EXPECT_EQ(probe.last_sender(), other.ref());
  EXPECT_EQ(probe.expect<std::string>(), "second");
  EXPECT_FALSE(probe.last_sender());
}

TEST_F(Probes, LetTheTestAnswerAnAskOrFailIt) {
  const auto answered = probe.ref().ask(Count{});
  const auto refused = probe.ref().ask(Count{});
  probe.expect_ask<Count>().responder.reply(7);
  probe.expect_ask<Count>().responder.fail(Refusal("no", "not today"));
  EXPECT_EQ(answered.get(), 7);
  EXPECT_EQ(expect_error(refused).refusal_text(), "not today");
}

TEST_F(Probes, SayWhatCameInPlaceOfWhatWasExpected) {
  probe.ref().send("text");
  EXPECT_THAT([&] { probe.expect<Note>(); }, is_unexpected("/user/probe expected traced.Note, and got string"));
  probe.ref().ask(Count{});
  EXPECT_THAT([&] { probe.expect<Count>(); }, is_unexpected("expected traced.Count, and got an ask of traced.Count"));
  probe.ref().send(Note{});
  EXPECT_THAT([&] { probe.expect_terminated(); }, is_unexpected("expected Terminated, and got traced.Note"));
}

TEST_F(Probes, WaitOnTheFakeClockAndNoLongerThanTheyWereTold) {
  const TimePoint start = env.now();
  in_turn_of(add({.name = "a"}), [&](Traced& traced) {
    traced.schedule_repeating(1h, [target = probe.ref()] { target.send(Note{"hourly"}); });
  });
  EXPECT_THAT([&] { probe.expect<Note>(); }, is_unexpected("got nothing within 10 s"));
  EXPECT_EQ(probe.expect<Note>(2h).text, "hourly");
  EXPECT_EQ(env.now() - start, 1h);
  probe.expect_nothing(59min);
  EXPECT_THAT([&] { probe.expect_nothing(1min); }, is_unexpected("expected nothing, and got traced.Note"));
}

TEST_F(Probes, RunWhatIsReadyWithoutMovingTheClockWhenGivenNoTime) {
  const TimePoint start = env.now();
  probe.expect_nothing(0s);
  probe.ref().send(Note{"ready"});
  EXPECT_EQ(probe.expect<Note>(0s).text, "ready");
  EXPECT_EQ(env.now(), start);
}

TEST_F(Probes, ThatTakeRawMessagesGetEveryOtherType) {
  Probe<RawMessage> any(env);
  any.ref().send(Note{"raw"});
  EXPECT_EQ(any.expect<RawMessage>().as<Note>().text, "raw");
}

TEST_F(Probes, StopWhenTheyAreDestroyed) {
  RpcEndpointRef ref;
  {
    Probe<> passing(env);
    passing.watch_dead_letters();
    probe.watch(ref = passing.ref());
  }
  EXPECT_EQ(probe.expect_terminated().ref, ref);
  EXPECT_EQ(expect_error(ref.ask(Count{})).code(), ErrorCode::stopped);
  env.run();
}

TEST_F(Probes, ExpectErrorObjectsToAReply) {
  EXPECT_THAT([&] { expect_error(add({.name = "a"}).ask(Count{})); }, is_unexpected("got a reply"));
}

TEST(ProbesInARealEnv, GiveUpOnTheRealClock) {
  RpcEnv env;
  Probe<Note> probe(env);
  EXPECT_THAT([&] { probe.expect<Note>(1ms); }, is_unexpected("got nothing within 1 ms"));
  probe.ref().send(Note{"now"});
  EXPECT_EQ(probe.expect<Note>(forever).text, "now");
}

}  // namespace
}  // namespace askbus::test::testkit_test
