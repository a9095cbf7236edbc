#pragma once

#include "exec/idle_strategy.hpp"
#include "net/timer.hpp"
#include "relaxed_atomic.hpp"

namespace askbus::detail {

/// Where the poll loop's thread waits while the PollLease is borrowed. Borrowers keep putting this timer off, so it
/// wakes only when they have stopped. Whoever holds the lease may call extend() and end().
class LeaseTimer {
 public:
  void extend(TimePoint now) {
    constexpr Duration absence = IdleHook::longest_absence;
    if (until_.get() - now < absence) expire_at(now + 2 * absence);
  }

  void end() {
    if (const TimePoint now = std::chrono::steady_clock::now(); is_on(now)) expire_at(now);
  }

  [[nodiscard]] bool is_on(TimePoint now) const { return now < until_.get(); }

  /// Only after is_on() has said yes.
  void wait() const { timer_.wait(); }

 private:
  void expire_at(TimePoint time) {
    until_.set(time);
    timer_.expire_at(time);
  }

  net::Timer timer_;
  RelaxedAtomic<TimePoint> until_;
};

}  // namespace askbus::detail
