#pragma once

#include <askbus/detail/weak_list.hpp>

#include <deque>

#include "runtime/recipient.hpp"

namespace askbus::detail {

class Roster;

/// Holds what is posted to groups whose members are not yet known, and all that is posted after it, in order.
/// Any thread may call it.
class WaitingRoom : public std::enable_shared_from_this<WaitingRoom> {
 public:
  /// Runs on the system thread, once its roster is known.
  using Release = std::function<void()>;

  explicit WaitingRoom(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}

  /// If so, whatever was here has been released.
  [[nodiscard]] bool empty() const { return count_ == 0; }

  void add(std::shared_ptr<const Roster> roster, std::size_t bytes, Release release);

  /// Keeps `token` until what is here now has been released.
  void keep_until_released(std::shared_ptr<void> token);

  /// A roster has become known.
  void move_up();

  [[nodiscard]] bool has_room() const { return empty() || pressure().load < 1; }
  [[nodiscard]] Pressure pressure() const;
  void tell_when_room(const std::shared_ptr<Pending>& waiter);

  /// Throws overloaded at the hard limit.
  void check_hard_limit() const;

 private:
  struct Entry {
    std::shared_ptr<const Roster> roster;
    std::size_t bytes;
    Release release;
  };

  [[nodiscard]] bool head_can_go() const;
  void release_head();
  void release(Entry entry);

  const std::shared_ptr<Runtime> runtime_;

  // These include the entry that is being released.
  std::atomic<std::size_t> count_ = 0;
  std::atomic<std::size_t> bytes_ = 0;

  std::mutex mutex_;  // Guards the rest.
  std::deque<Entry> entries_;
  WeakList<Pending> waiters_;
  bool moving_ = false;
};

}  // namespace askbus::detail
