#pragma once

#include <askbus/time.hpp>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "exec/executor.hpp"

namespace askbus::detail {

/// One thread that runs its work in order.
class SerialThread final : public Executor {
 public:
  /// Runs between turns and on wake(), and returns when it next wants to.
  using Tick = std::function<TimePoint()>;

  SerialThread(bool may_block, Tick tick);
  ~SerialThread() override { stop(); }
  SerialThread(const SerialThread&) = delete;
  SerialThread& operator=(const SerialThread&) = delete;

  void execute(std::shared_ptr<Runnable> work) override;
  void wake();

  /// Finishes what is queued and joins the thread. One thread calls it.
  void stop();

 private:
  void run(bool may_block);

  Tick tick_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Runnable>> queue_;
  bool woken_ = false;
  bool stopping_ = false;
  bool closed_ = false;
  std::jthread thread_;
};

}  // namespace askbus::detail
