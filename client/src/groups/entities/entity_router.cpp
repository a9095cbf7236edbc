#include "groups/entities/entity_router.hpp"

#include "actor/cell.hpp"
#include "ask/backpressure.hpp"
#include "ask/runtime.hpp"

namespace askbus::detail {
namespace {

/// While anything waits. A change of owner is acted on at once.
constexpr Duration between_reviews = std::chrono::milliseconds(100);
/// All keys together may have as much under way as so many inboxes hold, so that a few full ones hold up no others.
constexpr double inboxes_in_all = 4;

bool is_turned_away(const Error& why) {
  return !why.may_have_run() && (why.code() == ErrorCode::unreachable || why.code() == ErrorCode::shutting_down);
}

}  // namespace

class EntityRouter::Call final : public RetryPolicy, public std::enable_shared_from_this<Call> {
 public:
  enum class Stage : std::uint8_t { fresh, waiting, under_way, ended };

  Call(std::shared_ptr<EntityRouter> router, Address its_to, EncodedMessage its_message, std::shared_ptr<void> kept)
      : to(std::move(its_to)), message(std::move(its_message)), router_(std::move(router)), kept_(std::move(kept)) {}

  [[nodiscard]] bool moves_after(const Error& why) const override { return is_turned_away(why) && !is_given_up_; }
  void move(const Error& /*why*/) override { router_->turned_away(*this); }
  [[nodiscard]] bool is_at(const Recipient& /*endpoint*/) const override { return false; }
  void ended(const Error* /*cause*/) override { router_->ended(*this); }

  [[nodiscard]] bool holds_up_an_entity() const {
    const auto* const cell = dynamic_cast<const Cell*>(message.sender.get());
    return !is_send && cell != nullptr && cell->observer != nullptr;
  }

  void go_to(const ShardMap::Owner& owner) const {
    const entities::Path path = entities::Route::path_of(router_->service_, to.key);
    const wire::Route route{.target = path, .target_uid = entities::Route::uid_of(owner.token, is_send)};
    const SendContext context{.sender = message.sender.get(), .pending = answer, .headers = message.headers};
    if (owner.host->deliver_beside(route, message.payload(), context)) return;
    router_->runtime_->bind(owner.host->env(), std::string(path), route.target_uid)
        ->deliver(message.payload(), context);
  }

  void give_up(const Error& why) {
    is_given_up_ = true;
    if (is_send) return answer->fail(why);
    router_->runtime_->dead_letters().refuse(*to.recipient, message.payload(), answer.get(),
                                             answer->done() && answer->cause() != nullptr ? *answer->cause() : why);
  }

  const Address to;
  const EncodedMessage message;
  std::shared_ptr<Pending> answer;  ///< It lets go of this when it ends.
  bool is_send = false;

  // The router's mutex guards these.
  Stage stage = Stage::fresh;
  std::uint64_t number = 0;
  TimePoint waits_until = never;

 private:
  const std::shared_ptr<EntityRouter> router_;
  const std::shared_ptr<void> kept_;
  std::atomic<bool> is_given_up_ = false;
};

/// The answer to a send. It takes every failure as its own, so that each makes one dead letter.
class EntityRouter::Receipt final : public Pending {
 public:
  bool hand_back(const Error& cause) override {
    if (!Pending::hand_back(cause)) fail(cause);
    return true;
  }
};

std::shared_ptr<EntityRouter> EntityRouter::make(std::shared_ptr<Runtime> runtime, std::string service,
                                                 std::weak_ptr<EntityMount> local) {
  auto router = std::make_shared<EntityRouter>(std::move(runtime), std::move(service), std::move(local));
  router->map_ = std::make_shared<ShardMap>([weak = std::weak_ptr(router)] {
    const std::shared_ptr<EntityRouter> self = weak.lock();
    if (!self) return;
    const std::scoped_lock lock(self->mutex_);
    if (!self->waiting_lanes_.empty()) self->review_by(self->runtime_->now());
  });
  return router;
}

void EntityRouter::close(const Error& why) {
  {
    const std::scoped_lock lock(mutex_);
    closure_ = why;
    note_load();
  }
  map_->follow({});
}

void EntityRouter::follow(const std::vector<std::shared_ptr<Recipient>>& hosts) {
  const auto is_own = [this](const auto& host) { return host->env() == runtime_->id(); };
  const std::shared_ptr<EntityMount> mount = std::ranges::any_of(hosts, is_own) ? local_.lock() : nullptr;
  const std::shared_ptr<EntityHost> own_host = mount ? mount->host_of(service_) : nullptr;
  {
    const std::scoped_lock lock(mutex_);
    closure_.reset();
    note_load();
    if (own_host) own_host_ = own_host;
    const auto before = std::exchange(posted_, {});
    for (const auto& host : hosts) posted_[host.get()] = before.contains(host.get()) ? before.at(host.get()) : 0;
  }
  map_->follow(hosts);
}

double EntityRouter::post(Address to, EncodedMessage message, const std::shared_ptr<Pending>& ask,
                          std::shared_ptr<void> kept) {
  const std::uint64_t hash = to.hash;
  const std::size_t bytes = message.body().size();
  const auto call = std::allocate_shared<Call>(PoolAllocator<char>(), shared_from_this(), std::move(to),
                                               std::move(message), std::move(kept));
  const auto refuse = [&](const Error& why) {
    runtime_->dead_letters().refuse(*call->to.recipient, call->message.payload(), ask.get(), why);
    return 0;
  };
  if (call->to.key && call->to.key->size() > entities::max_key_length)
    return refuse({ErrorCode::too_large, concat("an entity's key is at most ", entities::max_key_length, " bytes")});
  std::unique_lock lock(mutex_, std::defer_lock);
  if (!is_clear_.get()) {
    lock.lock();
    std::optional<Error> refusal = closure_;
    if (fraction_of(runtime_->options().hard_limit, load_.count, load_.bytes) >= 1 && !passes_hard_limit(bytes))
      refusal.emplace(ErrorCode::overloaded, "too much is on its way to the service's entities (hard_limit)");
    lock.unlock();
    if (refusal) return refuse(*refusal);
  }

  call->is_send = !ask;
  call->answer = ask ? ask : std::allocate_shared<Receipt>(PoolAllocator<char>());
  if (!ask) {
    Pending::start(call->answer, call->to.recipient, {}, forever);
    call->answer->then_at_once(make_job([this, call] {
      if (const Error* const why = call->answer->cause())
        runtime_->dead_letters().publish(call->to.recipient->uri(), call->message.payload(), *why);
    }));
  }
  call->answer->retry_with(call);

  lock.lock();
  if (call->stage == Call::Stage::ended || call->answer->done()) {
    lock.unlock();
    call->give_up({ErrorCode::cancelled, "its caller stopped waiting"});
    return 0;
  }
  Lane& lane = lanes_[hash];
  for (Load* const load : {&lane.load, &load_}) *load = {load->count + 1, load->bytes + bytes};
  note_load();
  call->number = ++last_number_;
  const ShardMap::Owner owner = map_->owner_of(hash);
  const bool leaves = lane.waiting.empty() && may_leave(lane, owner);
  leaves ? depart(lane, *call, owner) : wait(lane, call);
  const bool overdraws = !is_clear_.get() && is_full(hash);
  const bool is_closed = closure_.has_value();
  lock.unlock();
  if (leaves) call->go_to(owner);
  if (is_closed) review();
  return overdraws ? fraction_of(runtime_->options().inbox_limit, 1, bytes) : 0;
}

Pressure EntityRouter::pressure(std::uint64_t hash) const {
  const std::scoped_lock lock(mutex_);
  return pressure_locked(hash);
}

void EntityRouter::tell_when_room(std::uint64_t hash, const std::shared_ptr<Pending>& waiter) {
  if (const std::scoped_lock lock(mutex_); is_full(hash)) return room_waiters_[hash].add(waiter);
  waiter->reply({});
}

std::string EntityRouter::trouble(std::uint64_t hash) const {
  const std::optional<Error> known = map_->trouble();
  if (map_->owner_of(hash).host) return known ? known->what() : "";
  return concat("its key's shard has no owner", known ? concat(": ", known->what()) : "");
}

std::uint64_t EntityRouter::posted_to(const Recipient& host) const {
  const std::scoped_lock lock(mutex_);
  const auto count = posted_.find(&host);
  return count != posted_.end() ? count->second : 0;
}

void EntityRouter::turned_away(Call& call) {
  std::unique_lock lock(mutex_);
  if (call.stage != Call::Stage::under_way) return;
  Lane& lane = lanes_.at(call.to.hash);
  --lane.under_way;
  lane.retry_at = runtime_->now() + between_reviews;
  wait(lane, call.shared_from_this());
  if (lane.under_way == 0) review_by(runtime_->now());
  const bool is_closed = closure_.has_value();
  lock.unlock();
  if (is_closed) review();  // No timer will.
}

// The ask's lock is held, so whatever may follow is left to a review.
void EntityRouter::ended(Call& call) {
  const std::scoped_lock lock(mutex_);
  const Call::Stage stage = std::exchange(call.stage, Call::Stage::ended);
  if (stage == Call::Stage::fresh) return;
  const auto found = lanes_.find(call.to.hash);
  Lane& lane = found->second;
  for (Load* const load : {&lane.load, &load_}) *load = {load->count - 1, load->bytes - call.message.body().size()};
  note_load();
  ++progress_;
  const bool frees_lane = stage == Call::Stage::under_way && --lane.under_way == 0;
  if ((frees_lane && !lane.waiting.empty()) || !room_waiters_.empty()) review_by(runtime_->now());
  if (lane.load.count == 0 && lane.waiting.empty() && !lane.is_being_posted) lanes_.erase(found);
}

// NOLINTNEXTLINE(misc-no-recursion): once it is closed nothing leaves, so nothing more is turned away
void EntityRouter::review() {
  const std::optional<Error> trouble = map_->trouble();
  std::vector<Departure> departures;
  std::vector<std::shared_ptr<Pending>> waiters;
  std::unique_lock lock(mutex_);
  review_at_ = never;
  for (auto each = waiting_lanes_.begin(); each != waiting_lanes_.end();) review_lane(*each++, trouble, departures);
  if (!waiting_lanes_.empty()) review_by(runtime_->now() + between_reviews);
  for (auto each = room_waiters_.begin(); each != room_waiters_.end();) {
    const bool has_room = !is_full(each->first);
    if (has_room) std::ranges::move(each->second.take(), std::back_inserter(waiters));
    each = has_room ? room_waiters_.erase(each) : std::next(each);
  }
  lock.unlock();

  const Scoped accepted(current_turn().passing_on, true);
  for (const auto& [call, owner, refusal] : departures) refusal ? call->give_up(*refusal) : call->go_to(owner);
  wake_all(waiters);

  lock.lock();
  for (const Departure& each : departures) {
    const auto found = lanes_.find(each.call->to.hash);
    if (each.refusal || found == lanes_.end()) continue;
    found->second.is_being_posted = false;
    if (!found->second.waiting.empty()) review_by(runtime_->now());
    if (found->second.load.count == 0 && found->second.waiting.empty()) lanes_.erase(found);
  }
}

void EntityRouter::review_lane(std::uint64_t hash, const std::optional<Error>& trouble,
                               std::vector<Departure>& departures) {
  Lane& lane = lanes_.at(hash);
  const ShardMap::Owner owner = owner_for(lane, hash);
  const bool leaves = !closure_ && may_leave(lane, owner);
  const bool is_hopeless = !owner.host && trouble && trouble->code() == ErrorCode::denied;
  const TimePoint now = runtime_->now();
  std::erase_if(lane.waiting, [&](const auto& each) {
    const std::shared_ptr<Call>& call = each.second;
    if (leaves && call->stage != Call::Stage::ended) {
      depart(lane, *call, owner);
      departures.push_back({call, owner});
      return lane.is_being_posted = true;
    }
    if (!closure_ && !is_hopeless && call->stage != Call::Stage::ended && now < call->waits_until) return false;
    const Error no_owner(ErrorCode::unreachable,
                         concat("no host has taken it", trouble ? concat(": ", trouble->what()) : ""));
    departures.push_back({call, {}, closure_.value_or(is_hopeless ? *trouble : no_owner)});
    return true;
  });
  if (!lane.waiting.empty()) return;
  waiting_lanes_.erase(hash);
  if (lane.load.count == 0 && !lane.is_being_posted) lanes_.erase(hash);
}

Pressure EntityRouter::pressure_locked(std::uint64_t hash) const {
  const EnvOptions& options = runtime_->options();
  const auto found = lanes_.find(hash);
  const Load own = found != lanes_.end() ? found->second.load : Load();
  return {.load = std::max(fraction_of(options.inbox_limit, own.count, own.bytes),
                           fraction_of(options.inbox_limit, load_.count, load_.bytes) / inboxes_in_all),
          .hard_load = fraction_of(options.hard_limit, load_.count, load_.bytes),
          .progress = progress_};
}

// A host that leaves frees a shard once its entities are done, which they may not be without each other's answers.
ShardMap::Owner EntityRouter::owner_for(const Lane& lane, std::uint64_t hash) const {
  ShardMap::Owner owner = map_->owner_of(hash);
  const std::shared_ptr<EntityHost> host = owner.host ? nullptr : own_host_.lock();
  const std::uint64_t token = host ? host->draining_token(hash) : 0;
  if (token == 0) return owner;
  const auto needed =
      std::ranges::find_if(lane.waiting, [](const auto& each) { return each.second->holds_up_an_entity(); });
  return needed != lane.waiting.end() ? ShardMap::Owner{needed->second->message.sender, token} : owner;
}

bool EntityRouter::may_leave(const Lane& lane, const ShardMap::Owner& owner) const {
  if (!owner.host || lane.is_being_posted) return false;
  if (owner.token == (lane.token | entities::draining)) return true;  // What is under way is in its inbox.
  const bool was_turned_away = lane.retry_at != TimePoint();
  if (lane.under_way > 0) return owner.token == lane.token && !was_turned_away;
  return !was_turned_away || owner.token != lane.token || runtime_->now() >= lane.retry_at;
}

void EntityRouter::wait(Lane& lane, std::shared_ptr<Call> call) {
  const EnvOptions& options = runtime_->options();
  const TimePoint now = runtime_->now();
  call->stage = Call::Stage::waiting;
  if (call->is_send)
    call->waits_until =
        std::min(call->waits_until, after(now, std::max(options.send_timeout, options.connect_timeout)));
  waiting_lanes_.insert(call->to.hash);
  review_by(call->holds_up_an_entity() ? now : now + between_reviews);
  lane.waiting.emplace(call->number, std::move(call));
}

void EntityRouter::depart(Lane& lane, Call& call, const ShardMap::Owner& owner) {
  call.stage = Call::Stage::under_way;
  lane.token = owner.token;
  lane.retry_at = {};
  ++lane.under_way;
  if (const auto count = posted_.find(owner.host.get()); count != posted_.end()) ++count->second;
}

void EntityRouter::note_load() {
  const auto is_below = [this](const QueueLimit& limit) {
    return load_.count < limit.messages && load_.bytes < limit.bytes;
  };
  const bool is_clear =
      !closure_ && is_below(runtime_->options().inbox_limit) && is_below(runtime_->options().hard_limit);
  if (is_clear != is_clear_.get()) is_clear_.set(is_clear);
}

void EntityRouter::review_by(TimePoint time) {
  if (time >= review_at_) return;
  review_at_ = time;
  run_at(runtime_->engine(), time, [weak = weak_from_this(), time] {
    const std::shared_ptr<EntityRouter> self = weak.lock();
    if (!self) return;
    if (const std::scoped_lock lock(self->mutex_); self->review_at_ != time) return;
    self->review();
  });
}

}  // namespace askbus::detail
