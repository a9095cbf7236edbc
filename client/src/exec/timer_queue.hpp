#pragma once

#include <askbus/detail/spin_lock.hpp>
#include <askbus/detail/timer_task.hpp>
#include <askbus/time.hpp>

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

namespace askbus::detail {

/// The timers that are due at the same time, oldest first.
struct TimerBucket {
  TimePoint due;
  std::shared_ptr<TimerTask> first;
  TimerTask* last = nullptr;
};

/// One queue for the timeouts of asks, for timers and for backoff. Arming and disarming take constant time, as most
/// timers join the bucket of the one before, and threads use different shards. Any thread may call it.
class TimerQueue {
 public:
  static constexpr std::size_t shard_count = 8;

  /// Times are rounded up to `grain`. `on_earlier` is called when a timer is due before the time that expire_due() last
  /// returned.
  TimerQueue(Duration grain, std::function<void()> on_earlier) : grain_(grain), on_earlier_(std::move(on_earlier)) {}
  ~TimerQueue() { close(); }
  TimerQueue(const TimerQueue&) = delete;
  TimerQueue& operator=(const TimerQueue&) = delete;

  void arm(std::shared_ptr<TimerTask> task, TimePoint due);
  void disarm(TimerTask& task);

  /// Expires what is due, in order, and returns when the next one is. One thread calls it.
  TimePoint expire_due(TimePoint now);

  void abandon_all();

  /// Abandons all, now and whenever one is armed.
  void close();

  [[nodiscard]] std::size_t count_asks() const;

 private:
  using Due = std::vector<std::pair<TimePoint, std::shared_ptr<TimerTask>>>;

  struct alignas(64) Shard {
    mutable SpinLock mutex;
    std::size_t asks = 0;
    std::map<TimePoint, TimerBucket> buckets;
    TimerBucket* recent = nullptr;  // Kept even when empty: the next timer is likely to want it.
    bool closed = false;
  };

  static std::shared_ptr<TimerTask> unlink(Shard& shard, TimerTask& task);
  TimePoint take_due(TimePoint now, Due& due);

  Duration grain_;
  std::function<void()> on_earlier_;
  std::array<Shard, shard_count> shards_;
  std::atomic<TimePoint> planned_ = never;
};

}  // namespace askbus::detail
