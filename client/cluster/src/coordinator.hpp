#pragma once

#include <functional>

#include "shard_keeper.hpp"
#include "text.hpp"

namespace askbus::cluster {

/// Keeps one host's lease, and under it the shards of its services. Its clock is given, and all its I/O is the Store's.
/// One thread calls it.
class Coordinator {
 public:
  /// What the process knows of itself.
  struct Situation {
    bool has_broker = true;
    bool is_superseded = false;  ///< A caller has said so since the last step.
    bool is_leaving = false;
  };
  struct Settings {
    std::string env;
    Duration lease;
    Duration longest_leave;
  };

  Coordinator(Store& store, std::function<Duration()> clock, Settings settings, Log log)
      : store_(store), clock_(std::move(clock)), settings_(std::move(settings)), log_(std::move(log)) {}

  void add(ShardKeeper keeper) { keepers_.push_back(std::move(keeper)); }

  /// Does what is due. Returns how long it can do without another call, or nothing once it has left.
  std::optional<Duration> step(const Situation& situation);

 private:
  [[nodiscard]] bool is_proven() const { return lease_ && lease_->is_proven(clock_()); }
  void keep_lease();
  bool can_leave();
  void abandon();
  void set_trouble(std::string trouble);

  Store& store_;
  const std::function<Duration()> clock_;
  const Settings settings_;
  const Log log_;
  std::vector<ShardKeeper> keepers_;
  std::shared_ptr<Lease> lease_;
  std::optional<LeaseId> former_lease_;  // Until it has been revoked.
  Duration renewed_at_ = {};
  std::optional<Duration> had_broker_at_;
  std::optional<Duration> leave_by_;
  std::string trouble_;
};

}  // namespace askbus::cluster
