#pragma once

#include <askbus/fields.hpp>
#include <askbus/time.hpp>

#include <cstdint>
#include <optional>
#include <vector>

namespace askbus {

/// How many times of each length there have been. Each power of ten from 100 ns to 100 s has ten buckets.
struct Histogram {
  static constexpr std::size_t buckets = 92;

  /// The longest time that falls in it. That of the last is `forever`.
  static Duration upper_bound(std::size_t bucket);
  static std::size_t bucket_of(Duration time);

  [[nodiscard]] std::uint64_t count() const;
  [[nodiscard]] std::uint64_t count_in(std::size_t bucket) const {
    return bucket >= first && bucket - first < counts.size() ? counts[bucket - first] : 0;
  }

  /// With 0.99, the time that so many were within, to about an eighth. Nothing if it is empty.
  [[nodiscard]] std::optional<Duration> percentile(double fraction) const;

  /// What it has gained since it was `earlier`.
  [[nodiscard]] Histogram since(const Histogram& earlier) const;

  void add(std::size_t bucket, std::uint64_t count);
  void add(const Histogram& other);

  std::uint32_t first = 0;  ///< The bucket at which `counts` begins.
  std::vector<std::uint64_t> counts;
  double total_seconds = 0;
  ASKBUS_FIELDS(first, counts, total_seconds);
};

}  // namespace askbus
