// What passes what in a session, and how a receiver makes room for pieces.
#include <gmock/gmock.h>

#include "ask/recipient.hpp"
#include "remote/inbound/piece_joiner.hpp"
#include "remote/session/interleaver.hpp"

namespace askbus::detail::pieces_test {
namespace {

using testing::ElementsAre;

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
  PieceJoiner::Budget budget{.usual = 16 * mib, .largest_message = mib};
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

/// Sessions that take turns, as under a fair queue.
class ManyMessagesInPieces : public testing::Test {
 protected:
  Way& start(std::size_t size) {
    ways.emplace_back(budget).post({.type = "whole"}, size);
    return ways.back();
  }

  /// Returns how many have become whole.
  std::size_t go_round() {
    std::size_t whole = 0;
    for (Way& way : ways) {
      whole += way.carry(1).size();
      peak = std::max(peak, budget.bytes);
    }
    return whole;
  }

  PieceJoiner::Budget budget{.usual = 4 * mib, .largest_message = mib};
  std::list<Way> ways;
  std::size_t peak = 0;
};

TEST_F(ManyMessagesInPieces, AllArriveThoughTogetherTheyAreFarOverTheBudget) {
  for (int count = 0; count < 200; ++count) start(count % 10 == 0 ? mib : 200 * kib);
  std::size_t whole = 0;
  for (int round = 0; round < 10'000 && whole < ways.size(); ++round) whole += go_round();
  EXPECT_EQ(whole, ways.size());
  EXPECT_LT(peak, 2 * budget.usual);
  EXPECT_EQ(budget.bytes + budget.granted, 0);
}

TEST_F(ManyMessagesInPieces, ThatHaveOnlyBegunHoldUpNobody) {
  for (int count = 0; count < 20; ++count) start(mib);
  go_round();
  EXPECT_THAT(start(mib).carry(), ElementsAre("whole"));
}

TEST_F(ManyMessagesInPieces, ThatAreSlowLeaveRoomForSmallerOnesAndGiveItAllBackWhenTheyEnd) {
  for (int count = 0; count < 20; ++count) start(mib);
  while (budget.held.empty()) go_round();
  Way late(budget);
  late.post({.route = {"/user/a"}, .type = "large"}, mib);
  late.post({.route = {"/user/b"}, .type = "smaller"}, 200 * kib);
  EXPECT_THAT(late.carry(), ElementsAre("smaller"));
  ways.clear();
  EXPECT_THAT(late.carry(), ElementsAre("large"));
}

}  // namespace
}  // namespace askbus::detail::pieces_test
