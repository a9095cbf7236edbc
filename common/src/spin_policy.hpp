#pragma once

#include <askbus/time.hpp>

#include <algorithm>
#include <thread>
#include <utility>

namespace askbus {

/// Keeps a thread from yielding while there are others that keep the core for a whole time slice. Among those, one
/// that sleeps gets the core back far sooner than one that yields.
class YieldBackoff {
 public:
  [[nodiscard]] bool may_yield(TimePoint now) const { return now >= until_; }

  /// One long yield may be chance, so the pause begins with the second, and grows by steps.
  void yielded(TimePoint from, TimePoint to) {
    if (to - from < time_slice) return;
    const bool again = to - until_ < 20 * time_slice;
    pause_ = again ? std::clamp<Duration>(4 * pause_, time_slice, std::chrono::seconds(1)) : Duration();
    until_ = to + pause_;
  }

 private:
  static constexpr Duration time_slice = std::chrono::milliseconds(1);

  TimePoint until_;
  Duration pause_{};
};

/// Decides whether a thread that has run out of work spins before it sleeps. While traffic is dense that saves
/// a wake-up for each message; when it is sparse it would only burn a core. One thread uses each.
class SpinPolicy {
 public:
  /// Begins a wait. Returns whether `ready(now)` came true while it was worth spinning.
  template <class Ready>
  bool spin(const Ready& ready) {
    begin();
    for (; short_waits_ >= dense && ended_ - began_ < short_gap && may_yield(ended_); ended_ = yield()) {
      if (ready(ended_)) return true;
    }
    return false;
  }

  /// Spinning would starve the thread that is about to bring the work. Returns the time after it.
  TimePoint yield() {
    const TimePoint before = std::chrono::steady_clock::now();
    std::this_thread::yield();
    const TimePoint now = std::chrono::steady_clock::now();
    backoff_.yielded(before, now);
    return now;
  }

  [[nodiscard]] bool may_yield(TimePoint now) const { return backoff_.may_yield(now); }

  /// Begins a wait without spinning.
  void begin() {
    const TimePoint now = std::chrono::steady_clock::now();
    absence_ = now - std::exchange(ended_, now);
    if (std::exchange(goes_on_, false)) return void(short_waits_ = short_waits_before_);
    began_ = now;
    if (absence_ >= short_gap) short_waits_ = 0;
    short_waits_before_ = short_waits_;
  }

  /// What ended the last wait was not worth spinning for, so the next is more of the same wait.
  void go_on() { goes_on_ = true; }

  /// Ends a wait that went to sleep.
  void woke() {
    ended_ = std::chrono::steady_clock::now();
    short_waits_ = ended_ - began_ < short_gap ? std::min(short_waits_ + 1, dense) : 0;
  }

  /// From the end of the last wait to the beginning of this one.
  [[nodiscard]] Duration last_absence() const { return absence_; }

  /// Counts as a wait of no length. Returns the absence before it.
  Duration end_absence(TimePoint now) { return now - std::exchange(ended_, now); }

 private:
  static constexpr Duration short_gap = std::chrono::microseconds(300);

  /// So many in a row. One ask and its answer make a few, however seldom they come.
  static constexpr int dense = 6;

  TimePoint began_;
  TimePoint ended_;
  Duration absence_{};
  int short_waits_ = 0;
  int short_waits_before_ = 0;
  bool goes_on_ = false;
  YieldBackoff backoff_;
};

}  // namespace askbus
