#include "groups/subscriber.hpp"

namespace askbus::detail {
Subscriber::Subscriber(std::shared_ptr<Cell> cell, bool drops_oldest)
    : Recipient(cell->shared_runtime(), cell->path(), cell->uid()),
      cell_(std::move(cell)),
      lossy_(drops_oldest ? std::make_shared<LossyQueue>(cell_) : nullptr) {}

Subscriber::Receipt Subscriber::post(std::unique_ptr<Mail>& mail, Limit limit) {
  if (cell_->stop_flags.stopping) return {};
  if (lossy_) {
    lossy_->post(std::move(mail));
    return {};
  }
  if (stalled_ && count_as_missed(*mail, false)) {
    const std::string wait = format_duration(runtime().options().stall_timeout);
    return {.missed = Error(ErrorCode::overloaded,
                            concat("the subscriber is full, and has not moved for ", wait, " (stall_timeout)"))};
  }
  const Inbox::Admission posted = cell_->post(mail, limit);
  if (!posted.taken) count_as_missed(*mail, true);
  if (posted.crowded || !posted.taken) start_monitoring();
  return {.crowded = posted.crowded, .missed = posted.taken ? std::nullopt : std::optional(cell_->inbox.refusal())};
}

void Subscriber::tell_when_room(const std::shared_ptr<Pending>& waiter) {
  std::unique_lock lock(mutex_);
  const bool room = has_room();
  if (!room) waiters_.add(waiter);
  lock.unlock();
  room ? waiter->reply({}) : start_monitoring();
}

// One that was not refused is missed only if the subscriber is still stalled.
bool Subscriber::count_as_missed(const Mail& mail, bool refused) {
  const std::scoped_lock lock(mutex_);
  if (!refused && !stalled_) return false;
  missed_.add({.topic = mail.context.origin->topic, .count = mail.count});
  return true;
}

void Subscriber::tell(const Missed& missed) {
  if (missed.exact && missed.count == 0) return;
  std::unique_lock lock(mutex_);
  if (!stalled_ && !cell_->inbox.overflows()) return post_notice(std::make_unique<MissedMail>(missed));
  missed_.add(missed);
  lock.unlock();
  start_monitoring();
}

void Subscriber::post_notice(std::unique_ptr<Mail> notice) { cell_->post(notice, Limit::none); }

void Subscriber::start_monitoring() {
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(monitoring_, true)) return;
    stall_ = {cell_->pressure().progress, runtime().now()};
  }
  check_later();
}

// NOLINTNEXTLINE(misc-no-recursion): check() comes back here only after a timer, not from within this call
void Subscriber::check_later() {
  const auto drained = make_promise(cell_, {}, std::max<Duration>(runtime().options().stall_timeout / 4, Duration(1)));
  drained->then_at_once(make_job([self = shared_from_this(), &ended = *drained] {
    self->check(ended.cause() == nullptr || ended.cause()->code() != ErrorCode::timeout);
  }));
  cell_->tell_when_room(drained);
}

void Subscriber::check(bool drained) {
  std::unique_lock lock(mutex_);
  const TimePoint now = runtime().now();
  stall_.sample(cell_->pressure().progress, now);
  const bool stands_still = stall_.stalled_for(now) >= runtime().options().stall_timeout;
  drained = drained || (stands_still && cell_->has_room());
  const bool stalled = stands_still && !drained;
  if (!stalled) report_what_was_missed();  // First, so that it is ahead of the next publication.
  stalled_ = stalled;
  monitoring_ = !drained;
  const auto waiters = drained || stalled ? waiters_.take() : std::vector<std::shared_ptr<Pending>>();
  lock.unlock();

  wake_all(waiters);
  if (!drained) check_later();
}

void Subscriber::report_what_was_missed() {
  for (IntrusiveQueue<Mail> notices = missed_.take(); !notices.empty();) post_notice(notices.pop());
}

std::shared_ptr<Subscriber> SubscriberSet::fullest() const {
  std::shared_ptr<Subscriber> found;
  for (const auto& each : subscribers) {
    if (!each->has_room() && (!found || each->pressure().load > found->pressure().load)) found = each;
  }
  return found;
}

}  // namespace askbus::detail
