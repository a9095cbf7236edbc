#pragma once

#include "runtime/groups/waiting_room.hpp"
#include "runtime/listing.hpp"

namespace askbus::detail {

/// A service or a topic that this env posts to, and whether the brokers have listed its members. Any thread may call
/// it.
class Follower : public Listing, public std::enable_shared_from_this<Follower> {
 public:
  Follower(std::shared_ptr<Runtime> runtime, Request request, std::shared_ptr<WaitingRoom> room);
  ~Follower() override;

  /// Asks the brokers for their lists.
  void follow();

  /// Nobody posts to it any more, and it is about to be destroyed.
  virtual void unfollow() {}

  /// From now on nothing waits for it, and whatever is posted to it fails.
  void close(const Error& why);

  /// Whether there is a whole list, or a refusal.
  [[nodiscard]] bool known() const { return known_; }

  /// Whether a post that could wait for the list until `deadline` must now be given up.
  [[nodiscard]] bool is_overdue(TimePoint deadline) const;

  /// The refusal, or else why there is no list although connect_timeout has passed.
  [[nodiscard]] std::optional<Error> failure() const;

  [[nodiscard]] WaitingRoom& room() const { return *room_; }

  void settled(const std::optional<Error>& refusal) override;
  void unanswered(const Error& why) override;

 protected:
  /// Called under the mutex when the brokers have answered. Returns whether that settles all that was in doubt.
  virtual bool take_answer() { return true; }

  /// Called without it, after anything has changed.
  virtual void changed() { room_->move_up(); }

  const std::shared_ptr<Runtime> runtime_;
  std::atomic<bool> known_ = false;  // Changed under the mutex, like the next.
  std::atomic<bool> refused_ = false;

  mutable std::mutex mutex_;  // Guards the rest, here and in derived classes.
  std::optional<Error> failure_;
  bool closed_ = false;

 private:
  const std::shared_ptr<WaitingRoom> room_;
};

}  // namespace askbus::detail
