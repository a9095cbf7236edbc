#pragma once

#include <askbus/time.hpp>

#include <cstdint>
#include <mutex>
#include <random>

namespace askbus::test {

/// What a link is like, in each direction.
struct Shape {
  /// A second, for all its connections together. The default is about what loopback carries.
  double megabits = 10'000;

  /// One way.
  Duration delay = {};

  /// Each packet takes up to this much longer, and overtakes none.
  Duration jitter = {};

  /// How much may queue for the link, as the time that it takes to drain. TCP holds the senders of the rest.
  Duration buffer = std::chrono::milliseconds(20);

  /// Of the jitter.
  std::uint32_t seed = 1;

  [[nodiscard]] std::size_t bytes_in(Duration time) const;
  [[nodiscard]] Duration time_for(std::size_t bytes) const;

  /// How much is passed on at once: a millisecond's worth, and at least what Ethernet carries.
  [[nodiscard]] std::size_t packet_size() const;

  /// The most that a busy link holds, queued and on its way.
  [[nodiscard]] std::size_t capacity() const { return bytes_in(buffer + delay + jitter) + packet_size(); }
};

/// The timetable of one direction of a link: first come, first served. It has no clock. Any thread may call it.
class Bottleneck {
 public:
  struct Passage {
    TimePoint admitted;  ///< When the buffer has room for the packet.
    TimePoint arrives;
  };

  [[nodiscard]] Shape shape() const;

  /// For the packets that are scheduled from now on.
  void reshape(const Shape& shape);

  Passage schedule(std::size_t bytes, TimePoint now);

 private:
  mutable std::mutex mutex_;
  Shape shape_;
  std::mt19937 random_{shape_.seed};
  TimePoint busy_until_;
  TimePoint last_arrival_;
};

}  // namespace askbus::test
