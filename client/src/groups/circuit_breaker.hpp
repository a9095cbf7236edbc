#pragma once

#include <askbus/detail/spin_lock.hpp>
#include <askbus/time.hpp>

#include <algorithm>
#include <atomic>
#include <mutex>

namespace askbus::detail {

/// Opens when most of a member's recent asks have failed. It then lets one through after each pause, until one
/// succeeds. Any thread may call it.
class CircuitBreaker {
 public:
  /// Whether there is anything to record a success for. It saves reading the clock.
  [[nodiscard]] bool has_failures() const { return failure_rate_ > 0; }
  [[nodiscard]] bool is_tripped() const { return failure_rate_ > threshold; }
  [[nodiscard]] bool is_open(TimePoint now) const { return is_tripped() && now < open_until_.load(); }

  void note_attempt(TimePoint now) {
    const std::scoped_lock lock(mutex_);
    if (!is_tripped() || is_open(now)) return;
    pause_ = std::min(2 * pause_, longest_pause);
    open_until_ = now + pause_;
  }

  void note_outcome(bool failed, TimePoint now) {
    const std::scoped_lock lock(mutex_);
    const double before = failure_rate_;
    double rate = failed ? before + (weight * (1 - before)) : (1 - weight) * std::min(before, threshold);
    if (rate < weight / 8) {
      rate = 0;
      pause_ = shortest_pause;
    }
    if (before <= threshold && rate > threshold) open_until_ = now + pause_;
    failure_rate_ = rate;
  }

 private:
  static constexpr double weight = 0.125;  // Of the latest outcome, so that six failures in a row trip it.
  static constexpr double threshold = 0.5;
  static constexpr Duration shortest_pause = std::chrono::milliseconds(500);
  static constexpr Duration longest_pause = std::chrono::seconds(4);

  SpinLock mutex_;  // For changing the rest.
  std::atomic<double> failure_rate_ = 0;
  std::atomic<TimePoint> open_until_ = TimePoint();
  Duration pause_ = shortest_pause;
};

}  // namespace askbus::detail
