#pragma once

#include <sys/timerfd.h>

#include "exec/idle_strategy.hpp"
#include "net/descriptor.hpp"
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
  void wait() const {
    std::uint64_t expiries = 0;
    std::ignore = ::read(timer_.get(), &expiries, sizeof expiries);
  }

 private:
  void expire_at(TimePoint time) {
    until_.set(time);
    const auto [seconds, nanoseconds] = std::lldiv(time.time_since_epoch().count(), std::nano::den);
    const itimerspec once{.it_value = {seconds, nanoseconds}};
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
  }

  net::Descriptor timer_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "timerfd_create"};
  RelaxedAtomic<TimePoint> until_;
};

}  // namespace askbus::detail
