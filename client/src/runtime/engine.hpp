// The clock and the executors, which an env is given.
#pragma once

#include <askbus/detail/recycler.hpp>
#include <askbus/time.hpp>

#include <ctime>
#include <functional>
#include <memory>

#include "runtime/baton.hpp"
#include "runtime/timer_queue.hpp"

namespace askbus::detail {

class Runnable {
 public:
  virtual ~Runnable() = default;

  /// Runs one bounded turn, and returns whether it wants another.
  virtual bool run() = 0;
};

/// Any thread may call it.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual void execute(std::shared_ptr<Runnable> work) = 0;
};

/// Has `executor` call `function` once.
template <class Function>
void run_on(Executor& executor, Function function) {
  class Once final : public Runnable {
   public:
    explicit Once(Function&& function) : function_(std::move(function)) {}
    bool run() override { return function_(), false; }

   private:
    Function function_;
  };
  executor.execute(std::allocate_shared<Once>(Recycler<char>(), std::move(function)));
}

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

  Baton& baton() { return baton_; }
  TimerQueue& timers() { return timers_; }

  virtual std::shared_ptr<Executor> pool() = 0;

  /// Runs no user code, so that timers and lookups go on when every worker is blocked.
  virtual std::shared_ptr<Executor> system_thread() = 0;

  /// A thread for one endpoint, which gives it back when it ends.
  virtual std::shared_ptr<Executor> lend_thread() = 0;
  virtual void take_back(const std::shared_ptr<Executor>& thread) = 0;

  /// An engine that is stepped by hand has no threads to wait for. It runs until `done()` or for `limit`, and
  /// returns true; any other returns false.
  virtual bool drive(const std::function<bool()>& /*done*/, Duration /*limit*/) { return false; }

  /// The env has ended: finishes what is queued. What comes later runs on the caller's thread.
  virtual void stop() = 0;

 protected:
  /// A `roughness` says that now() is the system's steady clock, and is the longest tick of that.
  explicit Engine(TimerQueue& timers, Duration roughness = {}) : timers_(timers), roughness_(roughness) {}

 private:
  TimerQueue& timers_;
  Duration roughness_;
  Baton baton_;
};

/// Has the system thread call `function` at that time, and never from within this call. Not if the env ends first.
template <class Function>
void run_at(Engine& engine, TimePoint time, Function function) {
  class Once final : public Alarm {
   public:
    explicit Once(Function&& function) : function_(std::move(function)) {}
    void ring() override { function_(); }

   private:
    Function function_;
  };
  engine.timers().arm(std::make_shared<Once>(std::move(function)), time);
}

}  // namespace askbus::detail
