#pragma once

#include <askbus/time.hpp>

#include <utility>

namespace askbus::detail {

/// Tells for how long a queue has stood still, from samples of a number that changes whenever it moves.
class StallDetector {
 public:
  StallDetector() = default;
  StallDetector(std::uint64_t progress, TimePoint now) : progress_(progress), moved_(now) {}

  /// Returns whether it has moved since the last sample.
  bool sample(std::uint64_t progress, TimePoint now) {
    if (std::exchange(progress_, progress) == progress) return false;
    moved_ = now;
    return true;
  }

  /// The next sample is to be compared with this one, which is no sign of movement itself.
  void rebase(std::uint64_t progress) { progress_ = progress; }

  [[nodiscard]] Duration stalled_for(TimePoint now) const { return now - moved_; }

 private:
  std::uint64_t progress_ = 0;
  TimePoint moved_;
};

}  // namespace askbus::detail
