#pragma once

#include "runtime/groups/memberships.hpp"
#include "runtime/groups/publisher.hpp"
#include "runtime/groups/subscriptions.hpp"

namespace askbus::detail {

class Topic;
class WaitingRoom;

/// An env's dealings with services and topics: those that it posts to, and those that its endpoints are in.
/// Any thread may call it.
class Groups {
 public:
  /// Of the groups that an env follows, and of its memberships.
  static constexpr std::size_t max_each = wire::max_listings / 2;

  explicit Groups(Runtime& runtime) : runtime_(runtime) {}

  /// Each starts to follow the group, if this env does not yet. They throw invalid_argument or overloaded.
  std::shared_ptr<Service> service(std::string_view cluster, std::string_view name);
  std::shared_ptr<Topic> topic(std::string_view name);

  /// Those that it follows, in any cluster.
  std::vector<std::shared_ptr<Service>> services_named(std::string_view name);

  /// Keeps `token` until all that has been posted to groups so far is with the transport for good, or given up.
  void keep_until_posted(const std::shared_ptr<void>& token);

  /// The transport is closing: gives up the publications that are left, and returns what their subscribers must be
  /// told.
  std::vector<Gap> abandon_publications();

  /// Gives up what still waits, and lets go of all that keeps the env's remains alive.
  void close();

  Memberships& memberships() { return memberships_; }
  Subscriptions& subscriptions() { return subscriptions_; }
  Publisher& publisher() { return publisher_; }
  std::uint64_t next_id() { return ++last_id_; }

 private:
  struct Followed {
    std::shared_ptr<Follower> follower;
    bool used = true;  ///< Since the last sweep.
  };

  /// Returns those that were dropped to make room, to be destroyed without the lock.
  std::vector<std::shared_ptr<Follower>> make_room();
  void start(const std::shared_ptr<Follower>& follower, bool closed) const;

  Runtime& runtime_;
  Memberships memberships_{runtime_, *this};
  Subscriptions subscriptions_;
  Publisher publisher_{runtime_};
  std::atomic<std::uint64_t> last_id_ = 0;

  std::mutex mutex_;                                       // Guards the rest. Taken after that of the memberships.
  std::map<std::string, Followed, std::less<>> services_;  // By "NAME/CLUSTER".
  StringMap<Followed> topics_;
  std::shared_ptr<WaitingRoom> publications_;  // One for all topics, since a pattern gets several in order.
  TimePoint next_sweep_;
  bool closed_ = false;
};

}  // namespace askbus::detail
