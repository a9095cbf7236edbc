#pragma once

#include "exec/executor.hpp"
#include "exec/this_thread.hpp"

namespace askbus::detail {

/// Around the handing of many small pieces of work to one executor, by a thread that does not wait meanwhile. A worker
/// is woken at the end. Woken sooner, it would take this thread's core for each piece, and go back to sleep.
class WakeBatch {
 public:
  explicit WakeBatch(Executor& executor) : executor_(executor), scope_(this_thread().wake_batch, this) {}
  ~WakeBatch() {
    if (is_owed_) executor_.wake_one();
  }
  WakeBatch(const WakeBatch&) = delete;
  WakeBatch& operator=(const WakeBatch&) = delete;

  /// Now, or at the end of this thread's batch.
  static void wake(Executor& executor) {
    WakeBatch* const batch = this_thread().wake_batch;
    batch != nullptr && &batch->executor_ == &executor ? void(batch->is_owed_ = true) : executor.wake_one();
  }

 private:
  Executor& executor_;
  const Scoped<WakeBatch*> scope_;
  bool is_owed_ = false;
};

}  // namespace askbus::detail
