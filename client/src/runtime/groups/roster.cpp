#include "runtime/groups/roster.hpp"

#include "runtime/lookup.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
Roster::~Roster() {
  for (const auto& [key, seat] : seats_) {
    if (seat.watch) seat.watch->cancel("nobody follows the group any more");
  }
}

void Roster::listed(const std::vector<GroupMember>& members) {
  const bool is_first = !had_news_.exchange(true);
  admit(members, false);
  if (is_first) changed();
}

void Roster::admit(const std::vector<GroupMember>& members, bool they_answer) {
  std::vector<std::tuple<Key, std::shared_ptr<Recipient>, std::shared_ptr<Pending>>> watches;
  std::vector<GroupMember> doubtful;
  std::unique_lock lock(mutex_);
  // A broker may list an env that is frozen. It must answer before it gets traffic, unless there is nobody else.
  const bool denied = last_loss_ && last_loss_->code() == ErrorCode::denied;
  const bool worth_a_try = they_answer || (deserted() && !denied);
  for (const GroupMember& member : members) {
    if (closed_ || member.env == runtime_->id()) continue;
    const auto [entry, is_new] = seats_.try_emplace(member.key(), Seat{member});
    Seat& seat = entry->second;
    if (seat.watch) continue;
    if (seat.inquiry == Inquiry::asked || worth_a_try) seat.inquiry = Inquiry::listed;
    if (is_new || worth_a_try) {
      const auto ticket =
          runtime_->bind(seat.member.env, concat("/system/", ticket_name(member.id)), seat.member.ticket_uid);
      seat.watch = make_promise(ticket, {}, forever);
      watches.emplace_back(entry->first, ticket, seat.watch);
      set_standing(seat.member, Standing::up);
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
      set_standing(seat->second.member, Standing::gone);
      seats_.erase(seat);
    }
    lock.unlock();
    watch ? watch->cancel("it has been expelled") : changed();
  }
}

void Roster::doubt() {
  const std::scoped_lock lock(mutex_);
  known_ = closed_;
  plan_inquiry();
}

bool Roster::take_answer() {
  had_a_list_ = true;
  std::erase_if(seats_, [this](const auto& entry) {
    const Seat& seat = entry.second;
    const bool gone = !seat.watch && seat.inquiry == Inquiry::asked;
    if (gone) set_standing(seat.member, Standing::gone);
    return gone;
  });
  return !inquiry_planned_ || known_;
}

void Roster::watch(const Key& key, Recipient& ticket, const std::shared_ptr<Pending>& watch) {
  watch->then_at_once(make_job([weak = weak_self(), key, &ended = *watch] {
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
  set_standing(seat.member, lapsed ? Standing::lapsed : Standing::gone);
  if (lapsed) {
    last_loss_ = cause->reworded(cause->what(), false);
    seat.inquiry = Inquiry::due;
    // It may be this env that is cut off, so only a fresh list can show that the member is gone.
    if (cause->code() == ErrorCode::unreachable) known_ = closed_;
    plan_inquiry();
  } else {
    last_loss_.reset();
    seats_.erase(key);
  }
  lock.unlock();
  changed();
}

void Roster::probe(const GroupMember& member) {
  const std::shared_ptr<Pending> answer = reach(*runtime_, member.env);
  answer->then_at_once(make_job([weak = weak_self(), member, &ended = *answer] {
    const auto self = weak.lock();
    if (!self) return;
    {
      const std::scoped_lock lock(self->mutex_);
      const auto seat = self->seats_.find(member.key());
      if (seat == self->seats_.end()) return;
      seat->second.probing = false;
      if (ended.cause() != nullptr) return self->plan_inquiry();
    }
    self->admit({member}, true);
  }));
}

// A broker says nothing new of a member whose link to it never broke, so it is asked: at once, and then ever more
// seldom.
void Roster::plan_inquiry() {
  if (closed_ || std::exchange(inquiry_planned_, true)) return;
  const Duration heartbeat = runtime_->options().heartbeat;
  const TimePoint now = runtime_->now();
  pause_ = now > last_inquiry_ + 2 * heartbeat ? Duration() : std::clamp(2 * pause_, heartbeat / 16, heartbeat);
  run_at(runtime_->engine(), now + pause_, [weak = weak_self()] {
    if (const auto self = weak.lock()) self->inquire();
  });
}

void Roster::inquire() {
  {
    const std::scoped_lock lock(mutex_);
    inquiry_planned_ = false;
    last_inquiry_ = runtime_->now();
    for (auto& [key, seat] : seats_) seat.inquiry = Inquiry::asked;
  }
  follow();
}

}  // namespace askbus::detail
