#include "flow/window.hpp"

#include <gmock/gmock.h>

#include "remote/session/session.hpp"

namespace askbus::window_test {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

/// Senders that keep their windows full, on one path with one queue.
class Path {
 public:
  Path(double megabits, Duration round_trip) : rate(megabits * 125'000), empty_round_trip(round_trip) {}

  /// It first measures the path as it is.
  void add_sender() { windows.emplace_back(detail::Session::tuning).observe({now - round_trip(), 0}, now); }

  void run_for(Duration time) {
    for (const TimePoint end = now + time; now < end;) {
      const TimePoint sent = std::exchange(now, now + round_trip());
      for (Window& window : windows) window.observe({sent, window.size()}, now);
    }
  }

  [[nodiscard]] Duration round_trip() const {
    return std::max(empty_round_trip, std::chrono::duration_cast<Duration>(Seconds(in_flight() / rate)));
  }
  [[nodiscard]] double share_in_use() const { return in_flight() / rate / Seconds(round_trip()).count(); }

  double rate;
  Duration empty_round_trip;
  TimePoint now{1h};
  std::vector<Window> windows;

 private:
  [[nodiscard]] double in_flight() const {
    double bytes = 0;
    for (const Window& window : windows) bytes += static_cast<double>(window.size());
    return bytes;
  }
};

TEST(PathWindow, FillsALongFastPathWithinASecond) {
  Path path(800, 100ms);
  path.add_sender();
  path.run_for(1s);
  EXPECT_GT(path.share_in_use(), 0.99);
  path.run_for(1min);
  EXPECT_LE(path.round_trip(), 201ms);
}

TEST(PathWindow, StaysAtItsUsualSizeOnAShortFastPath) {
  Path path(1000, 100us);
  path.add_sender();
  path.run_for(1s);
  EXPECT_EQ(path.windows.front().size(), wire::usual_window);
}

TEST(PathWindow, CoversATimeSliceOnAVeryFastPathUpToALimit) {
  Path path(100'000, 100us);
  path.add_sender();
  path.run_for(1s);
  EXPECT_EQ(path.windows.front().size(), 4 * mib);

  path.rate /= 25;
  path.run_for(1s);
  EXPECT_GT(path.round_trip(), 4ms);
  EXPECT_LT(path.round_trip(), 5ms);
}

TEST(PathWindow, StaysAtItsUsualSizeWhenManyShareAVeryFastPath) {
  Path path(10'000, 100us);
  for (int count = 0; count < 8; ++count) path.add_sender();
  path.run_for(1s);
  for (const Window& window : path.windows) EXPECT_EQ(window.size(), wire::usual_window);
}

TEST(PathWindow, KeepsTheQueueOfASlowPathShort) {
  for (const auto& [senders, longest] : {std::pair(1, 250ms), std::pair(32, 1300ms)}) {
    Path path(1, 20ms);
    for (int count = 0; count < senders; ++count) {
      path.add_sender();
      path.windows.back().observe({path.now - 20ms, 0}, path.now);  // A fair queue lets a probe pass.
    }
    path.run_for(10s);
    for (int second = 0; second < 300; ++second) {
      path.run_for(1s);
      ASSERT_LT(path.round_trip(), longest) << senders << " senders, after " << second << " s";
    }
  }
}

TEST(PathWindow, ShrinksWhenThePathSlowsDown) {
  Path path(100, 20ms);
  path.add_sender();
  path.run_for(2s);
  path.rate /= 50;
  path.run_for(10s);
  EXPECT_LT(path.round_trip(), 250ms);
}

TEST(PathWindow, FindsOutThatThePathHasBecomeLonger) {
  Path path(100, 5ms);
  path.add_sender();
  path.run_for(2s);
  path.empty_round_trip = 200ms;
  path.run_for(25s);
  EXPECT_GT(path.share_in_use(), 0.99);
}

TEST(PathWindow, DoesNotGrowFarPastWhatHasBeenUsed) {
  Window window(detail::Session::tuning);
  for (TimePoint now{1h}; now < TimePoint(1h + 1s); now += 1ms) window.observe({now - 10us, 3 * kib}, now);
  EXPECT_EQ(window.size(), 12 * kib);
}

}  // namespace
}  // namespace askbus::window_test
