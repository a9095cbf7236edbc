#pragma once

#include <askbus/time.hpp>

#include <functional>
#include <mutex>
#include <vector>

#include "counter.hpp"

namespace askbus::detail {

/// The right to go round an env's poll loop. While traffic is dense, a thread that has run out of work borrows it, so
/// that a message and its answer stay on one thread and nobody is woken. Any thread may call it.
class Baton {
 public:
  /// A thread whose work takes longer than this leaves the loop to its own thread.
  static constexpr Duration longest_absence = std::chrono::microseconds(250);

  enum class Round : std::uint8_t { none, idle, busy };
  enum class Borrower : std::uint8_t { idle_worker, other };

  /// Called with the baton held. Neither may block or run user code.
  class Loop {
   public:
    virtual ~Loop() = default;

    /// The borrower may not come back, and then the loop's own thread must notice.
    virtual Round go_round_borrowed(TimePoint now) = 0;

    /// Has the loop's own thread go round at once.
    virtual void take_back() = 0;
  };

  /// Goes round once, unless another thread is doing so. Nobody could go on from half a round, so it never throws.
  Round borrow(TimePoint now, Borrower borrower) noexcept;

  /// The borrower is going to sleep, or to stay away.
  void hand_back();

  /// In a borrowed round: leaves `chore` to the loop's own thread. It is for the log, whose sink may block, or want a
  /// lock that the borrower holds.
  void postpone(std::function<void()> chore) { chores_.push_back(std::move(chore)); }

  // For the pool.

  /// Whether it goes only to idle workers, with the loop's own thread standing by in case they stop. An idle worker
  /// takes whatever work is left lying, so no other need wake up to look for any.
  [[nodiscard]] bool with_idle_workers() const { return with_idle_workers_; }

  /// `tell` is called when that has stopped being so. Only before the loop starts.
  void on_leaving_idle_workers(std::function<void()> tell) { tell_ = std::move(tell); }

  // For the loop.

  /// `wait` must return soon after the last borrowed round.
  template <class Wait>
  void stand_by(const Wait& wait) {
    with_idle_workers_ = true;  // If not, the next borrower says so.
    wait();
    leave_idle_workers();
  }

  /// Waits for the borrower's round to end, and does the chores that it left.
  [[nodiscard]] std::unique_lock<std::mutex> hold();

  /// While it is held. With null, it cannot be borrowed.
  void offer(Loop* loop) {
    if (loop_.get() != loop) loop_.set(loop);
  }

  [[nodiscard]] bool handed_back() const { return handed_back_; }

 private:
  void leave_idle_workers();

  std::mutex mutex_;
  Counter<Loop*> loop_;
  std::vector<std::function<void()>> chores_;
  std::atomic<bool> handed_back_ = false;
  std::atomic<bool> with_idle_workers_ = false;
  std::function<void()> tell_ = [] {};
};

}  // namespace askbus::detail
