#include "groups/member_view.hpp"

#include "system/lookup.hpp"

namespace askbus::detail {

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
MemberView::~MemberView() {
  for (const auto& [key, entry] : entries_) {
    if (entry.watch) entry.watch->cancel("nobody follows the group any more");
  }
}

void MemberView::listed(const std::vector<GroupMember>& members) {
  const bool is_first = !had_news_.exchange(true);
  admit(members, false);
  if (is_first) changed();
}

void MemberView::admit(const std::vector<GroupMember>& members, bool they_answer) {
  std::vector<std::tuple<Key, std::shared_ptr<Recipient>, std::shared_ptr<Pending>>> watches;
  std::vector<GroupMember> doubtful;
  std::unique_lock lock(mutex_);
  // A broker may list an env that is frozen. It must answer before it gets traffic, unless there is nobody else.
  const bool denied = last_loss_ && last_loss_->code() == ErrorCode::denied;
  const bool worth_a_try = they_answer || (deserted() && !denied);
  for (const GroupMember& member : members) {
    if (closed_ || member.env == runtime_.id()) continue;
    const auto [place, is_new] = entries_.try_emplace(member.key(), Entry{member});
    Entry& entry = place->second;
    if (entry.watch) continue;
    if (entry.inquiry == Inquiry::asked || worth_a_try) entry.inquiry = Inquiry::listed;
    if (is_new || worth_a_try) {
      const auto ticket =
          runtime_.bind(entry.member.env, concat("/system/", ticket_name(member.id)), entry.member.ticket_uid);
      entry.watch = make_promise(ticket, {}, forever);
      watches.emplace_back(place->first, ticket, entry.watch);
      set_status(entry.member, Status::up);
    } else if (!std::exchange(entry.probing, true)) {
      doubtful.push_back(member);
    }
  }
  lock.unlock();

  for (const auto& [key, ticket, each] : watches) watch(key, *ticket, each);
  for (const GroupMember& member : doubtful) probe(member);
  if (!watches.empty()) changed();
}

void MemberView::expelled(const std::vector<GroupMember>& members) {
  for (const GroupMember& member : members) {
    std::unique_lock lock(mutex_);
    const auto entry = entries_.find(member.key());
    if (entry == entries_.end()) continue;
    const std::shared_ptr<Pending> watch = entry->second.watch;
    if (!watch) {
      set_status(entry->second.member, Status::gone);
      entries_.erase(entry);
    }
    lock.unlock();
    watch ? watch->cancel("it has been expelled") : changed();
  }
}

void MemberView::doubt() {
  const std::scoped_lock lock(mutex_);
  known_ = closed_;
  plan_inquiry();
}

bool MemberView::take_answer() {
  had_a_list_ = true;
  std::erase_if(entries_, [this](const auto& each) {
    const Entry& entry = each.second;
    const bool gone = !entry.watch && entry.inquiry == Inquiry::asked;
    if (gone) set_status(entry.member, Status::gone);
    return gone;
  });
  return !inquiry_planned_ || known_;
}

void MemberView::watch(const Key& key, Recipient& ticket, const std::shared_ptr<Pending>& watch) {
  watch->then_at_once(make_job([weak = weak_self(), key, &ended = *watch] {
    if (const auto self = weak.lock()) self->watch_ended(key, ended.cause());
  }));
  ticket.signal(Signal::watch, watch);
}

void MemberView::watch_ended(const Key& key, const Error* cause) {
  const bool lapsed =
      cause != nullptr && cause->code() != ErrorCode::shutting_down && cause->code() != ErrorCode::cancelled;
  std::unique_lock lock(mutex_);
  Entry& entry = entries_.at(key);
  const std::shared_ptr<Pending> ended = std::move(entry.watch);
  set_status(entry.member, lapsed ? Status::lapsed : Status::gone);
  if (lapsed) {
    last_loss_ = cause->reworded(cause->what(), false);
    entry.inquiry = Inquiry::due;
    // It may be this env that is cut off, so only a fresh list can show that the member is gone.
    if (cause->code() == ErrorCode::unreachable) known_ = closed_;
    plan_inquiry();
  } else {
    last_loss_.reset();
    entries_.erase(key);
  }
  lock.unlock();
  changed();
}

void MemberView::probe(const GroupMember& member) {
  const std::shared_ptr<Pending> answer =
      identify_at(runtime_.bind(member.env, std::string(lookup_path), 0), "/system", runtime_.options().connect_timeout)
          .state();
  answer->then_at_once(make_job([weak = weak_self(), member, &ended = *answer] {
    const auto self = weak.lock();
    if (!self) return;
    {
      const std::scoped_lock lock(self->mutex_);
      const auto entry = self->entries_.find(member.key());
      if (entry == self->entries_.end()) return;
      entry->second.probing = false;
      if (ended.cause() != nullptr) return self->plan_inquiry();
    }
    self->admit({member}, true);
  }));
}

// A broker says nothing new of a member whose link to it never broke, so it is asked: at once, and then ever more
// seldom.
void MemberView::plan_inquiry() {
  if (closed_ || std::exchange(inquiry_planned_, true)) return;
  const Duration heartbeat = runtime_.options().heartbeat;
  const TimePoint now = runtime_.now();
  pause_ = now > last_inquiry_ + 2 * heartbeat ? Duration() : std::clamp(2 * pause_, heartbeat / 16, heartbeat);
  run_at(runtime_.engine(), now + pause_, [weak = weak_self()] {
    if (const auto self = weak.lock()) self->inquire();
  });
}

void MemberView::inquire() {
  {
    const std::scoped_lock lock(mutex_);
    inquiry_planned_ = false;
    last_inquiry_ = runtime_.now();
    for (auto& [key, entry] : entries_) entry.inquiry = Inquiry::asked;
  }
  follow();
}

}  // namespace askbus::detail
