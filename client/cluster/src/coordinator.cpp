#include "coordinator.hpp"

namespace askbus::cluster {
namespace {

using std::chrono::milliseconds;

// Between two looks at the store.
constexpr Duration usual_pause = milliseconds(200);
constexpr Duration pause_in_a_move = milliseconds(30);

/// A broker's restart is over sooner.
constexpr Duration longest_without_broker = std::chrono::seconds(3);

}  // namespace

std::optional<Duration> Coordinator::step(const Situation& situation) {
  if (situation.has_broker) had_broker_at_ = clock_();
  if (situation.is_leaving && !leave_by_) leave_by_ = clock_() + settings_.longest_leave;
  const bool is_lost = lease_ && (lease_->has_ended() || (situation.is_superseded && !is_proven()));
  if (is_lost) log_.warning("this host's lease has run out, so its shards go to others");
  const bool leaves = leave_by_ && (is_lost || can_leave());
  if (is_lost || leaves) abandon();

  std::optional<Store::Offer> offer;
  if (!leave_by_) offer = {settings_.env, had_broker_at_ && clock_() - *had_broker_at_ < longest_without_broker};
  bool expects_change = leave_by_.has_value();
  try {
    if (former_lease_) store_.revoke(*former_lease_);
    former_lease_.reset();
    for (auto each = keepers_.begin(); each != keepers_.end() && !leaves; ++each) {
      keep_lease();
      if (lease_->has_ended()) break;
      if (each->review(store_, lease_, offer, clock_())) expects_change = true;
    }
    set_trouble({});
  } catch (const Error& error) {
    set_trouble(error.what());
  }
  if (leaves) return std::nullopt;
  if (lease_ && lease_->has_ended()) return Duration();
  return expects_change || !trouble_.empty() ? pause_in_a_move : usual_pause;
}

// The store counts from when it gets the request or later, so this counts from before, and allows for a faster clock.
void Coordinator::keep_lease() {
  const Duration asked_at = clock_();
  if (!lease_) {
    lease_ = std::make_shared<Lease>(store_.grant(settings_.lease));
  } else if (asked_at - renewed_at_ < settings_.lease / 8 || lease_->has_ended()) {
    return;
  } else if (!store_.renew(lease_->id, settings_.lease)) {
    return lease_->end();
  }
  renewed_at_ = asked_at;
  const Duration before = lease_->prove_until(asked_at + (settings_.lease / 10 * 9));
  if (clock_() < before) return;
  for (const ShardKeeper& keeper : keepers_) keeper.shards().resume();
}

bool Coordinator::can_leave() {
  if (!is_proven() || clock_() >= *leave_by_) return true;
  bool are_empty = true;
  for (ShardKeeper& keeper : keepers_) are_empty = keeper.drain_all() && are_empty;
  return are_empty;
}

void Coordinator::abandon() {
  if (!lease_) return;
  lease_->end();
  for (ShardKeeper& keeper : keepers_) keeper.abandon();
  former_lease_ = std::exchange(lease_, nullptr)->id;
}

void Coordinator::set_trouble(std::string trouble) {
  if (trouble_.empty() != trouble.empty()) trouble.empty() ? log_.info("the store is back") : log_.warning(trouble);
  trouble_ = std::move(trouble);
  for (const ShardKeeper& keeper : keepers_) keeper.shards().settle(trouble_);
}

}  // namespace askbus::cluster
