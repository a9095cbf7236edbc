#include "exec/serial_thread.hpp"

#include "exec/this_thread.hpp"
#include "thread.hpp"

namespace askbus::detail {

SerialThread::SerialThread(bool may_block, Tick tick)
    : tick_(std::move(tick)), thread_(start_thread([this, may_block] { run(may_block); })) {}

void SerialThread::execute(std::shared_ptr<Runnable> work) {
  std::unique_lock lock(mutex_);
  if (closed_) {
    lock.unlock();
    while (work->run()) {
    }
    return;
  }
  queue_.push_back(std::move(work));
  changed_.notify_one();
}

void SerialThread::wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  changed_.notify_one();
}

void SerialThread::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    changed_.notify_one();
  }
  if (thread_.joinable()) thread_.join();
}

void SerialThread::run(bool may_block) {
  this_thread() = {.may_block = may_block, .runs_user_code = may_block, .serial_thread = this};
  for (;;) {
    const TimePoint next_tick = tick_();
    std::unique_lock lock(mutex_);
    wait_in_steps(next_tick, [&](TimePoint step) {
      return changed_.wait_until(lock, step, [this] { return !queue_.empty() || woken_ || stopping_; });
    });
    woken_ = false;
    if (queue_.empty()) {
      closed_ = stopping_;
      if (closed_) return;
      continue;
    }
    std::shared_ptr<Runnable> work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    if (work->run()) execute(std::move(work));
  }
}

}  // namespace askbus::detail
