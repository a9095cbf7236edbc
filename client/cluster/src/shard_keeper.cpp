#include "shard_keeper.hpp"

#include "placement.hpp"

namespace askbus::cluster {
namespace {

/// A shard with an entity that is busy for longer goes on, so that its other keys do not wait for that one.
constexpr Duration longest_pause = std::chrono::milliseconds(400);
constexpr Duration between_attempts = std::chrono::seconds(10);
/// Then busy entities are ended, as nobody can reach the rest of their shards.
constexpr Duration longest_out_of_reach = std::chrono::seconds(5);

}  // namespace

ShardKeeper::ShardKeeper(std::string service, bool is_singleton, std::shared_ptr<Shards> shards)
    : service_(std::move(service)),
      is_singleton_(is_singleton),
      shards_(std::move(shards)),
      slots_(is_singleton ? 1 : entity_shards) {}

bool ShardKeeper::review(Store& store, const std::shared_ptr<Lease>& lease, const std::optional<Store::Offer>& offer,
                         Duration now) {
  if (!offer || offer->is_reachable || reachable_at_ == Duration()) reachable_at_ = now;
  Store::Topology topology = store.read(service_);
  const auto made = topology.offers.find(lease->id);
  if ((made != topology.offers.end() ? std::optional(made->second) : std::nullopt) != offer) {
    store.offer(lease->id, service_, offer);
    topology = store.read(service_);
  }
  const Plan next = plan(topology, lease, !offer, now);
  if (!next.releases.empty()) store.release(service_, next.releases);
  if (next.claims.empty()) return !next.is_settled;
  store.claim(lease->id, service_, next.claims);
  return !plan(store.read(service_), lease, !offer, now).is_settled;
}

bool ShardKeeper::drain_all() {
  bool are_empty = true;
  for (std::size_t shard = 0; shard < slots_.size(); ++shard) {
    if (slots_[shard].is_open()) close(shard);
    if (slots_[shard].stage == Stage::closing && !shards_->drain(shard)) are_empty = false;
  }
  return are_empty;
}

void ShardKeeper::abandon() {
  shards_->abandon();
  std::ranges::fill(slots_, Slot());
}

// What the store says decides, and not what was asked of it: a call that failed may take effect at any time.
ShardKeeper::Plan ShardKeeper::plan(const Store::Topology& topology, const std::shared_ptr<Lease>& lease,
                                    bool is_leaving, Duration now) {
  Plan plan;
  for (std::size_t shard = 0; shard < slots_.size(); ++shard) {
    Slot& slot = slots_[shard];
    const auto holder = topology.holders.find(shard);
    const bool is_free = holder == topology.holders.end();
    const LeaseId preferred =
        is_singleton_ ? preferred_host_of_singleton(topology, service_) : preferred_host(topology, service_, shard);
    const bool is_wanted = preferred == lease->id && !is_leaving;
    if (is_free || holder->second.lease != lease->id) {
      if (slot.is_open()) lease->end();
      if (lease->has_ended()) return {};
      slot.stage = Stage::none;
      if (is_wanted) plan.is_settled = false;
      if (is_wanted && is_free) plan.claims.push_back(shard);
      continue;
    }
    if (holder->second.token > slot.token) {
      slot.token = holder->second.token;
      slot.stage = Stage::serving;
      slot.stage_ends = {};
      shards_->open(shard, slot.token, lease);
    }
    if (!is_wanted && is_held_out_of_reach(shard, now)) {
      lease->end();
      return {};
    }
    // The last host keeps all until it has left, since its entities may have to ask any of the others.
    if (is_leaving && topology.offers.empty()) continue;
    plan_move(shard, is_wanted, is_leaving, now, plan);
  }
  return plan;
}

// One that no entity holds is tried again at once.
bool ShardKeeper::is_held_out_of_reach(std::size_t shard, Duration now) {
  if (now - reachable_at_ <= longest_out_of_reach || slots_[shard].stage != Stage::serving) return false;
  slots_[shard].stage_ends = {};
  return shards_->is_pinned(shard);
}

void ShardKeeper::plan_move(std::size_t shard, bool is_wanted, bool is_leaving, Duration now, Plan& plan) {
  Slot& slot = slots_[shard];
  if (slot.is_open() && is_leaving) close(shard);
  if (slot.stage == Stage::serving && !is_wanted && !shards_->is_pinned(shard) && now >= slot.stage_ends) {
    slot.stage = Stage::paused;
    slot.stage_ends = now + longest_pause;
    shards_->pause(shard);
  }
  if (slot.stage != Stage::paused && slot.stage != Stage::closing) return;
  plan.is_settled = false;
  if (shards_->drain(shard)) {
    if (slot.is_open()) close(shard);
    if (shards_->seal(shard)) plan.releases.push_back({shard, slot.token});
  } else if (slot.stage == Stage::paused && now >= slot.stage_ends) {
    slot.stage = Stage::serving;
    slot.stage_ends = now + between_attempts;
    shards_->unpause(shard);
  }
}

void ShardKeeper::close(std::size_t shard) {
  slots_[shard].stage = Stage::closing;
  shards_->close(shard);
}

}  // namespace askbus::cluster
