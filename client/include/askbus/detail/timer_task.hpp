#pragma once

#include <cstdint>
#include <memory>

namespace askbus::detail {

struct TimerBucket;

/// A base for whatever waits in the TimerQueue, which keeps it alive meanwhile.
class TimerTask {
 public:
  TimerTask();
  virtual ~TimerTask() = default;
  TimerTask(const TimerTask&) = delete;
  TimerTask& operator=(const TimerTask&) = delete;

  /// Its time has come. Runs on the system thread, so it must not block or run user code.
  virtual void expire() = 0;

  /// The env has ended, so its time will never come.
  virtual void abandon() {}

 protected:
  bool is_ask_ = false;  ///< Set before it is armed.

 private:
  friend class TimerQueue;

  // The mutex of the shard guards the rest.
  const std::uint8_t shard_;
  TimerBucket* bucket_ = nullptr;
  TimerTask* previous_ = nullptr;
  std::shared_ptr<TimerTask> next_;
};

}  // namespace askbus::detail
