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
  void add(Duration time, std::uint32_t weight) {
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
    if (time <= bar_.get() && now < bar_until_.get()) return;
    const std::scoped_lock lock(mutex_);
    if (now >= bar_until_.get()) {
      earlier_ = std::exchange(latest_, {});
      bar_until_.set(now + period);
    }
    if (latest_.path.empty() || time > latest_.time) latest_ = {time, path, now};
    bar_.set(latest_.time);
  }

  [[nodiscard]] std::optional<Inspection::Slowest> read(TimePoint now) const {
    const std::scoped_lock lock(mutex_);
    const auto is_recent = [now](const Entry& each) { return !each.path.empty() && now - each.at < period; };
    const Entry& worst = is_recent(earlier_) && earlier_.time > latest_.time ? earlier_ : latest_;
    if (!is_recent(worst)) return std::nullopt;
    return Inspection::Slowest{
        worst.time, worst.path,
        std::chrono::duration_cast<std::chrono::milliseconds>(std::max(now - worst.at, Duration()))};
  }

 private:
  struct Entry {
    Duration time = {};
    std::string path;
    TimePoint at;
  };
  static constexpr Duration period = std::chrono::minutes(1);

  RelaxedAtomic<Duration> bar_;
  RelaxedAtomic<TimePoint> bar_until_;
  mutable std::mutex mutex_;
  Entry latest_, earlier_;
};

/// What is measured for one endpoint class and message type.
struct LatencySeries {
  AtomicHistogram inbox;
  AtomicHistogram handler;
  AtomicHistogram wait;
  SlowestHandler slowest;
};

}  // namespace askbus::detail
