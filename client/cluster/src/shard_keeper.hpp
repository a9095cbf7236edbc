#pragma once

#include "lease.hpp"

namespace askbus::cluster {

/// The shards of one service in one process, as the logic of placement drives them.
class Shards {
 public:
  virtual ~Shards() = default;

  /// Takes messages that come with that token.
  virtual void open(std::size_t shard, std::uint64_t token, const std::shared_ptr<Lease>& lease) = 0;
  /// Holds what comes, until it is unpaused and takes that, or is closed and turns it away.
  virtual void pause(std::size_t shard) = 0;
  virtual void unpause(std::size_t shard) = 0;
  /// Whether an entity that outlasted its last pause has been busy ever since.
  virtual bool is_pinned(std::size_t shard) = 0;
  virtual void close(std::size_t shard) = 0;
  /// Of one that is paused or closed: ends the entities that have no work. Returns whether all have ended, with their
  /// state stored.
  virtual bool drain(std::size_t shard) = 0;
  /// Of one that is closed: if it is still empty, not even this host's entities get in any more.
  virtual bool seal(std::size_t shard) = 0;
  /// Closes all, and ends their entities with nothing more stored or answered.
  virtual void abandon() = 0;
  /// The lease is proven again, after a time in which it was not.
  virtual void resume() = 0;
  /// After each round of changes. `trouble` is that with the store, if any.
  virtual void settle(const std::string& trouble) = 0;
};

/// Takes and gives up the shards of one service. It has no clock, and all its I/O is the Store's. One thread calls it.
class ShardKeeper {
 public:
  ShardKeeper(std::string service, bool is_singleton, std::shared_ptr<Shards> shards);

  /// Reads who has what, and takes the next steps. With no `offer` it gives all up. Returns whether it expects a change
  /// soon. Throws what the store does.
  bool review(Store& store, const std::shared_ptr<Lease>& lease, const std::optional<Store::Offer>& offer,
              Duration now);
  /// Closes all. Returns whether nothing of them is left to store.
  bool drain_all();
  /// The lease is over.
  void abandon();

  [[nodiscard]] Shards& shards() const { return *shards_; }

 private:
  enum class Stage : std::uint8_t { none, serving, paused, closing };
  struct Slot {
    [[nodiscard]] bool is_open() const { return stage == Stage::serving || stage == Stage::paused; }

    Stage stage = Stage::none;
    /// The latest that it has been held under. Once closed, it is never served under it again.
    std::uint64_t token = 0;
    Duration stage_ends = {};  ///< For one that should move, and has been too busy to.
  };
  struct Plan {
    std::vector<std::size_t> claims;
    std::vector<Store::Release> releases;
    bool is_settled = true;
  };

  Plan plan(const Store::Topology& topology, const std::shared_ptr<Lease>& lease, bool is_leaving, Duration now);
  bool is_held_out_of_reach(std::size_t shard, Duration now);
  void plan_move(std::size_t shard, bool is_wanted, bool is_leaving, Duration now, Plan& plan);
  void close(std::size_t shard);

  const std::string service_;
  const bool is_singleton_;
  const std::shared_ptr<Shards> shards_;
  std::vector<Slot> slots_;
  Duration reachable_at_ = {};
};

}  // namespace askbus::cluster
