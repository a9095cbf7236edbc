#pragma once

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <mutex>

#include "ask/current_turn.hpp"
#include "exec/this_thread.hpp"
#include "relaxed_atomic.hpp"

namespace askbus::detail {

/// The right to go round an env's poll loop. While traffic is dense, a thread that has run out of work borrows it, so
/// that a message and its answer stay on one thread and nobody is woken. Any thread may call it.
class PollLease final : public IdleHook {
 public:
  /// Called with the lease held. Neither may block or run user code.
  class Owner {
   public:
    virtual ~Owner() = default;

    /// The borrower may not come back, and then the loop's own thread must notice.
    virtual Round go_round_borrowed(TimePoint now) = 0;

    /// Has the loop's own thread go round at once.
    virtual void take_back() = 0;
  };

  /// Goes round once, unless another thread is doing so. Nobody could go on from half a round, so it never throws.
  // NOLINTNEXTLINE(bugprone-exception-escape): as on the loop's own thread, that ends the process
  Round poll(TimePoint now, Caller caller) noexcept override {
    if (owner_.get() == nullptr) return Round::none;
    ThisThread& thread = this_thread();

    // Heartbeats wait for whoever has the lease, so a thread of the user's must be as sure of a core as the loop's own.
    if (thread.pool == nullptr && !is_scheduled_like_the_loop(now)) return Round::none;
    if (caller != Caller::idle_worker) end_watch();
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || owner_.get() == nullptr) return Round::none;
    if (handed_back_) handed_back_ = false;

    const Scoped in_no_turn(current_turn(), {});
    const Scoped with_no_spares(thread.spares, nullptr);
    const Scoped never_blocking(thread.may_block, false);
    const Scoped as_the_loop(thread.runs_user_code, false);
    return owner_.get()->go_round_borrowed(now);
  }

  // If the loop's own thread holds it, that reads the flag next. If another borrower does, the loop is served.
  void leave() override {
    handed_back_ = true;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && owner_.get() != nullptr) owner_.get()->take_back();
  }

  // The rest is for the loop.

  /// Before the first offer().
  void take_as_own_thread() { own_thread_ = gettid(); }

  /// `wait` must return soon after the last borrowed round.
  template <class Wait>
  void stand_by(const Wait& wait) {
    watches_workers_ = true;  // If others borrow it too, the next of them says so.
    wait();
    end_watch();
  }

  /// Waits for the borrower's round to end.
  [[nodiscard]] std::unique_lock<std::mutex> hold() { return std::unique_lock(mutex_); }

  /// While it is held. With null, it cannot be borrowed.
  void offer(Owner* owner) {
    if (owner_.get() != owner) owner_.set(owner);
  }

  [[nodiscard]] bool handed_back() const { return handed_back_; }

 private:
  [[nodiscard]] bool is_scheduled_like_the_loop(TimePoint now) const {
    thread_local constinit TimePoint checked;
    thread_local constinit pid_t compared_with = 0;
    thread_local constinit bool alike = false;
    const pid_t loop = own_thread_;
    if (std::exchange(compared_with, loop) == loop && now - checked < std::chrono::milliseconds(1)) return alike;
    checked = now;
    return alike = sched_getscheduler(0) == sched_getscheduler(loop) &&
                   getpriority(PRIO_PROCESS, 0) == getpriority(PRIO_PROCESS, static_cast<id_t>(loop));
  }

  void end_watch() {
    if (watches_workers_ && watches_workers_.exchange(false)) on_watch_ended();
  }

  std::mutex mutex_;
  RelaxedAtomic<Owner*> owner_;
  std::atomic<bool> handed_back_ = false;
  std::atomic<pid_t> own_thread_ = 0;
};

}  // namespace askbus::detail
