#pragma once

#include <askbus/cluster.hpp>

#include <map>
#include <span>

namespace askbus::cluster {

/// Of the way that a store is laid out.
inline constexpr int layout_version = 1;

using LeaseId = std::int64_t;

/// One connection to the engine that keeps leases, owners and state. One thread at a time uses it. Each call is atomic
/// and linearizable. It throws `overloaded` if the store is full and nothing was done; after any other error the call
/// may have taken effect, or may yet.
class Store {
 public:
  /// A host's word that it takes shards of a service.
  struct Offer {
    std::string env;
    bool is_reachable = true;  ///< It has a broker, or needs none.
    bool operator==(const Offer&) const = default;
  };
  struct Holder {
    LeaseId lease;
    std::uint64_t token;  ///< Greater than any that the shard has had.
  };
  struct Topology {
    std::map<LeaseId, Offer> offers;
    std::map<std::size_t, Holder> holders;  ///< By shard.
  };
  /// A shard, if it still has that token.
  struct Release {
    std::size_t shard;
    std::uint64_t token;
  };
  struct Row {
    std::string_view service;
    std::string_view key;
    std::string_view state = {};
  };

  virtual ~Store() = default;

  /// Offers and shards end with their lease, which lasts `time` from its grant or latest renewal, or longer.
  virtual LeaseId grant(Duration time) = 0;
  /// Returns false if it has ended.
  virtual bool renew(LeaseId lease, Duration time) = 0;
  virtual void revoke(LeaseId lease) = 0;

  virtual void offer(LeaseId lease, std::string_view service, const std::optional<Offer>& offer) = 0;
  virtual Topology read(std::string_view service) = 0;
  /// Each may do nothing; read() tells. A claim takes only a free shard, and gives it a new token.
  virtual void claim(LeaseId lease, std::string_view service, std::span<const std::size_t> shards) = 0;
  virtual void release(std::string_view service, std::span<const Release> shards) = 0;

  /// How many rows the next two take at once. Together they have max_state_size at most, unless there is one.
  [[nodiscard]] virtual std::size_t most_rows() const = 0;
  virtual std::vector<std::optional<std::string>> load(std::span<const Row> rows) = 0;
  /// Durably, and only if the lease has not ended. No commit that this connection has given up on takes effect after
  /// it.
  virtual bool commit(LeaseId lease, std::span<const Row> rows) = 0;
};

/// Sets it up if it is new. Throws invalid_argument, and changes nothing, if it is not askbus's or is of a later
/// version.
std::unique_ptr<Store> open_sqlite(const std::string& file);
std::unique_ptr<Store> open_etcd(const ClusterOptions& options, bool insecure);

inline constexpr std::string_view etcd_scheme = "etcd://";

inline Error of_later_version(std::string_view store, std::string_view found) {
  return {ErrorCode::invalid_argument, std::string(store) + " has layout " + std::string(found) +
                                           ", from a later askbus. This one reads layout " +
                                           std::to_string(layout_version)};
}

}  // namespace askbus::cluster
