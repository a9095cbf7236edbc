#pragma once

#include <askbus/time.hpp>

#include <sys/timerfd.h>
#include <cstdint>
#include <cstdlib>
#include <tuple>

#include "net/descriptor.hpp"

namespace askbus::net {

/// A descriptor that can be read from a time on.
class Timer {
 public:
  /// It replaces the time that was set before.
  void expire_at(TimePoint time) const {
    const auto [seconds, nanoseconds] = std::lldiv(time.time_since_epoch().count(), std::nano::den);
    const itimerspec once{.it_value = {seconds, nanoseconds}};
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
  }

  void cancel() const { expire_at({}); }

  /// Blocks until it expires.
  void wait() const {
    std::uint64_t expiries = 0;
    std::ignore = ::read(timer_.get(), &expiries, sizeof expiries);
  }

  [[nodiscard]] int descriptor() const { return timer_.get(); }

 private:
  Descriptor timer_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "timerfd_create"};
};

}  // namespace askbus::net
