#include "runtime/groups/service.hpp"

#include "hash.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {
namespace {

/// Rendezvous hashing. Of two runs of one env, the later wins.
template <class Usable>
std::shared_ptr<Service::Member> owner_of(std::uint64_t key, const Service::Members& members, const Usable& usable) {
  const std::shared_ptr<Service::Member>* best = nullptr;
  for (const auto& member : members) {
    if (usable(member) && (best == nullptr || mix(key ^ member->hash) >= mix(key ^ (*best)->hash))) best = &member;
  }
  return best != nullptr ? *best : nullptr;
}

}  // namespace

void Service::add_local(const GroupMember& member) {
  if (const std::scoped_lock lock(mutex_); !members_.contains(member.key())) add(member);
  changed();
}

void Service::drop_local(const GroupMember& member) {
  {
    const std::scoped_lock lock(mutex_);
    drop(member, false);
  }
  changed();
}

std::shared_ptr<Service::Member> Service::choose(const Preference& preference) {
  const std::shared_ptr<const Members> members = snapshot();
  const auto usable = [&](const std::shared_ptr<Member>& member) {
    return !member->leaving && std::ranges::find(preference.tried, member) == preference.tried.end();
  };
  if (preference.key) return owner_of(*preference.key, *members, usable);

  using Burden = std::tuple<bool, bool, std::size_t>;
  const std::shared_ptr<Member>* best = nullptr;
  Burden least;
  const std::size_t first = turn_++;
  for (std::size_t i = 0; i < members->size() && (best == nullptr || least != Burden()); ++i) {
    const std::shared_ptr<Member>& member = (*members)[(first + i) % members->size()];
    if (!usable(member)) continue;
    const Burden burden(member->recipient.get() == preference.last_resort, !member->recipient->has_room(),
                        member->in_flight);
    if (best != nullptr && burden >= least) continue;
    best = &member;
    least = burden;
  }
  return best != nullptr ? *best : nullptr;
}

Error Service::why_nobody() const {
  const std::scoped_lock lock(mutex_);
  if (refusal_) return *refusal_;
  if (last_loss_ && last_loss_->code() == ErrorCode::denied) return *last_loss_;
  return {ErrorCode::not_found,
          concat("the service has no member", last_loss_ ? concat("; the last was lost: ", last_loss_->what()) : "")};
}

std::shared_ptr<const Service::Members> Service::candidates(std::optional<std::uint64_t> key) {
  if (!key) return snapshot();
  const std::shared_ptr<Member> owner = choose({.key = key});
  return std::make_shared<Members>(owner ? Members{owner} : Members());
}

void Service::report(std::optional<std::uint64_t> key, std::optional<Refs> unlike, std::shared_ptr<Pending> answer) {
  if (unlike) std::ranges::sort(*unlike);
  observe({key, std::move(unlike), std::move(answer)});
}

void Service::add(const GroupMember& member) {
  const auto added = std::make_shared<Member>();
  added->recipient = runtime_->bind(member.env, member.path, member.uid);
  added->hash = stable_hash(member.env.name + member.path);
  members_[member.key()] = {++changes_, added};
  snapshot_ = nullptr;
}

void Service::drop(const GroupMember& member, bool /*lapsed*/) {
  members_.erase(member.key());
  ++changes_;
  snapshot_ = nullptr;
}

void Service::changed() {
  std::unique_lock lock(mutex_);
  ++changes_;
  std::vector<Observer> observers = std::exchange(observers_, {});
  lock.unlock();
  for (Observer& observer : observers) observe(std::move(observer));
}

std::shared_ptr<const Service::Members> Service::snapshot() {
  const std::scoped_lock lock(mutex_);
  if (refusal_ && refusal_->code() != ErrorCode::unreachable) return std::make_shared<Members>();
  if (snapshot_) return snapshot_;
  std::map<std::uint64_t, std::shared_ptr<Member>> by_age;
  for (const auto& [key, member] : members_) by_age.insert(member);
  Members members;
  for (auto& [age, member] : by_age) members.push_back(std::move(member));
  return snapshot_ = std::make_shared<Members>(std::move(members));
}

void Service::observe(Observer observer) {
  while (!observer.answer->done()) {
    std::unique_lock lock(mutex_);
    const std::uint64_t changes = changes_;
    lock.unlock();
    if (answers(observer)) return;

    lock.lock();
    if (changes != changes_) continue;
    if (observers_.size() == observers_.capacity()) {
      std::erase_if(observers_, [](const Observer& each) { return each.answer->done(); });
      observers_.reserve(2 * observers_.size());
    }
    return observers_.push_back(std::move(observer));
  }
}

// One that waits for a change outlasts an outage, and hears of the members that are lost in it.
bool Service::answers(const Observer& observer) {
  std::unique_lock lock(mutex_);
  const std::optional<Error> refusal = refusal_;
  const bool had_a_list = known() || last_loss_;
  lock.unlock();
  if (observer.unlike ? !had_a_list : !known()) return false;

  const std::shared_ptr<const Members> members = candidates(observer.key);
  const bool waits_it_out = observer.unlike && refusal && refusal->code() == ErrorCode::unreachable;
  if (refusal && members->empty() && !waits_it_out) return observer.answer->fail(*refusal), true;

  Refs refs;
  for (const auto& member : *members) refs.emplace_back(member->recipient);
  Refs sorted = refs;
  std::ranges::sort(sorted);
  if (sorted == observer.unlike) return false;
  return fulfil(*observer.answer, std::move(refs)), true;
}

}  // namespace askbus::detail
