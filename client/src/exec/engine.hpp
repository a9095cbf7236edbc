// The clock and the executors, which an env is given.
#pragma once

#include <askbus/time.hpp>

#include <ctime>
#include <functional>
#include <memory>

#include "exec/executor.hpp"
#include "exec/idle_strategy.hpp"
#include "exec/timer_queue.hpp"

namespace askbus::detail {

/// Any thread may call it.
class Engine {
 public:
  virtual ~Engine() = default;

  [[nodiscard]] virtual TimePoint now() const = 0;
  /// May be behind by roughness(), and is cheap enough to read for every message.
  [[nodiscard]] TimePoint rough_now() const {
    if (roughness_.count() == 0) return now();
    timespec time;  // NOLINT(*-member-init): the call fills it
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return TimePoint(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec));
  }

  /// The time since an epoch that other machines share, more or less.
  [[nodiscard]] virtual Duration wall_clock() const { return now().time_since_epoch(); }

  [[nodiscard]] Duration roughness() const { return roughness_; }

  /// Null if threads that have run out of work are to sleep at once.
  [[nodiscard]] IdleHook* idle_hook() const { return idle_hook_.get(); }
  TimerQueue& timers() { return timers_; }

  virtual std::shared_ptr<Executor> pool() = 0;

  /// Runs no user code, so that timers and lookups go on when every worker is blocked.
  virtual std::shared_ptr<Executor> system_thread() = 0;

  /// A thread that may block, for one borrower. stop() takes back those that are still out.
  virtual std::shared_ptr<Executor> lend_thread() = 0;
  virtual void take_back(const std::shared_ptr<Executor>& thread) = 0;

  /// An engine that is stepped by hand has no threads to wait for. It runs until `done()` or for `limit`, and
  /// returns true; any other returns false.
  virtual bool drive(const std::function<bool()>& /*done*/, Duration /*limit*/) { return false; }

  /// The env has ended: finishes what is queued. What comes later runs on the caller's thread.
  virtual void stop() = 0;

 protected:
  /// A `roughness` says that now() is the system's steady clock, and is the longest tick of that.
  explicit Engine(TimerQueue& timers, Duration roughness = {}, std::shared_ptr<IdleHook> idle_hook = nullptr)
      : timers_(timers), roughness_(roughness), idle_hook_(std::move(idle_hook)) {}

 private:
  TimerQueue& timers_;
  Duration roughness_;
  std::shared_ptr<IdleHook> idle_hook_;
};

/// Has the system thread call `function` at that time, and never from within this call. Not if the env ends first.
template <class Function>
void run_at(Engine& engine, TimePoint time, Function function) {
  class Once final : public TimerTask {
   public:
    explicit Once(Function&& function) : function_(std::move(function)) {}
    void expire() override { function_(); }

   private:
    Function function_;
  };
  engine.timers().arm(std::make_shared<Once>(std::move(function)), time);
}

}  // namespace askbus::detail
