#pragma once

#include <askbus/detail/weak_list.hpp>

#include <unordered_map>
#include <unordered_set>

#include "exec/by_id.hpp"
#include "groups/encoded_message.hpp"
#include "groups/entities/entity_mount.hpp"
#include "groups/entities/shard_map.hpp"
#include "relaxed_atomic.hpp"

namespace askbus::detail {

/// Takes an env's messages for one service's entities to their owners, and keeps each until it has been answered. What
/// is turned away goes to the next owner. A key's messages change owner only when none of them is under way, which
/// keeps their order, and delays no other key. Any thread may call it.
class EntityRouter : public std::enable_shared_from_this<EntityRouter> {
 public:
  /// The recipient that a message was posted to, with its key.
  struct Address {
    std::shared_ptr<Recipient> recipient;
    const std::optional<std::string>& key;
    std::uint64_t hash;
  };

  static std::shared_ptr<EntityRouter> make(std::shared_ptr<Runtime> runtime, std::string service,
                                            std::weak_ptr<EntityMount> local);
  EntityRouter(std::shared_ptr<Runtime> runtime, std::string service, std::weak_ptr<EntityMount> local)
      : runtime_(std::move(runtime)), service_(std::move(service)), local_(std::move(local)) {}

  void follow(const std::vector<std::shared_ptr<Recipient>>& hosts);
  /// Until the next follow() all that comes fails, and a review fails what waits.
  void close(const Error& why);
  /// Posts or fails what has waited. No lock may be held.
  void review();

  /// Returns the overdraft. `kept` lasts until a send has been stored or given up. For a send it throws what is the
  /// caller's to put right.
  double post(Address to, EncodedMessage message, const std::shared_ptr<Pending>& ask, std::shared_ptr<void> kept);

  [[nodiscard]] bool has_room(std::uint64_t hash) const { return is_clear_.get() || pressure(hash).load < 1; }
  [[nodiscard]] Pressure pressure(std::uint64_t hash) const;
  void tell_when_room(std::uint64_t hash, const std::shared_ptr<Pending>& waiter);
  [[nodiscard]] std::string trouble(std::uint64_t hash) const;
  [[nodiscard]] std::uint64_t posted_to(const Recipient& host) const;

 private:
  class Call;
  class Receipt;

  struct Load {
    std::size_t count = 0;
    std::size_t bytes = 0;
  };
  /// The messages of one key.
  struct Lane {
    Load load;
    std::size_t under_way = 0;
    std::uint64_t token = 0;  ///< Of those.
    TimePoint retry_at = {};  ///< Once that token has been turned away.
    bool is_being_posted = false;
    std::map<std::uint64_t, std::shared_ptr<Call>> waiting;  ///< By the order of their posting.
  };
  struct Departure {
    std::shared_ptr<Call> call;
    ShardMap::Owner owner;
    std::optional<Error> refusal = {};
  };

  void turned_away(Call& call);
  void ended(Call& call);
  [[nodiscard]] bool is_full(std::uint64_t hash) const { return pressure_locked(hash).load >= 1; }

  // These are called under the mutex.
  [[nodiscard]] Pressure pressure_locked(std::uint64_t hash) const;
  [[nodiscard]] ShardMap::Owner owner_for(const Lane& lane, std::uint64_t hash) const;
  [[nodiscard]] bool may_leave(const Lane& lane, const ShardMap::Owner& owner) const;
  void wait(Lane& lane, std::shared_ptr<Call> call);
  void depart(Lane& lane, Call& call, const ShardMap::Owner& owner);
  void review_lane(std::uint64_t hash, const std::optional<Error>& trouble, std::vector<Departure>& departures);
  void review_by(TimePoint time);
  void note_load();

  const std::shared_ptr<Runtime> runtime_;
  const std::string service_;
  const std::weak_ptr<EntityMount> local_;
  std::shared_ptr<ShardMap> map_;
  RelaxedAtomic<bool> is_clear_;  // It is open, and all keys together are below every limit.

  mutable std::mutex mutex_;  // Guards the rest. It is taken under an ask's, and before the map's.
  ById<Lane> lanes_;
  std::unordered_set<std::uint64_t> waiting_lanes_;
  Load load_;
  std::map<const Recipient*, std::uint64_t> posted_;  // By host.
  std::uint64_t last_number_ = 0;
  std::uint64_t progress_ = 0;
  std::unordered_map<std::uint64_t, WeakList<Pending>> room_waiters_;
  TimePoint review_at_ = never;
  std::optional<Error> closure_;
  std::weak_ptr<EntityHost> own_host_;  // Once this env has been among the hosts.
};

}  // namespace askbus::detail
