#pragma once

#include <askbus/inspection.hpp>

#include <array>
#include <atomic>
#include <mutex>

#include "relaxed_atomic.hpp"

namespace askbus::detail {

/// Any thread may call it.
class AtomicHistogram {
 public:
  [[gnu::noinline]] void add(Duration time, std::uint32_t weight) {
    counts_.at(Histogram::bucket_of(time)).fetch_add(weight, std::memory_order_relaxed);
    seconds_.fetch_add(std::chrono::duration<double>(time).count() * weight, std::memory_order_relaxed);
  }

  [[nodiscard]] Histogram read() const {
    Histogram now{.total_seconds = seconds_};
    for (std::size_t bucket = 0; bucket < counts_.size(); ++bucket) now.add(bucket, counts_.at(bucket));
    return now;
  }

 private:
  std::array<std::atomic<std::uint64_t>, Histogram::buckets> counts_{};
  std::atomic<double> seconds_ = 0;
};

/// The handler that has taken longest of late, and whose it was. Any thread may call it.
class SlowestHandler {
 public:
  void offer(Duration time, const std::string& path, TimePoint now) {
    const auto period = period_of(now);
    if (time <= bar_.get() && period == period_.get()) return;
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, [&](const Entry& each) { return each.time <= time || now - each.at >= memory; });
    if (entries_.empty() || period_of(entries_.back().at) != period) entries_.push_back({time, path, now});
    bar_.set(entries_.back().time);
    period_.set(period);
  }

  [[nodiscard]] std::optional<SlowestCall> read(TimePoint now) const {
    const std::scoped_lock lock(mutex_);
    const auto worst = std::ranges::find_if(entries_, [now](const Entry& each) { return now - each.at < memory; });
    if (worst == entries_.end()) return std::nullopt;
    return SlowestCall{worst->time, worst->path,
                       std::chrono::duration_cast<std::chrono::milliseconds>(std::max(now - worst->at, Duration()))};
  }

 private:
  struct Entry {
    Duration time = {};
    std::string path;
    TimePoint at;
  };
  static constexpr Duration memory = std::chrono::minutes(1);
  static constexpr Duration period_length = std::chrono::seconds(2);

  static std::int64_t period_of(TimePoint time) { return time.time_since_epoch() / period_length; }

  RelaxedAtomic<Duration> bar_{Duration::min()};
  RelaxedAtomic<std::int64_t> period_;
  mutable std::mutex mutex_;
  std::vector<Entry> entries_;  // One for a period at most, and each slower than all after it.
};

/// What is measured for one endpoint class and message type.
struct LatencySeries {
  AtomicHistogram inbox;
  AtomicHistogram handler;
  AtomicHistogram wait;
  SlowestHandler slowest;
};

}  // namespace askbus::detail
