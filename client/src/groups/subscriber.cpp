#include "groups/subscriber.hpp"

namespace askbus::detail {
namespace {

class MissedMail final : public Mail {
 public:
  explicit MissedMail(Missed missed) : missed_(std::move(missed)) {}
  Payload front() override { return payload_of(missed_, message_type<Missed>); }

  bool excuse_unhandled(const Recipient& target) override {
    target.runtime().log().warning(target.path(), " has missed publications to ", quote(missed_.topic));
    return true;
  }

 private:
  Missed missed_;
};

}  // namespace

Subscriber::Subscriber(std::shared_ptr<Cell> cell)
    : Recipient(cell->shared_runtime(), cell->path(), cell->uid()), cell_(std::move(cell)) {}

Subscriber::Receipt Subscriber::post(std::unique_ptr<Mail>& mail, Limit limit) {
  if (cell_->stop_flags.stopping) return {};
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
  add_to_missed({.topic = mail.context.origin->topic, .count = mail.count});
  return true;
}

void Subscriber::tell(const Missed& missed) {
  if (missed.exact && missed.count == 0) return;
  std::unique_lock lock(mutex_);
  if (!stalled_ && !cell_->inbox.overflows()) return post(missed);
  add_to_missed(missed);
  lock.unlock();
  start_monitoring();
}

void Subscriber::add_to_missed(const Missed& missed) {
  constexpr std::size_t most_topics = 1024;
  Missed& sum = missed_[missed_.size() < most_topics || missed_.contains(missed.topic) ? missed.topic : "*"];
  sum.count += missed.count;
  sum.exact = sum.exact && missed.exact;
}

void Subscriber::post(Missed missed) {
  const auto origin = std::make_shared<const Origin>(Origin{.topic = missed.topic});
  std::unique_ptr<Mail> mail = std::make_unique<MissedMail>(std::move(missed));
  mail->context.origin = origin;
  cell_->post(mail, Limit::none);
}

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
  for (const auto& [topic, sum] : std::exchange(missed_, {})) post({topic, sum.count, sum.exact});
}

std::shared_ptr<Subscriber> SubscriberSet::fullest() const {
  std::shared_ptr<Subscriber> found;
  for (const auto& each : subscribers) {
    if (!each->has_room() && (!found || each->pressure().load > found->pressure().load)) found = each;
  }
  return found;
}

}  // namespace askbus::detail
