#pragma once

#include "groups/group_stash.hpp"
#include "groups/registrar.hpp"

namespace askbus::detail {

/// A service or a topic that this env posts to, and whether the brokers have listed its members. Any thread may call
/// it.
class GroupView : public Registration, public std::enable_shared_from_this<GroupView> {
 public:
  GroupView(std::shared_ptr<Registrar> registrar, Request request, std::shared_ptr<GroupStash> stash);
  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
  ~GroupView() override { registrar_->withdraw(request().id); }

  /// Asks the brokers for their lists.
  void follow();

  /// Even if nobody posts to it.
  [[nodiscard]] virtual bool must_be_followed() const { return false; }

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

  [[nodiscard]] GroupStash& stash() const { return *stash_; }

  void settled(const std::optional<Error>& refusal) override;
  void unanswered(const Error& why) override;

 protected:
  /// Called under the mutex when the brokers have answered. Returns whether that settles all that was in doubt.
  virtual bool take_answer() { return true; }

  /// Called without it, after anything has changed.
  virtual void changed() { stash_->move_up(); }

  const std::shared_ptr<Registrar> registrar_;
  Runtime& runtime_ = *registrar_->runtime;
  std::atomic<bool> known_ = false;  // Changed under the mutex, like the next.
  std::atomic<bool> refused_ = false;

  mutable std::mutex mutex_;  // Guards the rest, here and in derived classes.
  std::optional<Error> failure_;
  bool closed_ = false;

 private:
  const std::shared_ptr<GroupStash> stash_;
};

}  // namespace askbus::detail
