#include "support/bottleneck.hpp"

#include <askbus/limits.hpp>

#include <algorithm>

namespace askbus::test {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double bytes_in_a_megabit = 1e6 / 8;

}  // namespace

std::size_t Shape::bytes_in(Duration time) const {
  return static_cast<std::size_t>(Seconds(time).count() * megabits * bytes_in_a_megabit);
}

Duration Shape::time_for(std::size_t bytes) const {
  return std::chrono::round<Duration>(Seconds(static_cast<double>(bytes) / (megabits * bytes_in_a_megabit)));
}

std::size_t Shape::packet_size() const {
  return std::clamp<std::size_t>(bytes_in(std::chrono::milliseconds(1)), 1460, 128 * kib);
}

Shape Bottleneck::shape() const {
  const std::scoped_lock lock(mutex_);
  return shape_;
}

void Bottleneck::reshape(const Shape& shape) {
  const std::scoped_lock lock(mutex_);
  shape_ = shape;
  random_.seed(shape.seed);
}

Bottleneck::Passage Bottleneck::schedule(std::size_t bytes, TimePoint now) {
  const std::scoped_lock lock(mutex_);
  busy_until_ = std::max(busy_until_, now) + shape_.time_for(bytes);
  const Duration jitter(std::uniform_int_distribution<Duration::rep>(0, shape_.jitter.count())(random_));
  last_arrival_ = std::max(last_arrival_, busy_until_ + shape_.delay + jitter);
  return {.admitted = std::max(now, busy_until_ - shape_.buffer), .arrives = last_arrival_};
}

}  // namespace askbus::test
