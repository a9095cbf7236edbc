#include "ask/streams/stream_pipe.hpp"

#include "ask/absent_recipient.hpp"
#include "ask/current_turn.hpp"
#include "ask/interception.hpp"
#include "ask/mail.hpp"
#include "ask/streams/encoded_items.hpp"

namespace askbus::detail {
namespace {

/// For what holds users' objects, whose destructors must not run on the poll loop.
template <class Remains>
void dispose_of(Remains remains, Runtime* runtime) {
  if (!this_thread().runs_user_code && runtime != nullptr)
    run_on(*runtime->engine().pool(), [kept = std::move(remains)] {});
}

/// A wait that began before the stream had an env would run its callback on this very thread.
void wake(const std::shared_ptr<Pending>& waiter, Runtime* runtime) {
  if (waiter->target() || this_thread().runs_user_code || runtime == nullptr) return waiter->reply({});
  run_on(*runtime->engine().pool(), [waiter] { waiter->reply({}); });
}

}  // namespace

StreamPipe::StreamPipe(std::shared_ptr<Runtime> runtime, std::size_t first_window)
    : runtime_(std::move(runtime)), window_(first_window) {
  if (runtime_) window_.share_budget(runtime_->counters().stream_windows);
}

void StreamPipe::set_source(std::shared_ptr<StreamSource> source, bool waits) {
  source_ = std::move(source);
  if (waits) window_.close();
}

void StreamPipe::join_env(const std::shared_ptr<Runtime>& runtime) {
  const std::scoped_lock lock(mutex_);
  if (runtime_) return;
  runtime_ = runtime;
  window_.share_budget(runtime_->counters().stream_windows);
}

std::shared_ptr<Runtime> StreamPipe::runtime() const {
  const std::scoped_lock lock(mutex_);
  return runtime_;
}

void StreamPipe::keep_until_end(std::shared_ptr<const Origin> origin) {
  std::unique_lock lock(mutex_);
  if (!has_ended_) return origin_.swap(origin);
  const std::optional<Error> failure = failure_ ? std::optional(*failure_) : std::nullopt;
  lock.unlock();
  if (failure) Interception::note_failure(origin.get(), *failure);
}

bool StreamPipe::write(const Payload& item) {
  // With the store in drain(), after which nothing but the producer writes to the sink.
  if (is_direct_.load(std::memory_order_acquire) && sink_->has_room()) {
    sink_->write(encodable(item));
    return sink_->has_room();
  }
  std::unique_ptr<Mail> mail = box_message(item);
  mail->bytes += mail_overhead(false);
  std::unique_lock lock(mutex_);
  if (has_ended_) return false;
  is_direct_.store(false, std::memory_order_relaxed);  // Only the producer reads it without the lock.
  has_objects_ = true;
  window_.note_written(mail->bytes);
  const bool room = !sink_ && window_.has_room();
  if (!room) window_.note_blocked();
  items_.push(std::move(mail));
  if (sink_) {
    drain(lock);
    return has_room();
  }
  const std::shared_ptr<Pending> reader = std::exchange(reader_, {}).lock();
  lock.unlock();
  if (reader) reader->reply({});
  return room;
}

bool StreamPipe::write_encoded(std::string_view envelopes, std::uint32_t count, std::size_t cost,
                               std::size_t last_cost) {
  std::unique_ptr<EncodedItems> fresh = std::make_unique<EncodedItems>();
  if (!fresh->takes(envelopes)) fresh->add(envelopes, count, cost);  // Without the lock.
  std::unique_lock lock(mutex_);
  if (has_ended_) return true;
  if (window_.written() + cost - last_cost >= window_.limit()) return false;
  window_.note_written(cost);
  if (fresh->count > 0) {
    items_.push(std::move(fresh));
  } else {
    if (items_.empty() || !static_cast<EncodedItems&>(items_.back()).takes(envelopes)) items_.push(std::move(fresh));
    static_cast<EncodedItems&>(items_.back()).add(envelopes, count, cost);
  }
  sink_ ? drain(lock) : settle(lock);
  return true;
}

void StreamPipe::note_blocked(std::size_t largest) {
  std::unique_lock lock(mutex_);
  window_.set_largest(largest);
  window_.note_blocked();
  settle(lock);
}

bool StreamPipe::has_room() const {
  const std::scoped_lock lock(mutex_);
  return has_room_locked();
}

std::uint64_t StreamPipe::written() const {
  const std::scoped_lock lock(mutex_);
  return window_.written();
}

std::uint64_t StreamPipe::unread() const {
  const std::scoped_lock lock(mutex_);
  return window_.unread();
}

std::shared_ptr<Outcome<void>> StreamPipe::room() {
  const auto waiter = make_promise(anchor(), "its reader", forever);
  std::unique_lock lock(mutex_);
  const bool waits = !has_ended_ && !has_room_locked();
  if (waits) producers_.add(waiter);
  lock.unlock();
  if (!waits) waiter->reply({});
  return waiter;
}

bool StreamPipe::claim(std::uint32_t generation) {
  std::unique_lock lock(mutex_);
  if (generation != generation_ || std::exchange(is_claimed_, true)) return false;
  settle(lock);
  return true;
}

std::shared_ptr<StreamHandle> StreamPipe::unclaim(IntrusiveQueue<Mail>& unread, std::size_t bytes_read) {
  const std::scoped_lock lock(mutex_);
  is_claimed_ = false;
  items_.prepend(unread);
  window_.note_read(bytes_read);
  return std::make_shared<StreamHandle>(shared_from_this(), ++generation_);
}

Payload StreamPipe::encodable(Payload item) const {
  const Type* const type = item_type_.load(std::memory_order_relaxed);  // It is a constant, and set before any claim.
  if (item.type == nullptr || type == nullptr) return item;
  return {.type = type, .object = item.object};
}

StreamPipe::Taken StreamPipe::take(IntrusiveQueue<Mail>& items, std::size_t bytes_read) {
  std::unique_lock lock(mutex_);
  window_.note_read(bytes_read);
  if (items.empty()) items.append(items_);
  Taken taken{.has_ended = has_ended_ && items.empty(), .report_at = window_.size() / 4};
  if (taken.has_ended && failure_) taken.failure = *failure_;
  if (items.empty()) window_.note_starved();
  settle(lock);
  return taken;
}

void StreamPipe::tell_when_ready(const std::shared_ptr<Pending>& waiter, Duration limit, bool is_ready) {
  std::shared_ptr<Recipient> about = anchor();
  if (!about && limit != forever)
    throw Error(ErrorCode::invalid_argument, "a time limit needs a stream that belongs to an env");
  Pending::start(waiter, std::move(about), "a stream", is_ready ? forever : limit);
  std::unique_lock lock(mutex_);
  is_ready = is_ready || has_ended_ || !items_.empty();
  const std::shared_ptr<Pending> replaced = std::exchange(reader_, is_ready ? nullptr : waiter).lock();
  lock.unlock();
  if (replaced) replaced->cancel("a later next() has replaced it");
  if (is_ready) waiter->reply({});
}

void StreamPipe::pour_into(std::shared_ptr<StreamSink> sink) {
  std::unique_lock lock(mutex_);
  sink_ = std::move(sink);
  drain(lock);
}

void StreamPipe::pump() {
  std::unique_lock lock(mutex_);
  if (sink_) drain(lock);
}

void StreamPipe::cancel(std::optional<std::uint32_t> generation) {
  std::unique_lock lock(mutex_);
  if (withdrawn() || generation_ != generation.value_or(generation_)) return;
  Asks dependents = withdraw(!has_ended_);  // What a producer has asked for outlives its normal end.
  const bool cuts_short = !std::exchange(has_ended_, true);
  if (cuts_short || !items_.empty())
    failure_ = std::make_unique<Error>(ErrorCode::cancelled, "its reader has dropped it", true);
  auto unread = std::make_unique<IntrusiveQueue<Mail>>(std::move(items_));
  const std::shared_ptr<StreamSource> source = std::move(source_);
  const std::shared_ptr<const Origin> origin = std::move(origin_);
  const std::shared_ptr<Runtime> runtime = has_objects_ && !unread->empty() ? runtime_ : nullptr;
  settle(lock);

  if (origin) Interception::note_failure(origin.get(), *failure_);
  if (source) source->drop();
  Pending::cancel_all(std::move(dependents), "the stream's reader has gone");
  dispose_of(std::move(unread), runtime.get());
}

void StreamPipe::end(const Error* failure) {
  std::unique_lock lock(mutex_);
  if (std::exchange(has_ended_, true)) return;
  if (failure != nullptr) failure_ = std::make_unique<Error>(failure->reworded(failure->what(), true));
  const std::shared_ptr<StreamSource> source = std::move(source_);
  const std::shared_ptr<const Origin> origin = std::move(origin_);
  sink_ ? drain(lock) : settle(lock);
  if (failure != nullptr) Interception::note_failure(origin.get(), *failure);
}

// Passes on what the sink has room for, unless another thread is doing so. It releases the lock.
void StreamPipe::drain(std::unique_lock<SpinLock>& lock) {
  if (is_draining_) return lock.unlock();
  if (has_objects_ && !items_.empty() && !this_thread().runs_user_code) {
    lock.unlock();
    return run_on(*runtime_->engine().pool(), [self = shared_from_this()] { self->pump(); });
  }

  is_draining_ = true;
  while (!items_.empty() && sink_->has_room()) {
    IntrusiveQueue<Mail> first;
    first.push(items_.pop());
    lock.unlock();
    std::size_t bytes = 0;
    do {
      sink_->write(encodable(first.front().front()));
      bytes += pop_item(first);
    } while (!first.empty() && sink_->has_room());
    lock.lock();
    window_.note_read(bytes);
    if (!withdrawn()) items_.prepend(first);
  }
  is_draining_ = false;
  if (items_.empty() && sink_->has_room()) window_.note_starved();
  if (items_.empty()) is_direct_.store(true, std::memory_order_release);

  const bool ends = has_ended_ && items_.empty() && !withdrawn() && !std::exchange(sink_has_ended_, true);
  const std::optional<Error> failure = ends && failure_ ? std::optional(*failure_) : std::nullopt;
  const std::shared_ptr<StreamPipe> self =
      ends ? shared_from_this() : nullptr;  // The sink may have the last hold on it.
  settle(lock);
  if (ends) sink_->end(failure ? &*failure : nullptr);
}

// Tells those at both ends what has changed for them. It releases the lock.
void StreamPipe::settle(std::unique_lock<SpinLock>& lock) {
  const bool has_more_credit = is_claimed_ && !has_ended_ && window_.review();
  const std::shared_ptr<StreamSource> source = has_more_credit ? source_ : nullptr;
  const std::uint64_t limit = window_.limit();
  const std::shared_ptr<Pending> reader = has_ended_ || !items_.empty() ? std::exchange(reader_, {}).lock() : nullptr;
  const bool wakes = !producers_.empty() && (has_ended_ || has_room_locked());
  const auto producers = wakes ? producers_.take() : Asks();
  Runtime* const runtime = runtime_.get();
  lock.unlock();
  if (source) source->allow(limit);
  if (reader) wake(reader, runtime);
  for (const auto& producer : producers) wake(producer, runtime);
}

bool StreamPipe::has_room_locked() const {
  return sink_ ? items_.empty() && !is_draining_ && sink_->has_room() : window_.has_room();
}

std::shared_ptr<Recipient> StreamPipe::anchor() {
  if (const LocalSender* const endpoint = current_turn().sender) join_env(endpoint->shared_runtime());
  const std::scoped_lock lock(mutex_);
  if (!anchor_ && runtime_) anchor_ = about(*runtime_);
  return anchor_;
}

}  // namespace askbus::detail
