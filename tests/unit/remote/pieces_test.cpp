// What passes what in a session, and how a receiver makes room for pieces.
#include <gmock/gmock.h>

#include "ask/recipient.hpp"
#include "remote/inbound/piece_joiner.hpp"
#include "remote/session/interleaver.hpp"

namespace askbus::detail::pieces_test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

/// A sender and a receiver. Envelopes are known by their type.
struct Way {
  explicit Way(PieceJoiner::Budget& budget)
      : joiner(
            budget, [this](const wire::Envelope& word) { interleaver.hold(word.id, word.kind == wire::Kind::hold); },
            [] {}) {}

  void post(wire::Envelope envelope, std::size_t size = 1) {
    const std::string body(size, 'x');
    envelope.body = body;
    Batch batch;
    batch.add(envelope);
    interleaver.add(std::move(batch), ++frames);
  }

  /// Returns what has become whole.
  std::vector<std::string> carry(int most_frames = 10'000) {
    std::vector<std::string> types;
    joiner.review();
    for (std::optional<Batch> frame; most_frames-- > 0 && (frame = interleaver.take(8 * kib, true));) {
      for (wire::EnvelopeReader each(frame->bytes.view()); each.next();) {
        if (each->kind != wire::Kind::piece) {
          types.emplace_back(each->type);
        } else if (const auto whole = joiner.take(*each)) {
          for (wire::EnvelopeReader inner(whole->view()); inner.next();) types.emplace_back(inner->type);
        }
      }
    }
    return types;
  }

  InFlight in_flight;
  Interleaver interleaver{in_flight};
  PieceJoiner joiner;
  std::uint64_t frames = 0;
};

/// An ask of 1 MiB from /user/from to /user/to is on its way.
class BehindALargeMessage : public testing::Test {
 protected:
  BehindALargeMessage() { way.post({.kind = wire::Kind::ask, .route = large, .id = 50, .type = "large"}, mib); }

  bool passes(const wire::Envelope& envelope) {
    way.post(envelope);
    const std::vector<std::string> order = way.carry();
    EXPECT_EQ(order.size(), 2);
    return order.back() == "large";
  }

  static wire::Envelope answer_to(const wire::Route& asked) {
    return {.kind = wire::Kind::reply, .flow = flow_of_answer(asked)};
  }

  static constexpr wire::Route large{"/user/to", 1, "/user/from", 2};
  PieceJoiner::Budget budget{.most_reserved = mib, .largest_message = mib};
  Way way{budget};
};

TEST_F(BehindALargeMessage, MailForAnotherEndpointPasses) {
  EXPECT_TRUE(passes({.route = {"/user/other", 3, "/user/from", 2}}));
}
TEST_F(BehindALargeMessage, MailForItsPathWaits) { EXPECT_FALSE(passes({.route = {"/user/to/"}})); }
TEST_F(BehindALargeMessage, APatternWaits) { EXPECT_FALSE(passes({.route = {"/user/*"}})); }
TEST_F(BehindALargeMessage, AnAnswerToAThreadPasses) { EXPECT_TRUE(passes(answer_to({"/user/from"}))); }
TEST_F(BehindALargeMessage, AnAnswerToItsTargetWaits) {
  EXPECT_FALSE(passes(answer_to({"/user/from", 2, "/user/to", 1})));
}
TEST_F(BehindALargeMessage, TheNewsThatAnEndpointHasEndedWaits) { EXPECT_FALSE(passes({.kind = wire::Kind::reply})); }
TEST_F(BehindALargeMessage, ADrainWaits) {
  EXPECT_FALSE(passes({.kind = wire::Kind::ask, .route = {session_path}, .type = drain_type}));
}
TEST_F(BehindALargeMessage, APoisonPillForAParentWaits) {
  EXPECT_FALSE(passes({.route = {"/user"}, .type = poison_pill_type}));
}
TEST_F(BehindALargeMessage, ItsCancellationWaits) { EXPECT_FALSE(passes({.kind = wire::Kind::cancel, .id = 50})); }
TEST_F(BehindALargeMessage, AnotherCancellationPasses) { EXPECT_TRUE(passes({.kind = wire::Kind::cancel, .id = 49})); }
TEST_F(BehindALargeMessage, ItsSendersPublicationWaits) {
  EXPECT_FALSE(passes({.route = {"/topics/t", 0, "/user/from", 2}}));
}
TEST_F(BehindALargeMessage, AnotherSendersPublicationPasses) { EXPECT_TRUE(passes({.route = {"/topics/t"}})); }

TEST_F(BehindALargeMessage, AnotherSessionsLargeMessageIsHeldUntilThereIsRoomAndItsSmallOnesAreNot) {
  way.carry(1);
  Way other(budget);
  other.post({.route = {"/user/a"}, .type = "held"}, mib);
  other.post({.route = {"/user/b"}, .type = "middling"}, 100 * kib);
  EXPECT_THAT(other.carry(), ElementsAre("middling"));
  EXPECT_EQ(budget.unreserved, 8 * kib);
  EXPECT_THAT(way.carry(), ElementsAre("large"));
  EXPECT_THAT(other.carry(), ElementsAre("held"));
  EXPECT_EQ(budget.reserved + budget.unreserved, 0);
}

TEST_F(BehindALargeMessage, TheRoomOfASessionThatEndsGoesToTheNext) {
  way.carry();
  std::optional<Way> doomed(std::in_place, budget);
  doomed->post({}, mib);
  doomed->carry(1);
  way.post({.type = "next"}, mib);
  EXPECT_THAT(way.carry(), IsEmpty());
  doomed.reset();
  EXPECT_THAT(way.carry(), ElementsAre("next"));
}

}  // namespace
}  // namespace askbus::detail::pieces_test
