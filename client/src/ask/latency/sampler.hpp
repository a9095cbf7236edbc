#pragma once

#include <algorithm>

#include "exec/this_thread.hpp"
#include "relaxed_atomic.hpp"

namespace askbus::detail {

/// Picks the messages that are timed exactly: the first few of every 4 ms, and then ever fewer. Each stands for those
/// that were passed over. Any thread may call it, and a race only changes how many are picked.
class Sampler {
 public:
  /// How many messages this one stands for, or 0 if it is not picked. `now` may be rough.
  std::uint32_t pick(TimePoint now) {
    const auto period = static_cast<std::uint32_t>(static_cast<std::uint64_t>(now.time_since_epoch().count()) >> 22U);
    if (period_.get() - period > periods_behind) [[unlikely]] {
      period_.set(period);
      picked_.set(0);
    }
    const unsigned halvings = this->halvings();
    if (!draw(halvings)) return 0;
    if (halvings < most_halvings) ++picked_;
    return 1U << halvings;
  }

  /// It now picks one in two to the power of this.
  [[nodiscard]] unsigned halvings() const { return (std::max(picked_.get(), all_picked) - all_picked) / 2; }

  /// Multiples of the golden ratio are spread evenly, and fall into step with no pattern of messages.
  static bool draw(unsigned halvings) { return (this_thread().draws += 0x9e3779b9U) <= (UINT32_MAX >> halvings); }

 private:
  static constexpr std::uint32_t all_picked = 4;
  static constexpr unsigned most_halvings = 8;
  static constexpr std::uint32_t periods_behind = 3;  // As a rough clock may be, of an exact one.

  RelaxedAtomic<std::uint32_t> period_;
  RelaxedAtomic<std::uint32_t> picked_;
};

}  // namespace askbus::detail
