#pragma once

#include <functional>
#include <map>
#include <ostream>
#include <random>
#include <set>

#include "text.hpp"

namespace askbus::simulation {

using namespace std::chrono_literals;

/// The clock, the dice and the trace of one run. Nothing else in a run may vary, so its seed replays it.
class World {
 public:
  World(std::uint64_t seed, std::ostream* trace) : dice_(seed), trace_(trace) {}

  [[nodiscard]] TimePoint now() const { return now_; }

  /// Events with the same time run in the order that they were planned.
  void at(TimePoint time, std::function<void()> event) { events_.emplace(std::max(time, now_), std::move(event)); }

  void run_until(TimePoint end) {
    while (!events_.empty() && events_.begin()->first <= end) {
      const auto event = events_.extract(events_.begin());
      now_ = event.key();
      event.mapped()();
    }
    now_ = end;
  }

  // The standard's distributions differ from one library to the next, and its engines do not.
  std::uint64_t below(std::uint64_t bound) { return dice_() % bound; }
  bool one_in(std::uint64_t count) { return below(count) == 0; }
  Duration up_to(Duration most) { return Duration(below(static_cast<std::uint64_t>(most.count()) + 1)); }
  std::uint64_t new_incarnation() {
    for (;;) {
      if (const auto [number, is_new] = incarnations_.insert(1 + below(999'999)); is_new) return *number;
    }
  }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  [[nodiscard]] bool tracing() const { return trace_ != nullptr; }

  void trace(const auto&... parts) const {
    if (trace_ != nullptr) *trace_ << stamp(now_) << ' ' << concat(parts...) << '\n';
  }

  /// Seconds since the start, to the microsecond.
  static std::string stamp(TimePoint time) {
    return std::to_string(std::chrono::duration<double>(time - start).count());
  }

 private:
  static constexpr TimePoint start{1h};

  std::mt19937_64 dice_;
  std::set<std::uint64_t> incarnations_;
  std::ostream* trace_;
  TimePoint now_ = start;
  std::multimap<TimePoint, std::function<void()>> events_;
};

}  // namespace askbus::simulation
