#include "runtime/groups/roster.hpp"

#include "runtime/lookup.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {

Roster::Roster(std::shared_ptr<Runtime> runtime, Request request, std::shared_ptr<WaitingRoom> room)
    : Listing(std::move(request)), runtime_(std::move(runtime)), room_(std::move(room)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
Roster::~Roster() {
  if (const auto directory = runtime_->directory()) directory->withdraw(request().id);
  for (const auto& [key, seat] : seats_) {
    if (seat.watch) seat.watch->cancel("nobody follows the group any more");
  }
}

void Roster::follow() {
  if (const auto directory = runtime_->directory()) return directory->enlist(shared_from_this());
  if (request().kind == GroupKind::topic || request().cluster == default_cluster) return settled(std::nullopt);
  settled(
      Error(ErrorCode::not_found, concat("this env has no brokers, so its only cluster is ", quote(default_cluster))));
}

void Roster::close(const Error& why) {
  {
    const std::scoped_lock lock(mutex_);
    closed_ = known_ = true;
    refusal_ = why;
  }
  room_->move_up();
  changed();
}

void Roster::admit(const std::vector<GroupMember>& members, bool they_answer) {
  std::vector<std::tuple<Key, std::shared_ptr<Recipient>, std::shared_ptr<Pending>>> watches;
  std::vector<GroupMember> doubtful;
  std::unique_lock lock(mutex_);
  // A broker may list an env that is frozen. It must answer before it gets traffic, unless a service has nobody else.
  const bool denied = last_loss_ && last_loss_->code() == ErrorCode::denied;
  const bool worth_a_try = they_answer || (request().kind == GroupKind::service && deserted() && !denied);
  for (const GroupMember& member : members) {
    if (closed_ || member.env == runtime_->id()) continue;
    const auto [entry, is_new] = seats_.try_emplace(member.key(), Seat{member});
    Seat& seat = entry->second;
    if (seat.watch) continue;
    if (is_new || worth_a_try) {
      const auto ticket =
          runtime_->bind(seat.member.env, concat("/system/", ticket_name(member.id)), seat.member.ticket_uid);
      seat.watch = make_promise(ticket, {}, forever);
      watches.emplace_back(entry->first, ticket, seat.watch);
      add(seat.member);
    } else if (!std::exchange(seat.probing, true)) {
      doubtful.push_back(member);
    }
  }
  lock.unlock();

  for (const auto& [key, ticket, each] : watches) watch(key, *ticket, each);
  for (const GroupMember& member : doubtful) probe(member);
  if (!watches.empty()) changed();
}

void Roster::expelled(const std::vector<GroupMember>& members) {
  for (const GroupMember& member : members) {
    std::unique_lock lock(mutex_);
    const auto seat = seats_.find(member.key());
    if (seat == seats_.end()) continue;
    const std::shared_ptr<Pending> watch = seat->second.watch;
    if (!watch) {
      forget(seat->second.member);
      seats_.erase(seat);
    }
    lock.unlock();
    if (watch) watch->cancel("it has been expelled");
  }
}

void Roster::settled(const std::optional<Error>& refusal) {
  {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    refusal_ = refusal;
    known_ = true;
  }
  room_->move_up();
  changed();
}

// From now on posts fail at once, since those to other topics would wait behind them.
void Roster::unanswered(const Error& why) {
  if (!known()) settled(why);
}

void Roster::watch(const Key& key, Recipient& ticket, const std::shared_ptr<Pending>& watch) {
  watch->then_at_once(make_job([weak = weak_from_this(), key, &ended = *watch] {
    if (const auto self = weak.lock()) self->watch_ended(key, ended.cause());
  }));
  ticket.signal(Signal::watch, watch);
}

void Roster::watch_ended(const Key& key, const Error* cause) {
  const bool lapsed =
      cause != nullptr && cause->code() != ErrorCode::shutting_down && cause->code() != ErrorCode::cancelled;
  std::unique_lock lock(mutex_);
  Seat& seat = seats_.at(key);
  const std::shared_ptr<Pending> ended = std::move(seat.watch);
  drop(seat.member, lapsed);
  if (lapsed) {
    last_loss_ = cause->reworded(cause->what(), false);
    // It may be this env that is cut off, so only a fresh list can show that the group is empty.
    if (deserted() && cause->code() == ErrorCode::unreachable) known_ = closed_;
    remember_lapse(key);
  } else {
    last_loss_.reset();
    seats_.erase(key);
  }
  lock.unlock();
  if (lapsed) follow_again();
  changed();
}

void Roster::probe(const GroupMember& member) {
  const std::shared_ptr<Pending> answer = reach(*runtime_, member.env);
  answer->then_at_once(make_job([weak = weak_from_this(), member, &ended = *answer] {
    const auto self = weak.lock();
    if (!self) return;
    {
      const std::scoped_lock lock(self->mutex_);
      const auto seat = self->seats_.find(member.key());
      if (seat == self->seats_.end()) return;
      seat->second.probing = false;
    }
    if (ended.cause() != nullptr) return self->follow_again();
    self->admit({member}, true);
  }));
}

void Roster::remember_lapse(const Key& key) {
  constexpr std::size_t lapses_to_remember = 1024;
  lapses_.push_back(key);
  if (lapses_.size() <= lapses_to_remember) return;
  if (const auto oldest = seats_.find(lapses_.front()); oldest != seats_.end() && !oldest->second.watch) {
    forget(oldest->second.member);
    seats_.erase(oldest);
  }
  lapses_.pop_front();
}

// A broker says nothing new of a member whose link to it never broke, so it is asked: once a heartbeat at most.
void Roster::follow_again() {
  const TimePoint now = runtime_->now();
  std::unique_lock lock(mutex_);
  if (closed_ || followed_again_ > now) return;
  followed_again_ = followed_again_ ? std::max(now, *followed_again_ + runtime_->options().heartbeat) : now;
  const Duration wait = *followed_again_ - now;
  lock.unlock();

  const auto pause = make_promise(about(*runtime_, {}), {}, wait);
  pause->then_at_once(make_job([weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->follow();
  }));
}

}  // namespace askbus::detail
