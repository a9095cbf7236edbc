#include "remote/session/session.hpp"

#include <gmock/gmock.h>

#include "remote/session/deadline_queue.hpp"

namespace askbus::detail::session_test {
namespace {

using namespace std::chrono_literals;
using Header = wire::SessionHeader;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr LinkId first_route{1};
constexpr LinkId second_route{2};

struct Transmitted {
  LinkId route;
  Header header;
  std::string payload;
};

/// A session with the frames that it has sent and that nobody has yet carried or lost. Payloads are plain words.
struct Side final : Session::Wire {
  Side(const TimePoint& now, std::uint64_t token) : now(now), session(*this, options, in_flight, token, now) {}

  [[nodiscard]] std::vector<LinkId> routes() const override { return links; }
  [[nodiscard]] bool vouches(LinkId /*route*/) const override { return links_vouch; }
  void transmit(LinkId route, Header header, std::string_view payload, const wire::SharedSpan& /*shared*/) override {
    sent.push_back({route, header, std::string(payload)});
  }

  void send(std::string_view payload, bool more_follows = false) {
    Batch batch{.count = 1};
    batch.bytes.write(payload);
    session.send(std::move(batch), now, more_follows);
  }

  Session::Heard receive(const Transmitted& frame) {
    const Session::Heard heard = session.receive(frame.route, frame.header, frame.payload.size(), now);
    if (heard == Session::Heard::envelopes) accepted.push_back(frame.payload);
    return heard;
  }

  std::vector<Transmitted> take() { return std::exchange(sent, {}); }
  [[nodiscard]] std::string ending() const { return session.ending() != nullptr ? session.ending()->what() : ""; }

  const TimePoint& now;
  EnvOptions options;
  std::vector<LinkId> links{first_route, second_route};
  bool links_vouch = false;
  std::vector<Transmitted> sent;
  std::vector<std::string> accepted;
  InFlight in_flight;
  Session session;
};

class NewSession : public testing::Test {
 protected:
  void carry(Side& from, Side& to) {
    for (const Transmitted& frame : from.take()) {
      if (!loses(frame)) to.receive(frame);
    }
  }

  /// Carries frames until neither side has more to say.
  void exchange() {
    while (!ada.sent.empty() || !bob.sent.empty()) {
      carry(ada, bob);
      carry(bob, ada);
    }
  }

  void pass(Duration time) {
    exchange();
    for (const TimePoint end = now + time; now < end;) {
      now += Session::ack_delay;
      ada.session.tick(now);
      bob.session.tick(now);
      exchange();
    }
  }

  void lose_all() {
    loses = [](const Transmitted&) { return true; };
  }
  void lose_none() {
    loses = [](const Transmitted&) { return false; };
  }

  TimePoint now{1h};
  Side ada{now, 10};
  Side bob{now, 20};
  std::function<bool(const Transmitted&)> loses = [](const Transmitted&) { return false; };
};

class OpenSession : public NewSession {
 protected:
  OpenSession() {
    ada.session.open(now);
    opening = ada.sent.at(0);
    exchange();
  }

  Transmitted opening = {};
};

/// Both sides' links vouch, and they have had the time to tell each other.
class QuietSession : public NewSession {
 protected:
  QuietSession() {
    ada.links_vouch = bob.links_vouch = true;
    ada.session.open(now);
    pass(3s);
    loses = [this](const Transmitted&) {
      ++frames;
      return false;
    };
  }

  int frames = 0;
};

TEST_F(QuietSession, SendsNothingAndDoesNotEnd) {
  pass(5min);
  EXPECT_EQ(frames, 0);
  EXPECT_TRUE(ada.session.rests() && bob.session.rests());
  EXPECT_GT(ada.session.tick(now), now + 1min);
}

TEST_F(QuietSession, FindsOutInTheEndThatItsPeerHasForgottenIt) {
  bob.session.abort({ErrorCode::denied, "ended"});
  bob.take();
  now += 10min;
  ada.session.tick(now);
  EXPECT_EQ(ada.sent.size(), 1) << "a reset would answer it";
}

TEST_F(QuietSession, EndsATimeoutAfterItsWitnessLastHeardThePeer) {
  pass(1min);
  lose_all();
  ada.session.link_silent(first_route, now - 2s);
  pass(7900ms);
  EXPECT_TRUE(ada.session.searching());
  pass(200ms);
  EXPECT_THAT(ada.ending(), HasSubstr("peer_timeout"));
}

TEST_F(QuietSession, RestsAgainOnceASilentPeerHasAnswered) {
  ada.session.link_silent(first_route, now - 2s);
  pass(3s);
  EXPECT_GT(std::exchange(frames, 0), 0);
  pass(1min);
  EXPECT_EQ(frames, 0);
  EXPECT_TRUE(ada.session.in_contact());
}

TEST_F(QuietSession, OutlastsAnyQueue) {
  lose_all();
  ada.send("slow");
  pass(2min);
  lose_none();
  pass(2s);
  EXPECT_THAT(bob.accepted, ElementsAre("slow"));
  EXPECT_EQ(ada.in_flight.count.get(), 0);
}

TEST_F(QuietSession, AsksAgainForAnAcknowledgementThatWasLost) {
  ada.send("message");
  loses = [](const Transmitted& frame) { return frame.payload.empty(); };
  pass(100ms);
  lose_none();
  pass(1s);
  EXPECT_EQ(ada.in_flight.count.get(), 0);
}

TEST_F(QuietSession, HasHeartbeatsForASideThatWantsThem) {
  ada.session.want_heartbeats(true, now);
  for (int beat = 0; beat < 5; ++beat) {
    pass(1s);
    EXPECT_LE(now - ada.session.liveness().heard(), 1s);
  }
}

TEST_F(NewSession, CountsOnNoWitnessThatWouldMissThePeerTooLate) {
  ada.links_vouch = bob.links_vouch = true;
  bob.options.heartbeat = 30s;
  bob.options.peer_timeout = 2min;
  ada.session.open(now);
  pass(1min);
  EXPECT_EQ(ada.ending(), "");
  lose_all();
  pass(10s);
  EXPECT_THAT(ada.ending(), HasSubstr("peer_timeout"));
}

TEST_F(NewSession, HasHeartbeatsIfOnlyOneSideHasAWitness) {
  ada.links_vouch = true;
  ada.session.open(now);
  pass(1min);
  EXPECT_TRUE(bob.session.in_contact());
  EXPECT_LE(now - bob.session.liveness().heard(), 1s);
}

TEST_F(NewSession, OpensOnEachSideWhenItsOwnTokenComesBack) {
  ada.session.open(now);
  ASSERT_EQ(ada.sent.size(), 1) << "the best route is tried first, and alone";
  carry(ada, bob);
  EXPECT_FALSE(bob.session.has_opened());
  carry(bob, ada);
  EXPECT_TRUE(ada.session.has_room());
  carry(ada, bob);
  EXPECT_TRUE(bob.session.has_room());
  EXPECT_THAT(bob.sent, IsEmpty());
}

TEST_F(NewSession, OpenedFromBothSidesAtOnceIsOneSession) {
  ada.session.open(now);
  bob.session.open(now);
  const auto from_bob = bob.take();
  carry(ada, bob);
  ada.receive(from_bob.at(0));
  exchange();
  ada.send("to bob");
  bob.send("to ada");
  exchange();
  EXPECT_THAT(bob.accepted, ElementsAre("to bob"));
  EXPECT_THAT(ada.accepted, ElementsAre("to ada"));
}

TEST_F(NewSession, OpensWhicheverFrameOfTheHandshakeIsLost) {
  for (int lost = 0; lost < 3; ++lost) {
    Side opener(now, 1);
    Side other(now, 2);
    loses = [&, count = 0](const Transmitted&) mutable { return count++ == lost; };
    opener.session.open(now);
    for (int round = 0; round < 20; ++round, now += 100ms) {
      opener.session.tick(now);
      other.session.tick(now);
      carry(opener, other);
      carry(other, opener);
    }
    EXPECT_TRUE(opener.session.has_room() && other.session.has_room()) << "frame " << lost;
  }
}

TEST_F(NewSession, TakesARepeatedOpeningAsASignOfLife) {
  ada.session.open(now);
  const Transmitted opening = ada.take().at(0);
  bob.receive(opening);
  bob.session.peer_closed(second_route, now);
  bob.receive(opening);
  bob.session.tick(now + bob.options.reconnect_grace);
  EXPECT_EQ(bob.ending(), "");
}

TEST_F(NewSession, ThatNobodyAnswersEndsAtTheConnectTimeout) {
  lose_all();
  ada.session.open(now);
  pass(ada.options.connect_timeout - 10ms);
  EXPECT_EQ(ada.ending(), "");
  pass(10ms);
  EXPECT_THAT(ada.ending(), HasSubstr("connect_timeout"));
}

TEST_F(OpenSession, AcceptsEachFrameOnceAndInOrderHoweverTheyCome) {
  for (const auto* word : {"one", "two", "three"}) ada.send(word);
  const auto frames = ada.take();
  for (const int index : {2, 0, 0, 2, 1, 0, 2, 1}) bob.receive(frames.at(index));
  EXPECT_THAT(bob.accepted, ElementsAre("one", "two", "three"));
}

TEST_F(OpenSession, ReportsAGapOnceAndHasItFilledAtOnce) {
  for (const auto* word : {"one", "two", "three"}) ada.send(word);
  ada.sent.erase(ada.sent.begin());
  carry(ada, bob);
  ASSERT_EQ(bob.sent.size(), 1);
  EXPECT_TRUE(bob.sent[0].header.has(Header::gap));
  exchange();
  EXPECT_THAT(bob.accepted, ElementsAre("one", "two", "three"));
}

TEST_F(OpenSession, FindsALostLastFrameByTheNextHeartbeat) {
  ada.send("last");
  ada.take();
  pass(ada.options.heartbeat);
  EXPECT_THAT(bob.accepted, ElementsAre("last"));
}

TEST_F(OpenSession, FillsGapsInBothDirectionsAtOnce) {
  ada.send("a1");
  bob.send("b1");
  exchange();
  ada.send("a2");
  bob.send("b2");
  ada.take();
  bob.take();
  pass(ada.options.heartbeat + 2 * Session::ack_delay);
  EXPECT_THAT(bob.accepted, ElementsAre("a1", "a2"));
  EXPECT_THAT(ada.accepted, ElementsAre("b1", "b2"));
  EXPECT_EQ(ada.in_flight.count.get() + bob.in_flight.count.get(), 0);
}

TEST_F(OpenSession, DoesNotResendAFrameThatIsOnlySlow) {
  ada.send("slow");
  ada.take();
  bob.session.urge(now += 1500ms);
  carry(bob, ada);
  ada.session.tick(now);
  ASSERT_EQ(ada.sent.size(), 1);
  EXPECT_EQ(ada.sent[0].payload, "");
}

TEST_F(OpenSession, AcknowledgesAfterAShortDelayOrAtOnceWhenUrged) {
  ada.send("one");
  exchange();
  bob.session.acknowledge(now);
  EXPECT_THAT(bob.sent, IsEmpty());
  pass(Session::ack_delay);
  EXPECT_EQ(ada.session.acknowledged(), 1);

  ada.send("two");
  ada.session.urge(now);
  exchange();
  bob.session.acknowledge(now);
  exchange();
  EXPECT_EQ(ada.session.acknowledged(), 2);
}

TEST_F(OpenSession, HasNoRoomWhileAWindowIsUnacknowledged) {
  ada.send(std::string(Session::tuning.initial - 1, 'x'));
  EXPECT_TRUE(ada.session.has_room());
  ada.send("x");
  EXPECT_FALSE(ada.session.has_room());
  exchange();
  bob.session.acknowledge(now);  // It has been urged, since the window is small.
  exchange();
  EXPECT_TRUE(ada.session.has_room());
}

TEST_F(OpenSession, KeepsAFrameUntilItHasHeardWhatThePeerSaidOfIt) {
  ada.send("message");
  exchange();
  bob.send("refused");
  bob.take();
  bob.session.urge(now);
  carry(bob, ada);
  EXPECT_EQ(ada.in_flight.count.get(), 1);
  exchange();
  EXPECT_THAT(ada.accepted, ElementsAre("refused"));
  EXPECT_EQ(ada.in_flight.count.get(), 0);
}

TEST_F(OpenSession, AcknowledgesAFrameOnlyWithTheLastOfWhatItGaveRiseTo) {
  ada.send("many messages");
  exchange();
  bob.send("some refusals", true);
  exchange();
  EXPECT_EQ(ada.session.acknowledged(), 0);
  bob.send("the rest");
  exchange();
  EXPECT_EQ(ada.session.acknowledged(), 1);
}

TEST_F(OpenSession, MovesAndResendsAtOnceWhenItsRouteIsLost) {
  ada.send("one");
  ada.take();
  ada.links = {second_route};
  ada.session.route_lost(first_route, now);
  exchange();
  EXPECT_EQ(ada.session.route(), second_route);
  EXPECT_THAT(bob.accepted, ElementsAre("one"));
}

TEST_F(OpenSession, TriesEveryRouteAfterTwoMissedHeartbeats) {
  loses = [](const Transmitted& frame) { return frame.route == first_route; };
  ada.send("one");
  pass(2 * ada.options.heartbeat - 10ms);
  EXPECT_THAT(bob.accepted, IsEmpty());
  pass(10ms);
  EXPECT_THAT(bob.accepted, ElementsAre("one"));
}

TEST_F(OpenSession, LeavesARouteThatWorksOnlyOneWay) {
  loses = [](const Transmitted& frame) { return frame.route == first_route && frame.header.token == 10; };
  ada.send("one");
  pass(3 * ada.options.heartbeat);
  EXPECT_EQ(ada.session.route(), second_route);
  EXPECT_THAT(bob.accepted, ElementsAre("one"));
}

TEST_F(OpenSession, LivesOnHeartbeatsAndEndsAfterThePeerTimeoutWithoutThem) {
  pass(3 * ada.options.peer_timeout);
  ada.send("lost");
  lose_all();
  pass(ada.options.peer_timeout - 10ms);
  EXPECT_EQ(ada.ending(), "");
  pass(10ms);
  ASSERT_THAT(ada.ending(), HasSubstr("peer_timeout"));
  EXPECT_TRUE(ada.session.ending()->may_have_run());
  EXPECT_EQ(ada.session.take_unacknowledged().at(0).bytes.view(), "lost");
}

TEST_F(OpenSession, EndsWhenAPeerWhoseConnectionClosedIsNotHeardWithinTheGrace) {
  lose_all();
  ada.session.peer_closed(first_route, now);
  pass(ada.options.reconnect_grace - 10ms);
  EXPECT_EQ(ada.ending(), "");
  pass(10ms);
  EXPECT_THAT(ada.ending(), HasSubstr("reconnect_grace"));
}

TEST_F(OpenSession, OutlivesAClosedConnectionIfThePeerIsHeardOnAnyRoute) {
  loses = [](const Transmitted& frame) { return frame.route == first_route; };
  ada.session.peer_closed(first_route, now);
  EXPECT_FALSE(ada.session.in_contact());
  pass(2 * ada.options.reconnect_grace);
  EXPECT_TRUE(ada.session.in_contact());
}

TEST_F(OpenSession, TriesEveryRouteBeforeAGraceRunsOut) {
  constexpr LinkId closed_route{3};
  loses = [](const Transmitted& frame) { return frame.route == first_route; };
  ada.session.peer_closed(closed_route, now);
  pass(2 * ada.options.reconnect_grace);
  EXPECT_TRUE(ada.session.in_contact());
}

TEST_F(OpenSession, StartsNoGraceForTheLossOfItsOwnLink) {
  lose_all();
  ada.session.route_lost(first_route, now);
  pass(ada.options.peer_timeout - 1s);
  lose_none();
  pass(2s);
  EXPECT_TRUE(ada.session.in_contact());
}

TEST_F(OpenSession, RunsNothingThatWaitedWhileItsProcessWasFrozenPastTheTimeout) {
  ada.send("stale");
  now += bob.options.peer_timeout;
  carry(ada, bob);
  EXPECT_THAT(bob.accepted, IsEmpty());
  EXPECT_THAT(bob.ending(), HasSubstr("peer_timeout"));
}

TEST_F(OpenSession, ThatThePeerHasForgottenIsResetAndRunsNothingAgain) {
  ada.send("first");
  const Transmitted first = ada.sent.at(0);
  exchange();
  Side later(now, 21);
  later.receive(opening);
  later.take();
  later.receive(first);
  EXPECT_THAT(later.accepted, IsEmpty());
  carry(later, ada);
  EXPECT_THAT(ada.ending(), HasSubstr("has ended the session"));
}

TEST_F(OpenSession, GivesWayToANewerSessionOfThePeerButNotToAnOlder) {
  for (const std::uint64_t token : {9, 10}) {
    opening.header.token = token;
    EXPECT_EQ(bob.receive(opening), Session::Heard::nothing_new);
  }
  EXPECT_TRUE(bob.session.is_open());
  opening.header.token = 11;
  EXPECT_EQ(bob.receive(opening), Session::Heard::new_session);
  EXPECT_FALSE(bob.session.is_open());
}

TEST_F(OpenSession, IgnoresAResetOfAnotherSession) {
  bob.receive({first_route, Session::reset_for({.token = 19, .peer_token = 10}), {}});
  bob.receive({first_route, Session::reset_for({.token = 20, .peer_token = 9}), {}});
  EXPECT_TRUE(bob.session.is_open());
  EXPECT_THAT(bob.sent, IsEmpty());
}

TEST_F(OpenSession, EndsIfThePeerAcknowledgesWhatWasNeverSent) {
  bob.receive({first_route, {.token = 10, .peer_token = 20, .ack = 1}, {}});
  EXPECT_THAT(bob.ending(), HasSubstr("never sent"));
}

TEST_F(OpenSession, AGoodbyeSaysExactlyWhatWasNotAccepted) {
  ada.send("in time");
  exchange();
  bob.session.leave(now);
  ada.send("too late");
  exchange();
  EXPECT_THAT(bob.accepted, ElementsAre("in time"));
  ASSERT_TRUE(ada.session.ending() != nullptr && bob.session.ending() != nullptr);
  EXPECT_EQ(ada.session.ending()->code(), ErrorCode::shutting_down);
  EXPECT_FALSE(ada.session.ending()->may_have_run());
  const std::vector<Batch> left = ada.session.take_unacknowledged();
  ASSERT_EQ(left.size(), 1);
  EXPECT_EQ(left[0].bytes.view(), "too late");
}

TEST_F(OpenSession, AGoodbyeBehindAGapLeavesOpenWhatRan) {
  ada.send("accepted");
  exchange();
  bob.send("lost");
  bob.take();
  bob.session.abort({ErrorCode::shutting_down, "out of time"});
  exchange();
  ASSERT_NE(ada.session.ending(), nullptr);
  EXPECT_TRUE(ada.session.ending()->may_have_run());
  EXPECT_EQ(ada.in_flight.count.get(), 1);
}

TEST_F(OpenSession, RepeatsALostGoodbye) {
  bob.session.leave(now);
  bob.take();
  pass(250ms);
  EXPECT_THAT(ada.ending(), HasSubstr("has shut down"));
}

TEST(TheAgendaOfSessions, GivesEachOnceAtTheEarliestOfItsTimes) {
  const TimePoint start;
  int idle = 0;
  int busy = 0;
  int ended = 0;
  DeadlineQueue<int> agenda;
  agenda.add(idle, start + 1s);
  agenda.add(ended, start + 5ms);
  for (const Duration delay : {900ms, 10ms, 20ms}) agenda.add(busy, start + delay);
  agenda.remove(ended);
  EXPECT_EQ(agenda.next(), start + 10ms);
  EXPECT_THAT(agenda.take_due(start + 9ms), IsEmpty());
  EXPECT_THAT(agenda.take_due(start + 10ms), ElementsAre(&busy));
  EXPECT_THAT(agenda.take_due(start + 1h), ElementsAre(&idle));
  EXPECT_EQ(agenda.next(), never);
}

}  // namespace
}  // namespace askbus::detail::session_test
