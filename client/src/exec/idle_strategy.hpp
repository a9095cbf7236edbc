#pragma once

#include <atomic>
#include <functional>

#include "spin_policy.hpp"

namespace askbus::detail {

/// A place to sleep where mail from another env wakes the sleeper itself, and no thread in between.
class Sentry {
 public:
  virtual ~Sentry() = default;

  // For the thread that has taken it.
  virtual void sleep() = 0;

  /// After each sleep(): takes in the mail that has ended it, if any has.
  virtual void serve() = 0;
  virtual void give_back() = 0;

  /// Ends that sleep, or the next. Any thread may call it.
  virtual void interrupt() = 0;
};

/// Work for threads that have none, such as a round of the poll loop. Any thread may call it.
class IdleHook {
 public:
  /// A thread whose own work takes longer than this stops calling poll().
  static constexpr Duration longest_absence = std::chrono::microseconds(250);

  enum class Round : std::uint8_t { none, idle, busy };
  enum class Caller : std::uint8_t { idle_worker, other };

  virtual ~IdleHook() = default;

  /// Never blocks. Gives `none` if it is not this thread's turn.
  virtual Round poll(TimePoint now, Caller caller) noexcept = 0;

  /// A thread that has polled is going to sleep, or to stay away.
  virtual void leave() = 0;

  /// Null if there is nothing to wait for, or another thread of this kind does.
  virtual Sentry* take_sentry(Caller caller) = 0;

  /// Sends what this thread has posted: see PromptSend.
  virtual void send_posted() noexcept = 0;
  virtual void wake_loop() = 0;

  /// Whether only idle workers poll, and something else will notice if they stop. An idle worker takes whatever work
  /// is left lying, so meanwhile no other need wake up to look for any.
  [[nodiscard]] bool watches_workers() const { return watches_workers_; }

  /// Called when that has stopped being so. The pool sets it before its threads start.
  std::function<void()> on_watch_ended = [] {};

 protected:
  std::atomic<bool> watches_workers_ = false;
};

/// All that a thread does between running out of work and sleeping. One thread uses each.
class IdleStrategy {
 public:
  /// Spins for as long as the SpinPolicy allows, polling `hook`. Returns whether `ready()` came true.
  template <class Ready>
  bool spin(IdleHook& hook, IdleHook::Caller caller, const Ready& ready) {
    has_nearby_mail_ = false;
    bool has_polled = rounds_owed_ > 0;
    const bool found = policy_.spin([&](TimePoint now) {
      if (ready()) return true;
      if (policy_.last_absence() < IdleHook::longest_absence) {
        has_polled = hook.poll(now, caller) != IdleHook::Round::none || has_polled;
      } else if (std::exchange(has_polled, false)) {
        hook.leave();
      }
      return ready();
    });
    if (has_polled && !found) hook.leave();
    rounds_owed_ = has_polled && found ? most_rounds_owed : 0;
    return found;
  }

  /// In place of spin(), and after a sleep.
  void skip_spin() { policy_.begin(); }
  void woke() { policy_.woke(); }
  /// The last spin() was broken off for something other than work, and the next is more of the same wait.
  void go_on() { policy_.go_on(); }

  /// After a full turn. What it has sent so far leaves now, so that the other env works on that meanwhile.
  void between_turns(IdleHook& hook) {
    using enum IdleHook::Round;
    const TimePoint now = std::chrono::steady_clock::now();
    const bool too_long = policy_.end_absence(now) >= IdleHook::longest_absence;
    has_nearby_mail_ = false;
    if (rounds_owed_ == 0) return;
    const IdleHook::Round round = too_long ? none : hook.poll(now, IdleHook::Caller::other);
    rounds_owed_ = round == busy ? most_rounds_owed : (round == idle ? rounds_owed_ - 1 : 0);
    if (rounds_owed_ == 0) hook.leave();
  }

  /// In the middle of its work. It leaves the hook when it next sleeps.
  void poll_now(IdleHook& hook) {
    if (hook.poll(std::chrono::steady_clock::now(), IdleHook::Caller::other) != IdleHook::Round::none)
      rounds_owed_ = most_rounds_owed;
  }

  /// A worker that keeps up with another thread's stream of messages would take them one at a time, and each would cost
  /// both threads several cache misses. So it lets a few gather, unless someone may be waiting for what it has done.
  bool should_linger() {
    if (std::exchange(has_answered_, false) || rounds_owed_ > 0) return false;
    const TimePoint now = std::chrono::steady_clock::now();
    return now - std::exchange(ran_dry_, now) <= 2 * linger_time && policy_.may_yield(now);
  }

  void linger() {
    for (const TimePoint until = ran_dry_ + linger_time; ran_dry_ < until;) ran_dry_ = policy_.yield();
    policy_.end_absence(ran_dry_);
  }

  /// What it has posted waits for the end of its turn, and could be with its receiver in a microsecond.
  void note_nearby_mail() { has_nearby_mail_ = rounds_owed_ > 0; }

  /// A long queue is passed on in parts, so that the envs at both ends of it work at once.
  [[nodiscard]] Duration longest_turn() const { return std::chrono::microseconds(has_nearby_mail_ ? 8 : 70); }

  void note_answer() { has_answered_ = true; }

 private:
  static constexpr int most_rounds_owed = 8;  // Between turns, with no traffic, before it leaves the hook.
  static constexpr Duration linger_time = std::chrono::microseconds(20);

  SpinPolicy policy_;
  TimePoint ran_dry_;
  int rounds_owed_ = 0;
  bool has_answered_ = false;
  bool has_nearby_mail_ = false;
};

}  // namespace askbus::detail
