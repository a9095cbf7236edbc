#include "groups/service.hpp"

#include <ranges>

#include "groups/pools/protocol.hpp"
#include "hash.hpp"

namespace askbus::detail {
namespace {

using Member = Service::Member;

/// Rendezvous hashing. Of two runs of one env, the later wins.
std::shared_ptr<Member> owner_of(std::uint64_t key, const Service::Members& members) {
  const std::shared_ptr<Member>* best = nullptr;
  for (const auto& member : members) {
    if (!member->leaving && (best == nullptr || mix(key ^ member->hash) >= mix(key ^ (*best)->hash))) best = &member;
  }
  return best != nullptr ? *best : nullptr;
}

bool is_up(const std::shared_ptr<Member>& member) { return !member->leaving && !member->lapsed; }

bool suits(const std::shared_ptr<Member>& member, const Service::Preference& preference) {
  return is_up(member) && std::ranges::find(preference.tried, member) == preference.tried.end();
}

bool is_passed_over(const Member& member, const Engine& engine) {
  return member.breaker.is_tripped() && member.breaker.is_open(engine.rough_now());
}

}  // namespace

/// The sends between two flushes. It keeps the next, since a flush waits for all that came before it.
struct Service::Epoch {
  Epoch() = default;
  Epoch(const Epoch&) = delete;
  Epoch& operator=(const Epoch&) = delete;
  ~Epoch() {
    while (next && next.use_count() == 1) next = std::move(next->next);  // The chain can be deeper than the stack.
  }

  std::shared_ptr<Epoch> next;
  Gate::Holder gate;
};

void Service::add_local(const GroupMember& member) {
  if (const std::scoped_lock lock(mutex_); !members_.contains(member.key())) set_status(member, Status::up);
  changed();
}

void Service::drop_local(const GroupMember& member) {
  {
    const std::scoped_lock lock(mutex_);
    set_status(member, Status::gone);
  }
  changed();
}

// Any member will do for a message with no key. A key's owner is known only from a whole list.
bool Service::can_choose(const Preference& preference) {
  if (known() || has_entity_router_) return true;
  if (!had_news_ && !failure()) return false;
  const bool had_a_list = had_a_list_;  // Before the snapshot, which may otherwise be older than that list.
  const std::shared_ptr<const Members> members = snapshot();
  if (!preference.key) return std::ranges::any_of(*members, [&](const auto& each) { return suits(each, preference); });
  const std::shared_ptr<Member> owner = owner_of(*preference.key, *members);
  return had_a_list && owner && !owner->lapsed;
}

std::shared_ptr<Member> Service::choose(const Preference& preference) {
  const std::shared_ptr<const Members> members = snapshot();
  if (preference.key) return owner_of(*preference.key, *members);

  using Burden = std::tuple<bool, std::size_t, bool, bool, bool, std::size_t>;
  const std::shared_ptr<Member>* best = nullptr;
  Burden least;
  const std::size_t first = turn_++;
  for (std::size_t i = 0; i < members->size() && (best == nullptr || least != Burden()); ++i) {
    const std::shared_ptr<Member>& member = (*members)[(first + i) % members->size()];
    if (!suits(member, preference)) continue;
    const Burden burden(member->recipient.get() == preference.last_resort,
                        preference.tried_before != nullptr ? preference.tried_before->count(member->hash) : 0,
                        is_passed_over(*member, runtime_.engine()), preference.needs_place && !member->has_place(),
                        !member->recipient->has_room(), member->asks);
    if (best != nullptr && burden >= least) continue;
    best = &member;
    least = burden;
  }
  return best != nullptr ? *best : nullptr;
}

Error Service::why_nobody() const {
  const std::scoped_lock lock(mutex_);
  if (failure_) return *failure_;
  if (last_loss_ && last_loss_->code() == ErrorCode::denied) return *last_loss_;
  return {ErrorCode::not_found,
          concat("the service has no member", last_loss_ ? concat("; the last was lost: ", last_loss_->what()) : "")};
}

Service::Members Service::candidates(std::optional<std::uint64_t> key) {
  const std::shared_ptr<const Members> members = snapshot();
  if (key) {
    const std::shared_ptr<Member> owner = owner_of(*key, *members);
    return owner ? Members{owner} : Members();
  }
  Members up;
  std::ranges::copy_if(*members, std::back_inserter(up), is_up);
  const auto fails = [this](const auto& member) { return is_passed_over(*member, runtime_.engine()); };
  if (!std::ranges::all_of(up, fails)) std::erase_if(up, fails);
  return up;
}

bool Service::has_room(std::optional<std::uint64_t> key) {
  const auto has_room = [](const auto& member) { return member->recipient->has_room(); };
  const auto is_free = [&](const auto& each) { return is_up(each) && !each->breaker.is_tripped() && has_room(each); };
  if (!key && std::ranges::any_of(*snapshot(), is_free)) return true;
  const Members members = candidates(key);
  return members.empty() || std::ranges::any_of(members, has_room);
}

void Service::report(Question question, std::shared_ptr<Pending> answer) {
  if (question.unlike) std::ranges::sort(*question.unlike);
  observe({std::move(question), std::move(answer)});
}

void Service::retire(const std::shared_ptr<Member>& member) {
  {
    const std::scoped_lock lock(mutex_);
    expect_returns(member, member->leaving);
  }
  if (PoolQueue* const queue = pool_queue()) queue->review_soon(true);
  stash().move_up();
}

// Its watch is about to say the same, or has already.
void Service::lose_contact(const std::shared_ptr<Member>& member) {
  {
    const std::scoped_lock lock(mutex_);
    if (std::ranges::find(std::views::values(members_), member) == std::views::values(members_).end()) return;
    expect_returns(member, member->lapsed);
  }
  doubt();
}

void Service::send_has_settled(Member& member) {
  if (--member.sends == 0 && expects_returns_) review_returns();
}

std::shared_ptr<Service::Epoch> Service::join_epoch() {
  const std::scoped_lock lock(mutex_);
  if (!epoch_) epoch_ = std::make_shared<Epoch>();
  return epoch_;
}

void Service::hold_until_sent(Gate::Holder gate) {
  std::shared_ptr<Epoch> ended;  // Outlives the lock.
  const std::scoped_lock lock(mutex_);
  if (!epoch_) return;
  ended = std::exchange(epoch_, std::make_shared<Epoch>());
  ended->next = epoch_;
  ended->gate = std::move(gate);
}

void Service::add_flows(std::vector<Inspection::Flow>& flows) {
  std::map<std::string, std::uint64_t> by_env;
  const std::shared_ptr<const Members> members = snapshot();
  const EntityRouter* const router = entity_router();
  for (const auto& member : *members)
    by_env[member->recipient->env().name] +=
        router != nullptr ? router->posted_to(*member->recipient) : member->posted.load();
  for (const auto& [env, messages] : by_env) {
    if (messages > 0) flows.push_back({.env = env, .service = request().name, .messages = messages});
  }
  if (failures > 0) flows.push_back({.service = request().name, .failures = failures});
}

void Service::set_status(const GroupMember& member, Status status) {
  const auto known = members_.find(member.key());
  snapshot_ = nullptr;
  if (known != members_.end()) {
    const std::shared_ptr<Member> found = known->second;
    if (status == Status::gone) members_.erase(known);
    if (status == Status::up) return void(found->lapsed = false);
    return expect_returns(found, status == Status::gone ? found->leaving : found->lapsed);
  }
  if (status != Status::up) return;
  const auto added = members_[member.key()] = std::make_shared<Member>();
  added->recipient = runtime_.bind(member.env, member.path, member.uid);
  added->cell = dynamic_cast<ActorCell*>(added->recipient.get());
  added->hash = stable_hash(member.env.name + member.path);
  added->joined_us = member.joined_us;
  if (member.path.starts_with(entities::host_path) && !entity_router_) {
    entity_router_ = EntityRouter::make(runtime_.shared_from_this(), request().name, local_entities_);
    has_entity_router_ = true;
  }
  if (member.max_in_flight == 0) return;
  added->max_in_flight = member.max_in_flight;
  added->pool = runtime_.bind(member.env, concat(pools_path, request().name), member.uid);
  if (pool_queue_) return;
  pool_queue_ =
      std::make_shared<PoolQueue>(runtime_.shared_from_this(), std::static_pointer_cast<Service>(shared_from_this()));
  has_pool_queue_ = true;
}

bool Service::deserted() const { return std::ranges::none_of(std::views::values(members_), is_up); }

Service::Members Service::up(bool only_healthy) {
  if (only_healthy) return candidates(std::nullopt);
  Members members;
  std::ranges::copy_if(*snapshot(), std::back_inserter(members), is_up);
  return members;
}

void Service::note_failure(const std::shared_ptr<Member>& member, const Error& why) {
  if (has_gone(why.code())) retire(member);
  if (why.code() == ErrorCode::unreachable) lose_contact(member);
}

void Service::changed() {
  if (EntityRouter* const router = entity_router()) tell_of_hosts(*router);
  if (PoolQueue* const queue = pool_queue()) queue->review_soon(true);
  stash().move_up();
  std::unique_lock lock(mutex_);
  ++changes_;
  std::vector<Observer> observers = std::exchange(observers_, {});
  lock.unlock();
  for (Observer& observer : observers) observe(std::move(observer));
}

void Service::tell_of_hosts(EntityRouter& router) {
  std::unique_lock lock(hosts_mutex_);
  if (const std::optional<Error> why = closure()) {
    router.close(*why);
    lock.unlock();
    return router.review();
  }
  std::vector<std::shared_ptr<Recipient>> hosts;
  for (const auto& member : up(false)) {
    if (member->recipient->path().starts_with(entities::host_path)) hosts.push_back(member->recipient);
  }
  router.follow(hosts);
}

std::shared_ptr<const Service::Members> Service::snapshot() {
  const std::scoped_lock lock(mutex_);
  if (refused_) return std::make_shared<Members>();
  if (snapshot_) return snapshot_;
  Members members;
  for (const auto& [key, member] : members_) members.push_back(member);
  std::ranges::stable_sort(members, {}, [](const auto& member) { return member->joined_us; });
  return snapshot_ = std::make_shared<Members>(std::move(members));
}

// Under the mutex. A sender that sees `gone` set also sees that it must wait, and one that does not has been counted.
void Service::expect_returns(const std::shared_ptr<Member>& member, std::atomic<bool>& gone) {
  if (gone) return;
  expects_returns_ = true;
  gone = true;
  if (member->sends > 0) {
    const TimePoint deadline = after(runtime_.now(), runtime_.options().stall_timeout);
    returning_.emplace_back(member, deadline);
    run_at(runtime_.engine(), deadline, [this, weak = weak_from_this()] {
      if (const auto self = weak.lock()) review_returns();
    });
  }
  expects_returns_ = !returning_.empty();
}

void Service::review_returns() {
  {
    const std::scoped_lock lock(mutex_);
    const TimePoint now = runtime_.now();
    std::erase_if(returning_, [now](const auto& each) { return each.first->sends == 0 || each.second <= now; });
    expects_returns_ = !returning_.empty();
  }
  stash().move_up();
}

void Service::observe(Observer observer) {
  while (!observer.answer->done()) {
    std::unique_lock lock(mutex_);
    const std::uint64_t changes = changes_;
    lock.unlock();
    if (answers(observer)) return;

    lock.lock();
    if (changes != changes_) continue;
    sweep_if_full(observers_, [](const Observer& each) { return each.answer->done(); });
    return observers_.push_back(std::move(observer));
  }
}

// One that waits for a change outlasts an outage, and hears of the members that are lost in it.
bool Service::answers(const Observer& observer) {
  const auto& [key, unlike, any_will_do] = observer.question;
  // All before the snapshot, which may otherwise be older than what they vouch for.
  const bool is_whole = known();
  const bool had_a_list = had_a_list_;
  const bool had_news = had_news_;
  Refs refs;
  const std::shared_ptr<const Members> members =
      key && !has_entity_router_ ? std::make_shared<Members>(candidates(key)) : snapshot();
  for (const auto& member : *members) {
    if (!member->lapsed || (key && is_whole)) refs.emplace_back(member->recipient);
  }
  const std::optional<Error> why = failure();
  const bool is_enough =
      is_whole || (had_a_list && unlike) || ((had_a_list || (any_will_do && (had_news || why))) && !refs.empty());
  if (why && (refused_ || (!is_enough && !unlike))) {
    observer.answer->fail(*why);
    return true;
  }
  Refs sorted = refs;
  std::ranges::sort(sorted);
  if (!is_enough || sorted == unlike) return false;
  fulfil(*observer.answer, std::move(refs));
  return true;
}

}  // namespace askbus::detail
