#include <askbus/detail/stopwatch.hpp>

#include "actor/cell.hpp"

namespace askbus::detail {
namespace {

Duration time_on(const Stopwatch& stopwatch, const Cell& cell, TimePoint about_now) {
  return stopwatch.weight > 0 ? cell.runtime().now() - stopwatch.began : about_now - stopwatch.began_roughly;
}

}  // namespace

// Every slow one is recorded, so such a sample stands for no other.
[[gnu::noinline]] void Stopwatch::record_whole_time(const Cell& cell, TimePoint about_now) const {
  series->handler.add(time_on(*this, cell, about_now), about_now - began_roughly >= slow ? 1 : weight);
}

[[gnu::noinline]] void Stopwatch::record_own_time(const Cell& cell, TimePoint about_now) const {
  series->slowest.offer(time_on(*this, cell, about_now) - waited, cell.path(), about_now);
}

void Stopwatch::begin_wait(const Cell& cell) {
  if (series != nullptr && !std::exchange(is_waiting, true))
    waited -= time_on(*this, cell, cell.runtime().engine().rough_now());
}

void Stopwatch::end_wait(const Cell& cell) {
  if (std::exchange(is_waiting, false)) waited += time_on(*this, cell, cell.runtime().engine().rough_now());
}

}  // namespace askbus::detail
