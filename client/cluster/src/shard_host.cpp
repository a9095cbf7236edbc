#include "shard_host.hpp"

#include "actor/stop_protocol.hpp"
#include "placement.hpp"
#include "send_mail.hpp"

namespace askbus::cluster {
namespace {

namespace entities = detail::entities;

/// The key, as far as an endpoint's name can be one.
std::string name_for(std::string_view key) {
  constexpr std::size_t longest = 200;
  const std::string name = percent_encode(key);
  const bool fits = name.size() <= longest && name.find_first_not_of('.') != std::string::npos;
  return fits ? name : concat(name.substr(0, longest), "=", stable_hash(key));
}

}  // namespace

ShardHost::ShardHost(Parts parts, bool is_singleton, const EntityOptions& options)
    : parts_(std::move(parts)),
      is_singleton_(is_singleton),
      options_(options),
      shards_(is_singleton ? 1 : entity_shards) {}

void ShardHost::set_endpoints(std::shared_ptr<detail::Cell> parent, std::function<void(entities::Shards)> announce) {
  parent_ = std::move(parent);
  announce_ = std::move(announce);
}

void ShardHost::sweep(std::size_t index) {
  Shard& shard = shards_[index];
  const std::scoped_lock lock(shard.mutex);
  if (shard.token == 0 || shard.pause) return;
  if (is_singleton_) {
    try {
      if (shard.stays.empty() && !parent_->runtime().shutting_down()) taker_for(shard, "");
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its parent has just ended
    }
    return;
  }
  const TimePoint now = parent_->runtime().engine().rough_now();
  for (const auto& [key, stays] : shard.stays) {
    if (now - stays.back().cell->activity.last_began() >= options_.idle) stop_unless_busy(stays.back());
  }
}

std::optional<Error> ShardHost::take(const entities::Route& route, std::unique_ptr<detail::Mail>& run) {
  if (!is_singleton_ && !route.key)
    return Error(ErrorCode::invalid_argument, "a message for an entity needs its key. Use with_key(), or --entity");
  const std::string_view key = key_of(route);
  if (key.size() > entities::max_key_length) return Error(ErrorCode::too_large, "its key is too long");
  Shard& shard = shards_[index_of(key)];
  const std::scoped_lock lock(shard.mutex);
  const bool is_served = shard.token == route.token && !parent_->runtime().shutting_down();
  const bool helps_to_drain = run->local && shard.draining_token == route.token;
  if (route.token == 0 || (!is_served && !helps_to_drain)) return entities::not_served_here();
  return shard.pause ? hold(*shard.pause, route, run) : post_run(shard, route, run);
}

std::optional<Error> ShardHost::hold(Pause& pause, const entities::Route& route, std::unique_ptr<detail::Mail>& run) {
  const QueueLimit& limit = parent_->runtime().options().hard_limit;
  if (pause.count >= limit.messages || pause.bytes >= limit.bytes)
    return Error(ErrorCode::overloaded, "too much is waiting for its key's shard to move (hard_limit)");
  pause.count += run->count;
  pause.bytes += run->bytes;
  pause.held.push_back({{service, route.key, route.token, route.is_send}, std::move(run)});
  return std::nullopt;
}

std::optional<Error> ShardHost::post_run(Shard& shard, const entities::Route& route,
                                         std::unique_ptr<detail::Mail>& run) {
  const std::string_view key = key_of(route);
  try {
    if (!route.is_send) post(shard, key, run, false);
    while (route.is_send) {
      std::unique_ptr<detail::Mail> send = std::make_unique<SendMail>(*run);
      post(shard, key, send, true);
      if (run->count == 1) break;
      run->pop();
    }
  } catch (const Error& why) {
    return why;
  }
  return std::nullopt;
}

std::uint64_t ShardHost::draining_token(std::uint64_t key_hash) const {
  return open_shards_ == 0 ? shards_[entities::shard_of(key_hash, shards_.size())].draining_token.load() : 0;
}

void ShardHost::post(Shard& shard, std::string_view key, std::unique_ptr<detail::Mail>& mail, bool is_send) {
  for (;;) {
    Activation& taker = taker_for(shard, key);
    detail::Cell& cell = taker.cell();
    if (is_send) static_cast<SendMail&>(*mail).offer_to(taker.shared_from_this());
    if (cell.post(mail, detail::Limit::hard, true).taken) return;
    if (is_send) static_cast<SendMail&>(*mail).offer_to(nullptr);
    if (!cell.inbox.ending()) throw cell.inbox.refusal();
  }
}

Activation& ShardHost::taker_for(Shard& shard, std::string_view key) {
  Activation* const last = shard.takers.find(key);
  const bool is_first = last == nullptr;
  if (!is_first) {
    detail::prefetch(last);
    detail::prefetch(&last->cell());
    if (!last->cell().inbox.ending()) return *last;
  }

  const std::uint64_t token = shard.token != 0 ? shard.token : shard.draining_token - entities::draining;
  const auto activation = std::make_shared<Activation>(shared_from_this(), std::string(key), token, shard.lease);
  std::string name = is_singleton_ ? "singleton" : name_for(key);
  if (!is_first) name += concat("+", ++last_successor_);
  const std::shared_ptr<detail::ActorCell> cell =
      parts_.dispatcher.spawn(*parent_,
                              {.name = std::move(name),
                               .supervision = Supervision{.directive = Directive::resume},
                               .reentrant = options_.reentrant},
                              activation->make_factory(), activation);
  activation->attach(cell);
  drain_on_stop(*cell);
  if (is_first) load(activation);
  shard.stays[std::string(key)].push_back({activation, cell});
  if (!is_first) shard.takers.remove(key);
  shard.takers.add(*activation);
  return *activation;
}

// One that has failed can finish ahead of those before it.
void ShardHost::finished(const Activation& activation) {
  Stay last;  // Outlives the lock.
  Shard& shard = shards_[index_of(activation.key)];
  const std::scoped_lock lock(shard.mutex);
  const auto found = shard.stays.find(activation.key);
  std::vector<Stay>& stays = found->second;
  const auto place = std::ranges::find(stays, &activation, [](const Stay& each) { return each.activation.get(); });
  const bool was_first = place == stays.begin();
  last = std::move(*place);
  stays.erase(place);
  shard.takers.remove(activation.key);
  if (!stays.empty()) shard.takers.add(*stays.back().activation);
  if (stays.empty()) {
    shard.stays.erase(found);
  } else if (was_first) {
    load(stays.front().activation);
  }
}

Inspection::Entities ShardHost::describe() const {
  Inspection::Entities described{.service = service, .singleton = is_singleton_, .shard_count = shards_.size()};
  for (std::uint32_t index = 0; index < shards_.size(); ++index) {
    const std::scoped_lock lock(shards_[index].mutex);
    if (shards_[index].token != 0) described.shards.push_back(index);
    described.active += shards_[index].stays.size();
  }
  const std::scoped_lock lock(mutex_);
  described.trouble = announced_.trouble;
  return described;
}

void ShardHost::open(std::size_t index, std::uint64_t token, const std::shared_ptr<Lease>& lease) {
  {
    const std::scoped_lock lock(shards_[index].mutex);
    if (std::exchange(shards_[index].token, token) == 0) ++open_shards_;
    shards_[index].draining_token = 0;
    shards_[index].lease = lease;
  }
  if (is_singleton_) sweep(index);
}

void ShardHost::pause(std::size_t index) {
  const std::scoped_lock lock(shards_[index].mutex);
  shards_[index].pause = Pause();
}

void ShardHost::unpause(std::size_t index) {
  Shard& shard = shards_[index];
  std::unique_lock lock(shard.mutex);
  for (const auto& [key, stays] : shard.stays) shard.pins.push_back(key);
  std::vector<Held> held = std::exchange(shard.pause, std::nullopt).value_or(Pause()).held;
  for (Held& each : held) each.refusal = post_run(shard, each.route, each.run);
  lock.unlock();
  for (const Held& each : held) {
    if (each.refusal) parts_.mount->refuse(each.route, *each.run, *each.refusal);
  }
  if (is_singleton_) sweep(index);
}

bool ShardHost::is_pinned(std::size_t index) {
  Shard& shard = shards_[index];
  const std::scoped_lock lock(shard.mutex);
  std::erase_if(shard.pins, [&](const std::string& key) {
    const auto found = shard.stays.find(key);
    return found == shard.stays.end() || !is_busy(found->second.back());
  });
  return !shard.pins.empty();
}

void ShardHost::close(std::size_t index) {
  Shard& shard = shards_[index];
  std::unique_lock lock(shard.mutex);
  if (shard.token == 0) return;
  const std::uint64_t token = std::exchange(shard.token, 0);
  --open_shards_;
  shard.pins.clear();
  const Pause pause = std::exchange(shard.pause, std::nullopt).value_or(Pause());
  lock.unlock();
  for (const Held& each : pause.held) parts_.mount->refuse(each.route, *each.run, entities::not_served_here());
  shard.draining_token = token + entities::draining;  // Only now, or later mail could overtake that.
}

bool ShardHost::drain(std::size_t index) {
  Shard& shard = shards_[index];
  const std::scoped_lock lock(shard.mutex);
  for (const auto& [key, stays] : shard.stays) std::ranges::for_each(stays, stop_unless_busy);
  return shard.stays.empty();
}

bool ShardHost::seal(std::size_t index) {
  Shard& shard = shards_[index];
  const std::scoped_lock lock(shard.mutex);
  if (shard.stays.empty()) shard.draining_token = 0;
  return shard.stays.empty();
}

void ShardHost::abandon() {
  for (std::size_t index = 0; index < shards_.size(); ++index) {
    close(index);
    const std::scoped_lock lock(shards_[index].mutex);
    shards_[index].draining_token = 0;
  }
  for (const Shard& shard : shards_) {
    for (const Stay& stay : stays_in(shard)) stay.activation->fail(lease_lost());
  }
}

void ShardHost::resume() {
  for (const Shard& shard : shards_) {
    for (const Stay& stay : stays_in(shard)) stay.activation->resume();
  }
}

void ShardHost::settle(const std::string& trouble) {
  std::vector<std::uint64_t> tokens;
  for (const Shard& shard : shards_) {
    const std::scoped_lock lock(shard.mutex);
    tokens.push_back(shard.token);
  }
  std::unique_lock lock(mutex_);
  if (tokens == announced_.tokens && trouble == announced_.trouble) return;
  const entities::Shards news = announced_ = {announced_.version + 1, std::move(tokens), trouble};
  lock.unlock();
  announce_(news);
}

std::size_t ShardHost::index_of(std::string_view key) const {
  return entities::shard_of(stable_hash(key), shards_.size());
}

bool ShardHost::is_busy(const Stay& stay) {
  detail::Cell& cell = *stay.cell;
  const detail::Activity& activity = cell.activity;
  // Twice, as a turn moves work both ways between the inbox and the others.
  if (cell.inbox.busy() || activity.suspended_handlers > 0 || activity.has_stashed || cell.inbox.busy()) return true;
  if (activity.open_responders == 0 || stay.activation->unawaited_after == activity.handled.get()) return false;
  // Only its turn can tell whether their callers still wait, so the next look will know.
  cell.control([&activation = *stay.activation](detail::Cell& own) {
    if (!detail::ActorCell::of(own).life.extras().drain.owes_answers())
      activation.unawaited_after = own.activity.handled.get();
  });
  return true;
}

// Under the shard's mutex, so that no mail comes in between.
void ShardHost::stop_unless_busy(const Stay& stay) {
  if (!is_busy(stay)) detail::stop(*stay.cell);
}

std::vector<ShardHost::Stay> ShardHost::stays_in(const Shard& shard) {
  std::vector<Stay> all;
  const std::scoped_lock lock(shard.mutex);
  for (const auto& [key, stays] : shard.stays) all.insert(all.end(), stays.begin(), stays.end());
  return all;
}

}  // namespace askbus::cluster
