#include "runtime/inbox.hpp"

#include <unordered_set>

#include "runtime/notice.hpp"
#include "text.hpp"

namespace askbus::detail {
namespace {

// For the counts and flags that the mutex orders. A stale read is put right when the turn ends, under the mutex.
constexpr auto hint = std::memory_order_relaxed;

/// Senders that wait are let go only here, so that they wake up to a good stretch of room.
constexpr double low_water = 0.5;

std::shared_ptr<Recipient> sender_of(const Mail& mail) {
  const Context& context = mail.context;
  return context.sender || !context.asker ? context.sender : context.asker->caller();
}

}  // namespace

Inbox::Posted Inbox::post(std::unique_ptr<Mail>& mail, bool past_hard_limit) {
  const std::scoped_lock lock(mutex_);
  return admit(mail, past_hard_limit);
}

// The flag is read under the mutex, so a pill that is queued already cannot be missed.
Inbox::Posted Inbox::post_unless_ending(std::unique_ptr<Mail>& mail, bool past_hard_limit) {
  const std::scoped_lock lock(mutex_);
  return ending_ ? Posted() : admit(mail, past_hard_limit);
}

Inbox::Posted Inbox::admit(std::unique_ptr<Mail>& mail, bool past_hard_limit) {
  const std::size_t count = count_.load(hint);
  if (mail_closed_) return {};
  if (!past_hard_limit && (count + static_cast<std::size_t>(unanswered_.load(hint)) >= options_.hard_limit.messages ||
                           (!mail->local && hard_bytes_.load(hint) >= options_.hard_limit.bytes))) {
    return {};
  }
  count_.store(count + mail->count, hint);
  bytes_.store(bytes_.load(hint) + mail->bytes, hint);
  if (!mail->local) hard_bytes_.store(hard_bytes_.load(hint) + mail->bytes, hint);
  const bool schedule = takes_mail_ && !std::exchange(scheduled_, true);
  (schedule && mail_.empty() ? taken_ : mail_).push(std::move(mail));
  return {.taken = true, .schedule = schedule, .crowded = !has_room()};
}

Inbox::Posted Inbox::post(std::unique_ptr<Job>& job, Lane lane) {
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

bool Inbox::add_watcher(std::shared_ptr<Asker> watcher) {
  std::vector<std::shared_ptr<Asker>> before;  // Those that have given up are destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  auto& watchers = rare().watchers;
  const bool first = watchers.empty();
  if (watchers.size() == watchers.capacity()) {
    before.swap(watchers);
    std::ranges::remove_copy_if(before, std::back_inserter(watchers), &Asker::withdrawn);
    watchers.reserve(2 * watchers.size());
  }
  watchers.push_back(std::move(watcher));
  return first;
}

std::vector<std::shared_ptr<Asker>> Inbox::take_watchers() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(rare().watchers, {});
}

Error Inbox::refusal() const {
  const std::scoped_lock lock(mutex_);
  if (rare_ && rare_->closed_because) return *rare_->closed_because;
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
    if (!has_room()) return rare().waiters.add(waiter);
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

bool Inbox::take_callbacks() {
  if (!has_callbacks_.load(hint)) return false;
  const std::scoped_lock lock(mutex_);
  taken_callbacks_.append(callbacks_);
  has_callbacks_.store(false, hint);
  return true;
}

Mail* Inbox::front() {
  if (taken_.empty() && count_.load(hint) > popped_count_) {
    std::unique_lock lock(mutex_);
    taken_.append(mail_);
    settle(lock);
  }
  if (taken_.empty()) return nullptr;
  begun_.store(static_cast<std::uint32_t>(popped_count_ + 1), hint);
  return &taken_.front();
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
  for (Chain<Mail> queued = take_all(); !queued.empty(); taken_.push(queued.pop())) {
    found = found || queued.front().front().type != &Notice::type;
  }
  return found;
}

std::vector<std::shared_ptr<Recipient>> Inbox::askers() {
  std::vector<std::shared_ptr<Recipient>> found;
  std::unordered_set<const Recipient*> seen;
  for (Chain<Mail> queued = take_all(); !queued.empty(); taken_.push(queued.pop())) {
    const Mail& mail = queued.front();
    if (!mail.context.asker || mail.context.asker->withdrawn()) continue;
    std::shared_ptr<Recipient> sender = sender_of(mail);
    if (sender && seen.insert(sender.get()).second) found.push_back(std::move(sender));
  }
  return found;
}

std::size_t Inbox::bring_forward(const Recipient& asker) {
  Chain<Mail> queued = take_all();
  Chain<Mail> overtaken;
  std::size_t count = 0;
  for (bool has_asked = false; !has_asked && !queued.empty();) {
    Mail& mail = queued.front();
    const std::shared_ptr<Recipient> sender = sender_of(mail);
    const bool moves =
        sender && sender->uid() == asker.uid() && sender->env() == asker.env() && mail.front().name != poison_pill_type;
    has_asked = moves && mail.context.asker && !mail.context.asker->withdrawn();
    if (moves) count += mail.count;
    (moves ? taken_ : overtaken).push(queued.pop());
  }
  taken_.append(overtaken);
  taken_.append(queued);
  return count;
}

Chain<Mail> Inbox::take_all() {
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

Chain<Mail> Inbox::close_mail(const Error& why) {
  std::unique_lock lock(mutex_);
  ending_ = true;
  mail_closed_ = true;
  rare().closed_because = why;
  Chain<Mail> queued(std::move(taken_));
  queued.append(mail_);
  popped_count_ = count_.load(hint);
  popped_bytes_ = bytes_.load(hint) + kept_bytes_;
  popped_hard_bytes_ = hard_bytes_.load(hint);
  settle(lock);
  return queued;
}

Chain<Job> Inbox::close() {
  Chain<Job> dropped(std::move(taken_callbacks_));  // Destroyed after the lock is released: it holds users' objects.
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
  const double handled = rare_ ? fraction_of(options_.inbox_limit, popped_count_, popped_bytes_) : 0;
  count_.store(count_.load(hint) - std::exchange(popped_count_, 0), hint);
  bytes_.store(bytes_.load(hint) + std::exchange(kept_bytes_, 0) - std::exchange(popped_bytes_, 0), hint);
  hard_bytes_.store(hard_bytes_.load(hint) - std::exchange(popped_hard_bytes_, 0), hint);
  begun_.store(0, hint);
  if (!rare_ || rare_->waiters.empty()) return;

  // Senders that look for themselves can keep it above the low water for ever, and those who wait must get a turn too.
  // So can suspended handlers, with nothing queued.
  rare_->handled_meanwhile += handled;
  const bool their_turn = has_room() && (rare_->handled_meanwhile >= 1 || count_.load(hint) == 0);
  if (pressure().load > low_water && !their_turn) return;
  rare_->handled_meanwhile = 0;
  const auto waiters = rare_->waiters.take();
  lock.unlock();
  for (const auto& waiter : waiters) waiter->reply({});
}

Inbox::Rare& Inbox::rare() {
  if (!rare_) rare_ = std::make_unique<Rare>();
  return *rare_;
}

}  // namespace askbus::detail
