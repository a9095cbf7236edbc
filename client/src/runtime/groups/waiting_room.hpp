#pragma once

#include <askbus/detail/weak_list.hpp>

#include <deque>

#include "runtime/recipient.hpp"

namespace askbus::detail {

/// Holds what is posted to groups whose members are not yet known, and all that is posted after it, in order.
/// Any thread may call it.
class WaitingRoom : public std::enable_shared_from_this<WaitingRoom> {
 public:
  struct Entry {
    std::size_t bytes = 0;
    TimePoint deadline = never;  ///< When to look at it again, if move_up() has not been called by then.
    std::function<bool()> is_ready;
    std::function<void()> release;  ///< Runs on the system thread.
  };

  explicit WaitingRoom(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}

  /// If so, whatever was here has been released.
  [[nodiscard]] bool empty() const { return count_ == 0; }

  void add(Entry entry) { add(entries_, std::move(entry)); }

  /// For what had left before, and so is older than all that add() was given.
  void put_back(Entry entry) { add(returned_, std::move(entry)); }

  /// For the entry that is being released, if it cannot go after all.
  void put_first(Entry entry) { add(returned_, std::move(entry), true); }

  /// Keeps `token` until what is here now has been released.
  void keep_until_released(std::shared_ptr<void> token);

  /// An entry may have become ready.
  void move_up();

  [[nodiscard]] bool has_room() const { return empty() || pressure().load < 1; }
  [[nodiscard]] Pressure pressure() const;
  void tell_when_room(const std::shared_ptr<Pending>& waiter);

  /// Throws overloaded at the hard limit.
  void check_hard_limit(std::size_t bytes) const;

 private:
  void add(std::deque<Entry>& queue, Entry entry, bool at_front = false);
  [[nodiscard]] std::deque<Entry>& first_queue() { return returned_.empty() ? entries_ : returned_; }
  [[nodiscard]] bool head_can_go();
  void release_head();
  void release(Entry entry);

  const std::shared_ptr<Runtime> runtime_;

  // These include the entry that is being released.
  std::atomic<std::size_t> count_ = 0;
  std::atomic<std::size_t> bytes_ = 0;
  std::atomic<std::uint64_t> released_ = 0;

  std::mutex mutex_;  // Guards the rest. Taken before a Follower's.
  std::deque<Entry> returned_;
  std::deque<Entry> entries_;
  WeakList<Pending> waiters_;
  bool moving_ = false;
  TimePoint alarm_ = never;  // The last that was set.
};

}  // namespace askbus::detail
