#include <askbus/histogram.hpp>

#include <algorithm>
#include <array>

namespace askbus {
namespace {

constexpr std::array<Duration, Histogram::buckets> bucket_bounds = [] {
  constexpr std::array steps{10, 12, 15, 20, 25, 30, 40, 50, 60, 80};
  std::array<Duration, Histogram::buckets> bounds{};
  Duration unit(10);
  for (std::size_t bucket = 0; bucket + 1 < bounds.size(); ++bucket) {
    if (bucket > 0 && bucket % steps.size() == 0) unit *= 10;
    bounds.at(bucket) = steps.at(bucket % steps.size()) * unit;
  }
  bounds.back() = forever;
  return bounds;
}();

}  // namespace

Duration Histogram::upper_bound(std::size_t bucket) { return bucket_bounds.at(bucket); }

std::size_t Histogram::bucket_of(Duration time) {
  return static_cast<std::size_t>(std::ranges::lower_bound(bucket_bounds, time) - bucket_bounds.begin());
}

// These go by bucket, and not through `counts`, which a peer may have made any length.

std::uint64_t Histogram::count() const {
  std::uint64_t total = 0;
  for (std::size_t bucket = first; bucket < buckets; ++bucket) total += count_in(bucket);
  return total;
}

std::optional<Duration> Histogram::percentile(double fraction) const {
  double rank = fraction * static_cast<double>(count());
  for (std::size_t bucket = first; bucket < buckets; ++bucket) {
    const auto here = static_cast<double>(count_in(bucket));
    if (here > 0 && rank <= here) {
      const Duration lower = bucket > 0 ? upper_bound(bucket - 1) : Duration();
      const Duration width = bucket + 1 < buckets ? upper_bound(bucket) - lower : Duration();
      return lower + std::chrono::duration_cast<Duration>(width * (rank / here));
    }
    rank -= here;
  }
  return std::nullopt;
}

Histogram Histogram::since(const Histogram& earlier) const {
  Histogram gained{.total_seconds = std::max(0.0, total_seconds - earlier.total_seconds)};
  for (std::size_t bucket = first; bucket < buckets; ++bucket)
    gained.add(bucket, count_in(bucket) - std::min(count_in(bucket), earlier.count_in(bucket)));
  return gained;
}

void Histogram::add(std::size_t bucket, std::uint64_t count) {
  if (count == 0) return;
  if (counts.empty()) first = static_cast<std::uint32_t>(bucket);
  if (bucket < first) {
    counts.insert(counts.begin(), first - bucket, 0);
    first = static_cast<std::uint32_t>(bucket);
  }
  counts.resize(std::max(counts.size(), bucket - first + 1));
  counts[bucket - first] += count;
}

void Histogram::add(const Histogram& other) {
  total_seconds += other.total_seconds;
  for (std::size_t bucket = other.first; bucket < buckets; ++bucket) add(bucket, other.count_in(bucket));
}

}  // namespace askbus
