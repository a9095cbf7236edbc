#pragma once

#include <deque>
#include <mutex>

#include "exec/engine.hpp"

namespace askbus::testkit {

/// A fake clock, and one queue of work that runs only when it is stepped. Any thread may add work; one steps it.
class ManualEngine : public detail::Engine {
 public:
  ManualEngine();

  [[nodiscard]] TimePoint now() const override { return now_; }

  std::shared_ptr<detail::Executor> pool() override { return queue_; }
  std::shared_ptr<detail::Executor> system_thread() override { return queue_; }
  std::shared_ptr<detail::Executor> lend_thread() override { return queue_; }
  void take_back(const std::shared_ptr<detail::Executor>& /*thread*/) override {}

  /// Runs work, and when there is none moves the clock to the next timer. Throws if it would wait for ever.
  bool drive(const std::function<bool()>& done, Duration limit) override;
  void stop() override;

  /// Runs one turn, or else the timers that are due. Returns false if there was nothing to do.
  bool step();

  /// When the next timer is due, as of the last step() that returned false.
  [[nodiscard]] TimePoint next_timer() const { return next_timer_; }

  /// Runs nothing.
  void set_clock(TimePoint now) { now_ = now; }

 private:
  class Queue final : public detail::Executor {
   public:
    void execute(std::shared_ptr<detail::Runnable> work) override;
    bool run_one();
    void close();

   private:
    std::mutex mutex_;
    std::deque<std::shared_ptr<detail::Runnable>> work_;
    bool closed_ = false;
  };

  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
  detail::TimerQueue timers_{Duration(1), [] {}};
  std::atomic<TimePoint> now_;
  TimePoint next_timer_ = never;
};

}  // namespace askbus::testkit
