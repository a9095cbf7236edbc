#pragma once

#include <sys/eventfd.h>

#include <askbus/detail/spin_lock.hpp>

#include <atomic>
#include <mutex>
#include <vector>

#include "exec/executor.hpp"
#include "net/descriptor.hpp"

namespace askbus::python {

/// The work for one of Python's event loops, with a descriptor that is readable from the first of it until the loop
/// goes back to sleep. So a batch costs one wake-up, and no interrupt can make the loop forget it.
class LoopExecutor final : public detail::Executor {
 public:
  using Batch = std::vector<std::shared_ptr<detail::Runnable>>;

  // Any thread may call these.
  void execute(std::shared_ptr<detail::Runnable> work) override {
    std::unique_lock lock(mutex_);
    queue_.push_back(std::move(work));
    has_work_.store(true, std::memory_order_relaxed);  // A hint; the mutex orders the queue.
    const bool wakes = std::exchange(is_asleep_, false);
    lock.unlock();
    if (wakes) eventfd_write(bell_.get(), 1);
  }
  [[nodiscard]] bool has_work() const { return has_work_.load(std::memory_order_relaxed); }
  [[nodiscard]] int descriptor() const { return bell_.get(); }

  // The rest is for the loop's thread.
  void take(Batch& empty) {
    const std::scoped_lock lock(mutex_);
    queue_.swap(empty);
    has_work_.store(false, std::memory_order_relaxed);
  }

  void sleep_if_idle() {
    eventfd_t count = 0;
    eventfd_read(bell_.get(), &count);
    std::unique_lock lock(mutex_);
    const bool sleeps = is_asleep_ = queue_.empty();
    lock.unlock();
    if (!sleeps) eventfd_write(bell_.get(), 1);
  }

 private:
  const net::Descriptor bell_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"};
  detail::SpinLock mutex_;
  Batch queue_;
  std::atomic<bool> has_work_ = false;
  bool is_asleep_ = true;
};

}  // namespace askbus::python
