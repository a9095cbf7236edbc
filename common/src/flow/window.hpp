#pragma once

#include <askbus/limits.hpp>
#include <askbus/time.hpp>

namespace askbus {

/// How many bytes to have on their way, so that a path is full and its queues are short. TCP cannot say: it sees one
/// hop, and fills every buffer that it finds. This aims at twice what the empty path holds, plus a moment's worth.
/// It has no clock, and belongs to one thread.
class Window {
 public:
  struct Tuning {
    std::size_t initial;
    std::size_t usual;  ///< It grows past this only on a path that is long or very fast.
    std::size_t largest;
    Duration queueing;  ///< That it tolerates.
  };

  /// Each sender adds this much to a queue, which evens out the shares of those on one path.
  static constexpr std::size_t smallest = kib;

  /// What an acknowledgement shows.
  struct Sample {
    TimePoint sent;
    std::size_t bytes;      ///< Unacknowledged then.
    Duration sending = {};  ///< How long it had taken to send those, if they may have arrived long before.
  };

  explicit Window(const Tuning& tuning) : tuning_(tuning), size_(tuning.initial) {}

  [[nodiscard]] std::size_t size() const { return size_; }

  /// The latest while the window was in use, or any shorter since. Zero before the first.
  [[nodiscard]] Duration round_trip() const { return round_trip_; }

  [[nodiscard]] Duration shortest_round_trip() const { return shortest_; }

  void observe(const Sample& sample, TimePoint now);

 private:
  void measure_path(Duration round_trip, bool in_use, TimePoint now);
  [[nodiscard]] std::size_t size_for(std::size_t bytes, Duration time) const;

  Tuning tuning_;
  std::size_t size_;
  Duration round_trip_{};
  Duration shortest_ = forever;
  TimePoint seen_short_;
  TimePoint restarted_;
  bool measures_anew_ = false;
};

}  // namespace askbus
