#include "exec/timer_queue.hpp"

#include <algorithm>
#include <utility>

namespace askbus::detail {
namespace {

TimePoint round_up(TimePoint due, Duration grain) {
  return after(due, (grain - due.time_since_epoch() % grain) % grain);
}

std::uint8_t shard_of_this_thread() {
  static constinit std::atomic<std::size_t> threads = 0;
  thread_local const auto shard = static_cast<std::uint8_t>(threads++ % TimerQueue::shard_count);
  return shard;
}

}  // namespace

TimerTask::TimerTask() : shard_(shard_of_this_thread()) {}

void TimerQueue::arm(std::shared_ptr<TimerTask> task, TimePoint due) {
  Shard& shard = shards_.at(task->shard_);
  std::unique_lock lock(shard.mutex);
  if (shard.closed) {
    lock.unlock();
    return task->abandon();
  }
  if (shard.recent == nullptr || due > shard.recent->due || due <= shard.recent->due - grain_) {
    due = round_up(due, grain_);
    if (shard.recent != nullptr && !shard.recent->first) shard.buckets.erase(TimePoint(shard.recent->due));
    shard.recent = &shard.buckets.try_emplace(shard.buckets.end(), due, TimerBucket{.due = due})->second;
  }
  TimerBucket& bucket = *shard.recent;
  due = bucket.due;
  shard.asks += task->is_ask_ ? 1 : 0;
  task->bucket_ = &bucket;
  task->previous_ = std::exchange(bucket.last, task.get());
  std::shared_ptr<TimerTask>& place = task->previous_ != nullptr ? task->previous_->next_ : bucket.first;
  place = std::move(task);
  lock.unlock();
  if (due < planned_.load()) on_earlier_();
}

void TimerQueue::disarm(TimerTask& task) {
  Shard& shard = shards_.at(task.shard_);
  std::shared_ptr<TimerTask> owner;  // Released after the lock, since that may destroy the timer.
  const std::scoped_lock lock(shard.mutex);
  TimerBucket* const bucket = task.bucket_;
  if (bucket == nullptr) return;
  owner = unlink(shard, task);
  if (!bucket->first && bucket != shard.recent) shard.buckets.erase(TimePoint(bucket->due));
}

TimePoint TimerQueue::expire_due(TimePoint now) {
  planned_ = never;  // A timer that is armed behind the scan asks for another.
  Due due;
  const TimePoint next = take_due(now, due);
  planned_ = next;
  std::ranges::stable_sort(due, {}, &Due::value_type::first);
  for (const auto& [time, task] : due) task->expire();
  return next;
}

void TimerQueue::abandon_all() {
  Due all;
  take_due(never, all);
  for (const auto& [time, task] : all) task->abandon();
}

void TimerQueue::close() {
  for (Shard& shard : shards_) {
    const std::scoped_lock lock(shard.mutex);
    shard.closed = true;
  }
  abandon_all();
}

std::size_t TimerQueue::count_asks() const {
  std::size_t count = 0;
  for (const Shard& shard : shards_) {
    const std::scoped_lock lock(shard.mutex);
    count += shard.asks;
  }
  return count;
}

std::shared_ptr<TimerTask> TimerQueue::unlink(Shard& shard, TimerTask& task) {
  shard.asks -= task.is_ask_ ? 1 : 0;
  TimerBucket& bucket = *std::exchange(task.bucket_, nullptr);
  (task.next_ ? task.next_->previous_ : bucket.last) = task.previous_;
  return std::exchange(task.previous_ != nullptr ? task.previous_->next_ : bucket.first, std::move(task.next_));
}

TimePoint TimerQueue::take_due(TimePoint now, Due& due) {
  TimePoint next = never;
  for (Shard& shard : shards_) {
    const std::scoped_lock lock(shard.mutex);
    auto each = shard.buckets.begin();
    for (; each != shard.buckets.end() && each->first <= now; each = shard.buckets.erase(each)) {
      TimerBucket& bucket = each->second;
      while (bucket.first) due.emplace_back(bucket.due, unlink(shard, *bucket.first));
      if (shard.recent == &bucket) shard.recent = nullptr;
    }
    if (each != shard.buckets.end()) next = std::min(next, each->first);
  }
  return next;
}

}  // namespace askbus::detail
