#include "remote/outbound/outbox.hpp"

#include <gmock/gmock.h>

#include <list>

#include "remote/outbound/outbox_limit.hpp"
#include "support/full.hpp"

namespace askbus::detail::outbox_test {
namespace {

/// Longer than any memory. Nothing reads it, since there is nowhere to copy it to.
std::string_view endless() { return {"", std::size_t{1} << 60U}; }  // NOLINT(bugprone-string-constructor)

TEST(Outbox, KeepsItsFramesWholeWhenItCannotAllocate) {
  if (test::sanitized) GTEST_SKIP() << "a sanitizer ends the process at such an allocation";
  const InFlight nothing;
  Outbox outbox(nothing);
  const auto append = [&](std::string_view path, std::string_view type, std::string_view body) {
    wire::Envelope envelope{.kind = wire::Kind::send, .route = {.target = path}, .type = type, .body = body};
    outbox.append(envelope, Importance::mail);
  };
  const std::string large(4 * kib, 'x');
  EXPECT_THROW(append("/a", "T", endless()), std::bad_alloc);
  EXPECT_TRUE(outbox.empty());
  append("/a", "T", "first");
  EXPECT_THROW(append("/b", endless(), ""), std::bad_alloc);
  EXPECT_THROW(append("/b", "T", endless()), std::bad_alloc);
  append("/b", "T", large);

  const std::size_t bytes = outbox.bytes();
  const std::optional<Batch> batch = outbox.take();
  ASSERT_TRUE(batch);
  std::vector<std::string> found;
  for (wire::EnvelopeReader each(batch->bytes.view()); each.next();)
    found.push_back(std::string(each->route.target) + " " + std::string(each->body));
  EXPECT_THAT(found, testing::ElementsAre("/a first", "/b " + large));
  EXPECT_EQ(bytes, batch->bytes.size());
  EXPECT_TRUE(outbox.empty());
}

TEST(OutboxLimit, KeepsAllOfAnEnvsOutboxesWithinOneBudgetAndGivesItBack) {
  static const EnvOptions defaults;
  struct ToOnePeer {
    explicit ToOnePeer(std::atomic<std::size_t>& used) : limit(outbox, defaults.hard_limit, used) {}
    InFlight in_flight;
    Outbox outbox{in_flight};
    OutboxLimit limit;
  };
  constexpr std::size_t count = 500;
  std::atomic<std::size_t> used = 0;
  std::list<ToOnePeer> peers;
  std::size_t held = 0;
  while (peers.size() < count) {
    ToOnePeer& peer = peers.emplace_back(used);
    peer.limit.set_wanted(wire::largest_window);
    for (peer.limit.review(); !peer.limit.is_full(); peer.limit.note_growth()) peer.in_flight.bytes += 4 * kib;
    EXPECT_GE(peer.outbox.bytes(), peers.size() == 1 ? wire::largest_window : OutboxLimit::least);
    held += peer.outbox.bytes();
  }
  EXPECT_LE(held, OutboxLimit::budget + (count * OutboxLimit::least));
  peers.clear();
  EXPECT_EQ(used, 0);
}

TEST(OutboxLimit, AWindowThatShrinksGivesTheBudgetBackOnlyAsItsBytesLeave) {
  static const EnvOptions defaults;
  std::atomic<std::size_t> used = 0;
  InFlight in_flight;
  const Outbox outbox(in_flight);
  OutboxLimit limit(outbox, defaults.hard_limit, used);
  limit.set_wanted(mib);
  in_flight.bytes += mib;
  limit.review();
  limit.set_wanted(OutboxLimit::least);
  limit.review();
  EXPECT_EQ(used, mib);
  in_flight.bytes -= mib / 2;
  limit.review();
  EXPECT_EQ(used, mib / 2);
}

}  // namespace
}  // namespace askbus::detail::outbox_test
