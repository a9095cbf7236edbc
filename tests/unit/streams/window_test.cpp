#include <list>

#include "ask/streams/stream_window.hpp"

namespace askbus::detail::stream_window_test {
namespace {

/// The producer uses all its credit, and the reader reads all of that.
void round_trip(StreamWindow& window, bool reader_waits) {
  window.note_written(window.limit() - window.written());
  window.note_blocked();
  window.note_read(window.unread());
  if (reader_waits) window.note_starved();
  EXPECT_TRUE(window.review());
}

TEST(StreamWindow, GrowsWhileBothWaitAndShrinksWhileOnlyTheProducerDoes) {
  std::atomic<std::size_t> used = 0;
  StreamWindow window(wire::first_credit);
  window.share_budget(used);
  for (int round = 0; round < 4; ++round) round_trip(window, true);
  EXPECT_EQ(window.size(), mib);
  for (int round = 0; round < 200; ++round) round_trip(window, false);
  EXPECT_EQ(window.size(), wire::first_credit);
  EXPECT_EQ(used, 0);
}

TEST(StreamWindow, StaysSmallForASlowProducer) {
  StreamWindow window(wire::first_credit);
  for (int item = 0; item < 10'000; ++item) {
    ASSERT_TRUE(window.has_room());
    window.note_written(100);
    window.note_read(100);
    window.note_starved();
    window.review();
  }
  EXPECT_EQ(window.size(), wire::first_credit);
}

TEST(StreamWindow, AllKeepWithinOneBudgetAndLargeOnesLeaveSomeOfIt) {
  std::atomic<std::size_t> used = 0;
  std::list<StreamWindow> windows;
  while (windows.size() < 2000) {
    StreamWindow& window = windows.emplace_back(wire::first_credit);
    window.share_budget(used);
    window.set_largest(64 * mib);
    for (int round = 0; round < 12; ++round) round_trip(window, true);
    EXPECT_GE(window.size(), windows.size() == 1 ? 32 * mib : (windows.size() < 500 ? 32 * kib : wire::first_credit));
  }
  EXPECT_LE(used, StreamWindow::budget);
  windows.clear();
  EXPECT_EQ(used, 0);
}

}  // namespace
}  // namespace askbus::detail::stream_window_test
