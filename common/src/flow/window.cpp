#include "flow/window.hpp"

#include <algorithm>
#include <utility>

namespace askbus {
namespace {

using namespace std::chrono_literals;

/// A path that only looks fast, because a shaper lets a burst through, is not given much more than it has carried.
constexpr std::size_t most_growth = 4;

/// A very fast path would run dry while a thread along it waits for a core.
constexpr Duration time_slice = 4ms;
constexpr std::size_t most_for_time_slice = 4 * mib;

constexpr Duration longest_doubt = 20s;

/// Any more is taken for other senders' queues, which would otherwise grow with each measurement.
constexpr Duration longest_new_path = 250ms;

}  // namespace

void Window::observe(const Sample& sample, TimePoint now) {
  if (sample.sent < restarted_) return;
  const Duration round_trip = std::max<Duration>(now - sample.sent, 1us);
  measure_path(round_trip, sample.bytes >= size_ / 2, now);
  if (measures_anew_) return;

  if (const std::size_t more = size_for(sample.bytes, std::max(round_trip, sample.sending)); more > size_) {
    size_ = std::max(size_, std::min(more, most_growth * sample.bytes));
  } else if (const std::size_t less = size_for(sample.bytes, round_trip); less < sample.bytes) {
    size_ = std::min(size_, std::max(less, sample.bytes / 2));
  }
}

// Round trips that stay long mean a queue, or a path that has become longer. Only letting the queue drain tells which.
void Window::measure_path(Duration round_trip, bool in_use, TimePoint now) {
  if (in_use || shortest_ == forever || round_trip < round_trip_) round_trip_ = round_trip;
  if (std::exchange(measures_anew_, false)) {
    shortest_ = std::max(shortest_, longest_new_path);
    seen_short_ = now;
  }
  shortest_ = std::min(shortest_, round_trip);
  if (!in_use || 2 * round_trip <= 5 * shortest_) seen_short_ = now;
  if (now - seen_short_ < longest_doubt) return;
  size_ = std::min(size_, tuning_.initial);
  restarted_ = now;
  measures_anew_ = true;
}

std::size_t Window::size_for(std::size_t bytes, Duration time) const {
  const auto carried_in = [&](Duration span) {
    const double carried = static_cast<double>(bytes) * (std::chrono::duration<double>(span) / time);
    return static_cast<std::size_t>(std::min(carried, static_cast<double>(tuning_.largest)));
  };
  return std::max({carried_in(2 * shortest_), std::min(carried_in(2 * shortest_ + time_slice), most_for_time_slice),
                   std::min(carried_in(2 * shortest_ + tuning_.queueing) + smallest, tuning_.usual)});
}

}  // namespace askbus
