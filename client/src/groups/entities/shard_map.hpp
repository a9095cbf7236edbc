#pragma once

#include <map>
#include <mutex>

#include "ask/recipient.hpp"
#include "groups/entities/protocol.hpp"

namespace askbus::detail {

/// Who owns each shard of one service, as its hosts tell a caller: the one with the highest token. Any thread may call
/// it, and no call but follow() takes another lock.
class ShardMap : public std::enable_shared_from_this<ShardMap> {
 public:
  struct Owner {
    std::shared_ptr<Recipient> host = {};  ///< Null if there is none.
    std::uint64_t token = 0;
  };

  explicit ShardMap(std::function<void()> on_change) : on_change_(std::move(on_change)) {}
  ~ShardMap();
  ShardMap(const ShardMap&) = delete;
  ShardMap& operator=(const ShardMap&) = delete;

  /// From now on these are the hosts.
  void follow(const std::vector<std::shared_ptr<Recipient>>& hosts);

  [[nodiscard]] Owner owner_of(std::uint64_t key_hash) const;
  /// What its hosts, or the way to them, are known to lack. Its code is `denied` if waiting is of no use.
  [[nodiscard]] std::optional<Error> trouble() const;

 private:
  struct Host {
    entities::Shards shards = {};
    std::shared_ptr<Pending> question = {};
    std::optional<Error> failure = {};
    std::uint64_t superseded_at = 0;  ///< The version of which it has been told that.
    Duration pause = {};
  };

  void ask(const std::shared_ptr<Recipient>& host);
  void answered(const std::shared_ptr<Recipient>& host, Outcome<entities::Shards>& question);
  /// Returns the hosts that are to be told that they are superseded.
  std::vector<std::shared_ptr<Recipient>> merge();

  const std::function<void()> on_change_;
  mutable std::mutex mutex_;
  std::map<std::shared_ptr<Recipient>, Host> hosts_;
  std::vector<Owner> owners_;
};

}  // namespace askbus::detail
