#pragma once

#include <map>

#include "runtime/groups/waiting_room.hpp"
#include "runtime/listing.hpp"

namespace askbus::detail {

/// The members that one group has in other envs, as a caller or publisher knows them. Brokers only ever add to it.
/// A member is dropped when the watch on its ticket ends: because it left, or because its session did, in which case
/// it has lapsed and may return. Any thread may call it.
class Roster : public Listing, public std::enable_shared_from_this<Roster> {
 public:
  Roster(std::shared_ptr<Runtime> runtime, Request request, std::shared_ptr<WaitingRoom> room);
  ~Roster() override;

  /// Asks the brokers for their lists.
  void follow();

  /// From now on nothing waits for it, and whatever is posted to it fails.
  void close(const Error& why);

  /// Whether there is a list, or a reason why there is none.
  [[nodiscard]] bool known() const { return known_; }
  [[nodiscard]] WaitingRoom& room() const { return *room_; }

  void listed(const std::vector<GroupMember>& members) override { admit(members, false); }
  void expelled(const std::vector<GroupMember>& members) override;
  void settled(const std::optional<Error>& refusal) override;
  void unanswered(const Error& why) override;

 protected:
  /// Whether a post need not go through the waiting room.
  [[nodiscard]] bool clear() const { return known_ && room_->empty(); }

  // These are called under the mutex.
  virtual void add(const GroupMember& member) = 0;
  virtual void drop(const GroupMember& member, bool lapsed) = 0;
  virtual void forget(const GroupMember& /*lapsed*/) {}
  [[nodiscard]] virtual bool deserted() const = 0;

  /// Called without it, after any of those.
  virtual void changed() {}

  const std::shared_ptr<Runtime> runtime_;
  mutable std::mutex mutex_;        // Guards the rest, here and in derived classes.
  std::optional<Error> refusal_;    // `unreachable` if no broker has answered in time.
  std::optional<Error> last_loss_;  // Why the last member to be dropped had lapsed, if it had.

 private:
  using Key = GroupMember::Key;

  struct Seat {
    GroupMember member;
    std::shared_ptr<Pending> watch = {};  ///< Null once it has lapsed.
    bool probing = false;
  };

  void admit(const std::vector<GroupMember>& members, bool they_answer);
  void watch(const Key& key, Recipient& ticket, const std::shared_ptr<Pending>& watch);
  void watch_ended(const Key& key, const Error* cause);
  void probe(const GroupMember& member);
  void remember_lapse(const Key& key);
  void follow_again();

  const std::shared_ptr<WaitingRoom> room_;
  std::atomic<bool> known_ = false;
  bool closed_ = false;
  std::map<Key, Seat> seats_;
  std::deque<Key> lapses_;
  std::optional<TimePoint> followed_again_;
};

}  // namespace askbus::detail
