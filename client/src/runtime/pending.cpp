// How a Pending starts and ends. pending_consumer.cpp has how its outcome is waited for and taken.
#include <askbus/detail/pending.hpp>

#include "runtime/cell.hpp"
#include "runtime/runtime.hpp"
#include "runtime/spare_ref.hpp"
#include "runtime/this_thread.hpp"

namespace askbus::detail {

bool Asker::add_dependent(const std::shared_ptr<Pending>& ask) {
  const std::scoped_lock lock(mutex_);
  if (cancelled_) return false;
  if (!dependents_) dependents_ = std::make_unique<WeakList<Pending>>();
  dependents_->add(ask);
  return true;
}

Asker::Asks Asker::withdraw(bool cancelled) {
  withdrawn_ = true;
  if (!cancelled) return {};
  cancelled_ = true;
  return dependents_ ? dependents_->take() : Asks();
}

Error Asker::as_told(const Error& cause, bool begun) {
  // The body is decoded after begin(), and if it does not fit the handler is not called.
  return cause.reworded(cause.what(), cause.may_have_run() || (begun && cause.code() != ErrorCode::bad_message));
}

Pending::~Pending() {
  Spares* const spares = this_thread().spares;
  if (spares == nullptr || !caller_) return;
  spares->target.keep(target_);
  spares->caller.keep(caller_);
}

void Pending::start_ask(Self self, const std::shared_ptr<Recipient>& target, const Payload& message, Cell* caller,
                        std::optional<Duration> limit, const Asker* handled) {
  constexpr Duration too_long_for_a_tick_to_matter = std::chrono::seconds(5);
  Pending& ask = *self;
  const Engine& engine = target->runtime().engine();
  Spares* const spares = this_thread().spares;
  ask.target_ = spares != nullptr && spares->target.is(target.get()) ? spares->target.take() : std::shared_ptr(target);
  ask.type_ =
      message.type != nullptr ? message.name : std::string_view(ask.text_ = message.name.substr(0, max_name_length));
  if (caller != nullptr)
    ask.caller_ = spares != nullptr && spares->caller.is(caller) ? spares->caller.take() : caller->shared_from_this();
  ask.is_ask_ = true;
  ask.inherited_ = handled != nullptr;
  const Duration usual = target->runtime().options().ask_timeout;
  ask.roughly_timed_ = !limit && !ask.inherited_ && usual >= too_long_for_a_tick_to_matter;
  const TimePoint now = ask.roughly_timed_ ? engine.rough_now() + engine.roughness() : engine.now();  // Never early.
  if (ask.inherited_) limit = handled->deadline() == never ? forever : handled->deadline() - now;
  ask.arm(self, now, limit.value_or(usual));
}

void Pending::start(Self self, std::shared_ptr<Recipient> target, std::string subject, Duration limit) {
  self->target_ = std::move(target);
  self->text_ = std::move(subject);
  if (limit != forever) self->arm(self, self->runtime()->now(), limit);
}

void Pending::start_join(Self self) {
  if (self->parts().empty()) return self->reply({});
  for (const auto& part : self->parts()) {
    if (!self->target_) self->target_ = part->target_;  // A part that belongs to no env has ended already.
  }
  const auto left = std::make_shared<std::atomic<std::size_t>>(self->parts().size());
  for (const std::shared_ptr<Pending>& part : self->parts()) {
    part->then_at_once(make_job([whole = self, part = part.get(), left] {
      if (part->cause() != nullptr) {
        const Error error = part->error();
        whole->fail(error.reworded(error.what(), error.may_have_run() || whole->parts().size() > 1));
      } else if (--*left == 0) {
        whole->reply({});
      }
    }));
  }
}

void Pending::arm(Self self, TimePoint now, Duration limit) {
  limit_ = std::max(limit, Duration());
  deadline_ = after(now, limit_);
  limit_.count() == 0 ? ring() : runtime()->engine().timers().arm(self, deadline_);
}

Duration Pending::time_left() const {
  const Engine& engine = runtime()->engine();
  return deadline_ - (roughly_timed_ ? engine.rough_now() : engine.now());
}

std::shared_ptr<Recipient> Pending::caller() const { return caller_; }

bool Pending::depart(Ledger& ledger, std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  if (done_) return false;
  ledger_ = &ledger;
  id_ = id;
  return may_have_run_ = true;
}

void Pending::keep_with(std::shared_ptr<Keeper> keeper) {
  const std::scoped_lock lock(mutex_);
  if (!done_) keeper_ = std::move(keeper);
}

bool Pending::hand_back(const Error& cause) {
  std::unique_lock lock(mutex_);
  if (!keeper_ || cause.may_have_run() || !keeper_->moves_after(cause)) return false;
  const std::shared_ptr<Keeper> keeper = keeper_;
  ledger_ = nullptr;
  may_have_run_ = false;
  lock.unlock();
  keeper->move(cause);
  return true;
}

bool Pending::begin() {
  const std::scoped_lock lock(mutex_);
  return !done_ && (may_have_run_ = true);
}

void Pending::reply(const Payload& value) {
  std::unique_lock lock(mutex_);
  if (done_) {
    if (is_ask_) ++runtime()->tally().late_replies;
    return;
  }
  try {
    if (!keep(value)) value.type == nullptr ? encoded_.append(value.body) : encoded_.append(to_raw(value).bytes);
  } catch (...) {
    cause_ = std::make_unique<Error>(ErrorCode::bad_message,
                                     concat("its reply does not fit: ", what(std::current_exception())), true);
  }
  finish(lock);
}

void Pending::fail(const Error& cause) {
  if (cause.code() == ErrorCode::timeout && !cause.may_have_run() && is_ask_ && runtime()->now() >= deadline_)
    return ring();  // Which names the limit.
  std::unique_lock lock(mutex_);
  if (done_) return;
  // With a ledger, the cause comes from the other env or the session, which know better what has run.
  cause_ = std::make_unique<Error>(as_told(cause, may_have_run_ && ledger_ == nullptr));
  finish(lock);
}

void Pending::cancel(std::string_view why) {
  Asks rest(parts().begin(), parts().end());  // First, as its end may let go of it.
  std::ranges::move(give_up(ErrorCode::cancelled, std::string(why)), std::back_inserter(rest));
  cancel_all(std::move(rest), why);
}

void Pending::cancel_all(Asks asks, std::string_view why) {
  while (!asks.empty()) {  // A chain of asks can be far deeper than the stack.
    const std::shared_ptr<Pending> ask = std::move(asks.back());
    asks.pop_back();
    std::ranges::move(ask->give_up(ErrorCode::cancelled, std::string(why)), std::back_inserter(asks));
    std::ranges::copy(ask->parts(), std::back_inserter(asks));
  }
}

// NOLINTNEXTLINE(misc-no-recursion): only as deep as when_all is nested
void Pending::fail_if_waiting_on(const Recipient& endpoint) {
  for (const auto& part : parts()) part->fail_if_waiting_on(endpoint);
  if (!is_ask_) return;
  if (const std::scoped_lock lock(mutex_);
      may_have_run_ || !(keeper_ ? keeper_->is_at(endpoint) : target_.get() == &endpoint))
    return;
  give_up(ErrorCode::invalid_argument,
          "an endpoint takes no mail while it waits, so it cannot answer its own ask. Use then(), or set it up as "
          "reentrant");
}

void Pending::ring() {
  std::string text = concat("no answer within ", format_duration(limit_));
  if (is_ask_) text += inherited_ ? " (what was left of the ask being handled)" : " (ask_timeout, or with_timeout)";
  if (const std::string trouble = target_->trouble(); !trouble.empty()) text += concat("; ", trouble);
  give_up(ErrorCode::timeout, text);
}

void Pending::abandon() { give_up(ErrorCode::shutting_down, runtime()->shutdown_error().what()); }

Asker::Asks Pending::give_up(ErrorCode code, const std::string& why) {
  std::unique_lock lock(mutex_);
  if (done_) return {};
  Asks dependents = withdraw(code == ErrorCode::cancelled);
  cause_ = std::make_unique<Error>(code, why, may_have_run_ || !parts().empty());
  const std::shared_ptr<Ledger> ledger = ledger_ != nullptr ? ledger_->share() : nullptr;
  finish(lock);
  if (ledger) ledger->give_up(id_, code);
  return dependents;
}

void Pending::finish(std::unique_lock<SpinLock>& lock) {
  // Before anyone can see that it is done, so that no table still counts it then.
  if (limit_.count() > 0) runtime()->engine().timers().disarm(*this);
  if (keeper_) keeper_->ended(cause_.get());
  if (cause_ && is_ask_) ++runtime()->tally().failed_asks;
  done_.store(true, std::memory_order_release);  // For done(), which takes no lock.
  std::unique_ptr<Job> job = std::move(job_);
  const std::shared_ptr<Cell> cell = std::move(cell_);

  const std::shared_ptr<Keeper> keeper = std::move(keeper_);
  const Where where = where_;
  std::condition_variable_any* const sleepers = sleepers_.get();
  lock.unlock();

  this_thread().has_answered = true;
  if (sleepers != nullptr) sleepers->notify_all();
  if (job) dispatch(std::move(job), where, cell ? cell.get() : caller_.get());
}

Runtime* Pending::runtime() const { return target_ ? &target_->runtime() : nullptr; }

}  // namespace askbus::detail
