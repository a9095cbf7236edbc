#pragma once

#include <askbus/time.hpp>

#include <thread>

namespace askbus {

/// Decides whether a thread that has run out of work looks again before it sleeps. While traffic is dense that saves
/// a wake-up for each message; when it is sparse it would only burn a core. One thread uses each.
class Patience {
 public:
  /// Begins a wait. Returns whether `ready()` came true while it was worth looking.
  template <class Ready>
  bool look(const Ready& ready) {
    began_ = std::chrono::steady_clock::now();
    if (!dense_) return false;
    do {
      if (ready()) return true;
      std::this_thread::yield();  // Spinning would starve the thread that is about to bring the work.
    } while (std::chrono::steady_clock::now() - began_ < look_for);
    return false;
  }

  /// Ends a wait that went to sleep.
  void woke() { dense_ = std::chrono::steady_clock::now() - began_ < dense_gap; }

 private:
  static constexpr Duration look_for = std::chrono::microseconds(150);
  static constexpr Duration dense_gap = std::chrono::microseconds(300);

  TimePoint began_;
  bool dense_ = false;
};

}  // namespace askbus
