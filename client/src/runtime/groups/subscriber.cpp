#include "runtime/groups/subscriber.hpp"

#include "runtime/runtime.hpp"

namespace askbus::detail {

Subscriber::Subscriber(std::shared_ptr<Cell> cell)
    : Recipient(cell->shared_runtime(), cell->path(), cell->uid()), cell_(std::move(cell)) {}

Subscriber::Posted Subscriber::post(std::unique_ptr<Mail>& mail, bool past_hard_limit) {
  if (cell_->told_to_stop()) return {};
  if (stalled_ && count_as_missed(*mail, false)) {
    const std::string wait = format_duration(runtime().options().stall_timeout);
    return {.missed = Error(ErrorCode::overloaded,
                            concat("the subscriber is full, and has not moved for ", wait, " (stall_timeout)"))};
  }
  const Inbox::Posted posted = cell_->post(mail, past_hard_limit);
  if (!posted.taken) count_as_missed(*mail, true);
  if (posted.crowded || !posted.taken) start_looking();
  return {.crowded = posted.crowded, .missed = posted.taken ? std::nullopt : std::optional(cell_->inbox().refusal())};
}

void Subscriber::tell_when_room(const std::shared_ptr<Pending>& waiter) {
  std::unique_lock lock(mutex_);
  const bool room = has_room();
  if (!room) waiters_.add(waiter);
  lock.unlock();
  room ? waiter->reply({}) : start_looking();
}

// One that was not refused is missed only if the subscriber is still stalled.
bool Subscriber::count_as_missed(const Mail& mail, bool refused) {
  const std::scoped_lock lock(mutex_);
  if (!refused && !stalled_) return false;
  add_to_missed({.topic = mail.context.origin->topic, .count = mail.count});
  return true;
}

void Subscriber::tell(const Missed& missed) {
  if (missed.exact && missed.count == 0) return;
  std::unique_lock lock(mutex_);
  if (!stalled_ && !overflows()) return post(missed);
  add_to_missed(missed);
  lock.unlock();
  start_looking();
}

void Subscriber::add_to_missed(const Missed& missed) {
  constexpr std::size_t most_topics = 1024;
  Missed& sum = missed_[missed_.size() < most_topics || missed_.contains(missed.topic) ? missed.topic : "*"];
  sum.count += missed.count;
  sum.exact = sum.exact && missed.exact;
}

void Subscriber::post(Missed missed) {
  const auto origin = std::make_shared<const Origin>(Origin{.topic = missed.topic});
  std::unique_ptr<Mail> mail = box<Missed>(&missed);
  mail->context.origin = origin;
  cell_->post(mail, true);
}

void Subscriber::start_looking() {
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(looking_, true)) return;
    progress_ = cell_->pressure().progress;
    moved_ = runtime().now();
  }
  look_later();
}

// NOLINTNEXTLINE(misc-no-recursion): look() comes back here only after a timer, not from within this call
void Subscriber::look_later() {
  const auto drained = make_promise(cell_, {}, std::max<Duration>(runtime().options().stall_timeout / 4, Duration(1)));
  drained->then_at_once(make_job([self = shared_from_this(), &ended = *drained] {
    self->look(ended.cause() == nullptr || ended.cause()->code() != ErrorCode::timeout);
  }));
  cell_->tell_when_room(drained);
}

void Subscriber::look(bool drained) {
  std::unique_lock lock(mutex_);
  const TimePoint now = runtime().now();
  const std::uint64_t progress = cell_->pressure().progress;
  if (std::exchange(progress_, progress) != progress) moved_ = now;
  const bool stands_still = now - moved_ >= runtime().options().stall_timeout;
  drained = drained || (stands_still && cell_->has_room());
  const bool stalled = stands_still && !drained;
  if (!stalled) report_what_was_missed();  // First, so that it is ahead of the next publication.
  stalled_ = stalled;
  looking_ = !drained;
  const auto waiters = drained || stalled ? waiters_.take() : std::vector<std::shared_ptr<Pending>>();
  lock.unlock();

  for (const auto& waiter : waiters) waiter->reply({});
  if (!drained) look_later();
}

void Subscriber::report_what_was_missed() {
  for (const auto& [topic, sum] : std::exchange(missed_, {})) post({topic, sum.count, sum.exact});
}

std::shared_ptr<Subscriber> Audience::fullest() const {
  std::shared_ptr<Subscriber> found;
  for (const auto& each : subscribers) {
    if (!each->has_room() && (!found || each->pressure().load > found->pressure().load)) found = each;
  }
  return found;
}

}  // namespace askbus::detail
