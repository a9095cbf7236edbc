#pragma once

#include <askbus/time.hpp>

#include <map>
#include <unordered_map>
#include <vector>

namespace askbus::detail {

/// When each of many things next needs attention, so that a few busy ones cause no visit to all the rest.
template <class Thing>
class DeadlineQueue {
 public:
  /// An earlier time that it already has stands.
  void add(Thing& thing, TimePoint due) {
    const auto [place, added] = places_.try_emplace(&thing);
    if (!added && place->second->first <= due) return;
    if (!added) by_time_.erase(place->second);
    place->second = by_time_.emplace(due, &thing);
  }

  void remove(Thing& thing) {
    if (const auto place = places_.extract(&thing)) by_time_.erase(place.mapped());
  }

  /// Removes those that are due, and returns them in order of time.
  std::vector<Thing*> take_due(TimePoint now) {
    std::vector<Thing*> due;
    while (!by_time_.empty() && next() <= now) remove(*due.emplace_back(by_time_.begin()->second));
    return due;
  }

  [[nodiscard]] TimePoint next() const { return by_time_.empty() ? never : by_time_.begin()->first; }

 private:
  using ByTime = std::multimap<TimePoint, Thing*>;

  ByTime by_time_;
  std::unordered_map<Thing*, typename ByTime::iterator> places_;
};

}  // namespace askbus::detail
