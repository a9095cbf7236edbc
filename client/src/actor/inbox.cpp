#include "actor/inbox.hpp"

#include <unordered_set>

#include "actor/queued_job.hpp"
#include "text.hpp"

namespace askbus::detail {
namespace {

// For the counts and flags that the mutex orders. A stale read is put right when the turn ends, under the mutex.
constexpr auto hint = std::memory_order_relaxed;

/// Senders that wait are let go only here, so that they wake up to a good stretch of room.
constexpr double low_water = 0.5;

}  // namespace

// `ending_` is read under the mutex, so a pill that is queued already cannot be missed.
Inbox::Admission Inbox::post(std::unique_ptr<Mail>& mail, Limit limit, bool unless_ending) {
  const std::scoped_lock lock(mutex_);
  if (mail_closed_ || (unless_ending && ending_) || is_at(limit, *mail)) return {};
  count_in(*mail);
  const bool schedule = takes_mail_ && !std::exchange(scheduled_, true);
  (schedule && mail_.empty() ? taken_ : mail_).push(std::move(mail));
  return {.taken = true, .schedule = schedule, .crowded = !has_room()};
}

void Inbox::count_in(const Mail& mail) {
  count_.store(count_.load(hint) + mail.count, hint);
  bytes_.store(bytes_.load(hint) + mail.bytes, hint);
  if (!mail.local) hard_bytes_.store(hard_bytes_.load(hint) + mail.bytes, hint);
}

bool Inbox::is_at(Limit limit, const Mail& mail) const {
  if (limit == Limit::none || (limit == Limit::overflow && !overflows())) return false;
  return count_.load(hint) + static_cast<std::size_t>(unanswered_.load(hint)) >= options_.hard_limit.messages ||
         (!mail.local && hard_bytes_.load(hint) >= options_.hard_limit.bytes);
}

void Inbox::mark_ending() {
  std::unique_lock lock(mutex_);
  ending_ = true;
  const std::unique_ptr<Job> job = extras_ ? std::move(extras_->when_ending) : nullptr;
  lock.unlock();
  if (job) job->run();
}

void Inbox::when_ending(std::unique_ptr<Job> job) {
  const std::scoped_lock lock(mutex_);
  extras().when_ending.swap(job);
}

Inbox::Admission Inbox::post(std::unique_ptr<Job>& job, Lane lane) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return {};
  const bool schedule = !std::exchange(scheduled_, true);
  if (schedule && lane == Lane::callbacks) {
    taken_callbacks_.push(std::move(job));
  } else {
    (lane == Lane::control ? control_ : callbacks_).push(std::move(job));
    (lane == Lane::control ? has_control_ : has_callbacks_).store(true, hint);
  }
  return {.taken = true, .schedule = schedule};
}

bool Inbox::add_watcher(std::shared_ptr<ReplyChannel> watcher) {
  std::vector<std::shared_ptr<ReplyChannel>> gone;  // Destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  auto& watchers = extras().watchers;
  const bool first = watchers.empty();
  sweep_if_full(watchers, [&gone](const auto& each) { return each->withdrawn() && gone.emplace_back(each); });
  watchers.push_back(std::move(watcher));
  return first;
}

std::vector<std::shared_ptr<ReplyChannel>> Inbox::take_watchers() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(extras().watchers, {});
}

Error Inbox::refusal() const {
  const std::scoped_lock lock(mutex_);
  if (extras_ && extras_->closed_because) return *extras_->closed_because;
  if (ending_) return {ErrorCode::stopped, "the endpoint is stopping"};
  return {ErrorCode::overloaded,
          concat("its inbox and unanswered asks are at the limit of ", options_.hard_limit.messages, " messages or ",
                 format_size(options_.hard_limit.bytes), " (hard_limit)")};
}

bool Inbox::has_room() const {
  return count_.load(hint) < options_.inbox_limit.messages && bytes_.load(hint) < options_.inbox_limit.bytes;
}

// Each sender may have had a window on its way when it was told to wait, however low this env's limits are.
bool Inbox::overflows() const {
  static const QueueLimit usual = EnvOptions().hard_limit;
  const std::size_t count = count_.load(hint) + static_cast<std::size_t>(unanswered_.load(hint));
  return count / 2 >= std::max(options_.hard_limit.messages, usual.messages) ||
         hard_bytes_.load(hint) / 2 >=
             std::max({options_.hard_limit.bytes, usual.bytes, 2 * options_.max_message_size});
}

Pressure Inbox::pressure() const {
  const std::size_t count = count_.load(hint);
  const std::size_t bytes = bytes_.load(hint);
  return {
      .load = fraction_of(options_.inbox_limit, count, bytes),
      .hard_load = fraction_of(options_.hard_limit, count + static_cast<std::size_t>(unanswered_.load(hint)), bytes),
      .progress = progress_.load(hint),
      .awaiting = awaiting_};
}

void Inbox::tell_when_room(const std::shared_ptr<Pending>& waiter) {
  {
    const std::scoped_lock lock(mutex_);
    if (!has_room()) return extras().waiters.add(waiter);
  }
  waiter->reply({});
}

bool Inbox::busy() const {
  const std::scoped_lock lock(mutex_);
  return scheduled_ || count_.load(hint) > 0;
}

std::size_t Inbox::count_waiting() const {
  const std::scoped_lock lock(mutex_);
  return count_.load(hint) - begun_.load(hint);
}

std::unique_ptr<Job> Inbox::next_control() {
  if (!has_control_.load(hint)) return nullptr;
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Job> job = control_.pop();
  has_control_.store(!control_.empty(), hint);
  return job;
}

std::unique_ptr<Job> Inbox::next_callback() {
  if (!mail_is_due_ && has_callbacks_.load(hint)) {
    const std::scoped_lock lock(mutex_);
    taken_callbacks_.append(callbacks_);
    has_callbacks_.store(false, hint);
    mail_is_due_ = true;
  }
  if (!taken_callbacks_.empty()) return taken_callbacks_.pop();
  mail_is_due_ = false;
  return nullptr;
}

Mail* Inbox::front() {
  if (taken_.empty() && count_.load(hint) > popped_count_) {
    std::unique_lock lock(mutex_);
    taken_.append(mail_);
    settle(lock);
  }
  if (taken_.empty()) return nullptr;
  begun_.store(popped_count_ + 1, hint);
  return &taken_.front();
}

void Inbox::put_first(IntrusiveQueue<Mail>& mails) {
  IntrusiveQueue<Mail> counted;
  const std::scoped_lock lock(mutex_);
  for (; !mails.empty(); counted.push(mails.pop())) count_in(mails.front());
  taken_.prepend(counted);
}

void Inbox::note_progress() { progress_.store(progress_.load(hint) + 1, hint); }

void Inbox::pop() {
  Mail& mail = taken_.front();
  note_progress();
  ++popped_count_;
  std::size_t bytes = mail.bytes;
  const bool local = mail.local;
  if (mail.count == 1) {
    taken_.pop();
  } else {
    mail.pop();
    bytes -= mail.bytes;
  }
  popped_bytes_ += bytes;
  if (!local) popped_hard_bytes_ += bytes;
}

void Inbox::let_go(std::size_t bytes) {
  if (!mail_closed_) popped_bytes_ += bytes;  // Closing has taken everything off the counts.
}

bool Inbox::has_messages() {
  bool found = false;
  for (IntrusiveQueue<Mail> queued = take_all(); !queued.empty(); taken_.push(queued.pop())) {
    found = found || queued.front().front().type != &QueuedJob::type;
  }
  return found;
}

std::vector<std::shared_ptr<Recipient>> Inbox::asking_endpoints() {
  std::vector<std::shared_ptr<Recipient>> found;
  std::unordered_set<const Recipient*> seen;
  for (IntrusiveQueue<Mail> queued = take_all(); !queued.empty(); taken_.push(queued.pop())) {
    const Mail& mail = queued.front();
    if (!mail.context.reply_to || mail.context.reply_to->withdrawn()) continue;
    std::shared_ptr<Recipient> sender = mail.context.from();
    if (sender && seen.insert(sender.get()).second) found.push_back(std::move(sender));
  }
  return found;
}

std::size_t Inbox::bring_forward(const Recipient& asker) {
  IntrusiveQueue<Mail> queued = take_all();
  IntrusiveQueue<Mail> overtaken;
  std::size_t count = 0;
  for (bool has_asked = false; !has_asked && !queued.empty();) {
    Mail& mail = queued.front();
    const std::shared_ptr<Recipient> sender = mail.context.from();
    const bool moves =
        sender && sender->uid() == asker.uid() && sender->env() == asker.env() && mail.front().name != poison_pill_type;
    has_asked = moves && mail.context.reply_to && !mail.context.reply_to->withdrawn();
    if (moves) count += mail.count;
    (moves ? taken_ : overtaken).push(queued.pop());
  }
  taken_.append(overtaken);
  taken_.append(queued);
  return count;
}

IntrusiveQueue<Mail> Inbox::take_all() {
  const std::scoped_lock lock(mutex_);
  taken_.append(mail_);
  return std::move(taken_);
}

bool Inbox::end_turn(bool takes_mail) {
  std::unique_lock lock(mutex_);
  takes_mail_ = takes_mail;
  const bool more = !control_.empty() || !callbacks_.empty() || !taken_callbacks_.empty() ||
                    (takes_mail && !(taken_.empty() && mail_.empty()));
  scheduled_ = more;
  settle(lock);
  return more;
}

IntrusiveQueue<Mail> Inbox::close_mail(const Error& why) {
  std::unique_lock lock(mutex_);
  mail_closed_ = true;
  extras().closed_because = why;
  IntrusiveQueue<Mail> queued(std::move(taken_));
  queued.append(mail_);
  popped_count_ = static_cast<std::uint32_t>(count_.load(hint));
  popped_bytes_ = bytes_.load(hint) + kept_bytes_;
  popped_hard_bytes_ = hard_bytes_.load(hint);
  settle(lock);
  return queued;
}

IntrusiveQueue<Job> Inbox::close() {
  IntrusiveQueue<Job> dropped(
      std::move(taken_callbacks_));  // Destroyed after the lock is released: it holds users' objects.
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  dropped.append(callbacks_);
  has_control_.store(false, hint);
  has_callbacks_.store(false, hint);
  return std::move(control_);
}

// Takes what has been handled off the counts, and lets waiting senders go. It releases the lock.
void Inbox::settle(std::unique_lock<SpinLock>& lock) {
  if (popped_count_ == 0 && popped_bytes_ == 0) return;
  const double handled = extras_ ? fraction_of(options_.inbox_limit, popped_count_, popped_bytes_) : 0;
  count_.store(count_.load(hint) - std::exchange(popped_count_, 0), hint);
  bytes_.store(bytes_.load(hint) + std::exchange(kept_bytes_, 0) - std::exchange(popped_bytes_, 0), hint);
  hard_bytes_.store(hard_bytes_.load(hint) - std::exchange(popped_hard_bytes_, 0), hint);
  begun_.store(0, hint);
  if (!extras_ || extras_->waiters.empty()) return;

  // Senders that look for themselves can keep it above the low water for ever, and those who wait must get a turn too.
  // So can suspended handlers, with nothing queued.
  extras_->handled_meanwhile += handled;
  const bool their_turn = has_room() && (extras_->handled_meanwhile >= 1 || count_.load(hint) == 0);
  if (pressure().load > low_water && !their_turn) return;
  extras_->handled_meanwhile = 0;
  const auto waiters = extras_->waiters.take();
  lock.unlock();
  wake_all(waiters);
}

Inbox::Extras& Inbox::extras() {
  if (!extras_) extras_ = std::make_unique<Extras>();
  return *extras_;
}

}  // namespace askbus::detail
