#pragma once

#include <askbus/detail/weak_list.hpp>

#include <deque>

#include "ask/recipient.hpp"
#include "exec/gate.hpp"
#include "exec/pending_queue.hpp"

namespace askbus::detail {

/// Holds what is posted to groups whose members are not yet known, and all that is posted after it, in order.
/// Any thread may call it.
class GroupStash : public std::enable_shared_from_this<GroupStash> {
 public:
  struct Entry {
    std::size_t bytes = 0;
    TimePoint deadline = never;  ///< When to look at it again, if move_up() has not been called by then.
    std::function<bool()> is_ready;
    std::function<void()> release;  ///< Runs on the system thread.

    [[nodiscard]] std::size_t size() const { return bytes; }
  };

  explicit GroupStash(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}

  /// If so, whatever was here has been released.
  [[nodiscard]] bool empty() const { return count_ == 0; }

  void add(Entry entry) { add(entries_, std::move(entry)); }

  /// For what had left before, and so is older than all that add() was given.
  void put_back(Entry entry) { add(returned_, std::move(entry)); }

  /// For the entry that is being released, if it cannot go after all.
  void put_first(Entry entry) { add(returned_, std::move(entry), true); }

  /// Holds the gate until what is here now has been released.
  void hold_until_released(Gate::Holder gate);

  /// An entry may have become ready.
  void move_up();

  [[nodiscard]] bool has_room() const { return empty() || pressure().load < 1; }
  [[nodiscard]] Pressure pressure() const;
  void tell_when_room(const std::shared_ptr<Pending>& waiter);

  /// Throws overloaded at the hard limit.
  void check_hard_limit(std::size_t bytes) const;

 private:
  void add(PendingQueue<Entry>& queue, Entry entry, bool at_front = false);
  [[nodiscard]] PendingQueue<Entry>& first_queue() { return returned_.empty() ? entries_ : returned_; }
  [[nodiscard]] bool head_can_go();
  void release_head();
  void release(Entry entry);

  const std::shared_ptr<Runtime> runtime_;

  std::atomic<std::size_t> count_ = 0;  // With the entry that is being released.
  std::atomic<std::uint64_t> released_ = 0;

  std::mutex mutex_;  // Guards the rest. Taken before a GroupView's.
  PendingQueue<Entry> returned_;
  PendingQueue<Entry> entries_;
  WeakList<Pending> waiters_;
  bool moving_ = false;
  TimePoint timer_ = never;  // The last that was set.
};

}  // namespace askbus::detail
