#pragma once

#include <algorithm>
#include <bit>

#include "exec/this_thread.hpp"
#include "relaxed_atomic.hpp"

namespace askbus::detail {

/// Picks the messages that are timed exactly: the first few of every 4 ms, and then ever fewer. Each stands for those
/// that were passed over. Any thread may call it, and a race only changes how many are picked.
class Sampler {
 public:
  /// How many messages this one stands for, or 0 if it is not picked. `now` may be rough.
  [[gnu::always_inline]] std::uint32_t pick(TimePoint now) {
    const std::uint32_t drawn = draw();
    return drawn >= passed_over_.get() || is_new(period_of(now)) ? pick_slowly(drawn, period_of(now)) : 0;
  }

  /// It now picks one in two to the power of this.
  [[nodiscard]] unsigned halvings() const { return static_cast<unsigned>(std::countl_one(passed_over_.get())); }

  /// Multiples of the golden ratio are spread evenly, and fall into step with no pattern of messages.
  static std::uint32_t draw() { return this_thread().draws += 0x9e3779b9U; }

 private:
  static constexpr std::uint32_t all_picked = 4;
  static constexpr std::uint32_t most_halvings = 10;
  static constexpr std::uint32_t periods_behind = 3;  // As a rough clock may be, of an exact one.

  static std::uint32_t period_of(TimePoint time) {
    return static_cast<std::uint32_t>(static_cast<std::uint64_t>(time.time_since_epoch().count()) >> 22U);
  }
  [[nodiscard]] bool is_new(std::uint32_t period) const { return period_.get() - period > periods_behind; }

  [[gnu::noinline]] std::uint32_t pick_slowly(std::uint32_t drawn, std::uint32_t period) {
    if (is_new(period)) {
      period_.set(period);
      picked_.set(0);
      passed_over_.set(0);
    }
    const std::uint32_t bar = passed_over_.get();
    if (drawn < bar) return 0;
    ++picked_;
    passed_over_.set(~(UINT32_MAX >> std::min((std::max(picked_.get(), all_picked) - all_picked) / 2, most_halvings)));
    return 1U << static_cast<unsigned>(std::countl_one(bar));
  }

  RelaxedAtomic<std::uint32_t> passed_over_;  // The draws below this are.
  RelaxedAtomic<std::uint32_t> period_;
  RelaxedAtomic<std::uint32_t> picked_;
};

}  // namespace askbus::detail
