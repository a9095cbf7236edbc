#pragma once

#include <chrono>

namespace askbus {

using Duration = std::chrono::nanoseconds;
using TimePoint = std::chrono::steady_clock::time_point;

/// No time limit.
inline constexpr Duration forever = Duration::max();
inline constexpr TimePoint never = TimePoint::max();

/// `start + wait`, or `never` where that would overflow.
constexpr TimePoint after(TimePoint start, Duration wait) { return wait >= never - start ? never : start + wait; }

/// Any duration as a Duration; one too long to fit becomes `forever`.
template <class Rep, class Period>
constexpr Duration saturate(std::chrono::duration<Rep, Period> time) {
  using Seconds = std::chrono::duration<double>;
  return Seconds(time) >= Seconds(forever) ? forever : std::chrono::ceil<Duration>(time);
}

}  // namespace askbus
