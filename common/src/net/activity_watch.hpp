#pragma once

#include <unordered_set>
#include <vector>

#include "net/poller.hpp"
#include "net/timer.hpp"

namespace askbus::net {

/// Finds which of libzmq's connections have received bytes. It wakes the loop once in each `interval` while any does,
/// and not at all while none does. It belongs to its loop's thread.
class ActivityWatch {
 public:
  static constexpr Duration interval = std::chrono::milliseconds(20);

  explicit ActivityWatch(Poller& poller);
  ~ActivityWatch();
  ActivityWatch(const ActivityWatch&) = delete;
  ActivityWatch& operator=(const ActivityWatch&) = delete;

  void add(int descriptor);
  void remove(int descriptor);

  /// Has it be among the next that are taken, even if nothing more arrives. For one with bytes in the kernel: unread
  /// ones are read with no event, and unsent ones may make it lose its events.
  void repeat(int descriptor);

  /// To be asked after each round of the loop.
  [[nodiscard]] bool is_due(TimePoint now) const { return signalled_ || now >= next_scan_; }

  /// Those that may have received bytes since the last call.
  std::vector<int> take(TimePoint now);

  /// Has is_due() come true within `interval`.
  void keep_going() {
    if (!timer_is_on_) set_timer(true);
  }

 private:
  void collect(std::unordered_set<int>& found);
  void set_timer(bool on);

  Poller& poller_;
  Descriptor epoll_;
  Timer timer_;
  std::unordered_set<int> all_;
  std::unordered_set<int> repeated_;
  std::unordered_set<int> refused_;  // By epoll.
  TimePoint next_scan_;
  TimePoint last_found_;
  bool signalled_ = false;
  bool timer_is_on_ = false;
};

}  // namespace askbus::net
