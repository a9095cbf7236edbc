#include <askbus/detail/pending.hpp>

#include "ask/exceptions.hpp"
#include "ask/runtime.hpp"

namespace askbus::detail {

void Pending::start_ask(Self self, const std::shared_ptr<Recipient>& target, const Payload& message,
                        LocalSender* caller, std::optional<Duration> limit, const ReplyChannel* handled) {
  constexpr Duration too_long_for_a_tick_to_matter = std::chrono::seconds(5);
  Pending& ask = *self;
  const Engine& engine = target->runtime().engine();
  if (Spares* const spares = this_thread().spares) {
    ask.target_ = spares->front().take(target.get());
    ask.caller_ = spares->back().take(caller);
  }
  if (!ask.target_) ask.target_ = target;
  if (!ask.caller_ && caller != nullptr) ask.caller_ = caller->shared_from_this();
  ask.type_ =
      message.type != nullptr ? message.name : std::string_view(ask.text_ = message.name.substr(0, max_name_length));
  ask.is_ask_ = true;
  ask.inherited_ = handled != nullptr && handled->passes_deadline_on();
  const Duration usual = target->runtime().options().ask_timeout;
  ask.roughly_timed_ = !limit && !ask.inherited_ && usual >= too_long_for_a_tick_to_matter;
  const TimePoint now = ask.roughly_timed_ ? engine.rough_now() + engine.roughness() : engine.now();  // Never early.
  // By type, more or less, so that a rare one is not lost among the rest.
  thread_local constinit std::array<Sampler, 32> samplers;
  const std::size_t mark =
      message.name.empty() ? 0 : (message.name.size() * 7) + static_cast<unsigned char>(message.name.back());
  Sampler& sampler = samplers[mark % samplers.size()];
  if (const std::uint32_t weight = sampler.pick(ask.roughly_timed_ ? now - engine.roughness() : now))
    ask.time_as_sample(message, weight);
  if (ask.inherited_) limit = handled->deadline() == never ? forever : handled->deadline() - now;
  ask.arm(self, now, limit.value_or(usual));
}

[[gnu::noinline]] void Pending::time_as_sample(const Payload& message, std::uint32_t weight) {
  if (target_->path().starts_with("/system/") || tried_members()) return;  // Nor is an attempt a wait of its own.
  waits_ = &runtime()->latencies().wait_for(caller_ ? caller_->latencies : nullptr, message);
  weight_ = weight;
  began_ = runtime()->now();
}

void Pending::start(Self self, std::shared_ptr<Recipient> target, std::string subject, Duration limit) {
  self->target_ = std::move(target);
  self->text_ = std::move(subject);
  if (limit != forever) self->arm(self, self->runtime()->now(), limit);
}

void start_join(const std::shared_ptr<Pending>& whole) {
  const auto parts = whole->parts();
  if (parts.empty()) return whole->reply({});
  const auto in_an_env = std::ranges::find_if(parts, [](const auto& part) { return part->target() != nullptr; });
  if (in_an_env != parts.end()) Pending::start(whole, (*in_an_env)->target(), {}, forever);
  const auto left = std::make_shared<std::atomic<std::size_t>>(parts.size());
  for (const std::shared_ptr<Pending>& part : parts) {
    part->then_at_once(make_job([whole, part = part.get(), left] {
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
  limit_.count() == 0 ? expire() : runtime()->engine().timers().arm(self, deadline_);
}

Duration Pending::time_left() const {
  const Engine& engine = runtime()->engine();
  return deadline_ - (roughly_timed_ ? engine.rough_now() : engine.now());
}

bool Pending::depart(OutstandingAsks& table, std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  if (done()) return false;
  table_ = &table;
  id_ = id;
  return may_have_run_ = true;
}

void Pending::retry_with(std::shared_ptr<RetryPolicy> retry) {
  const std::scoped_lock lock(mutex_);
  if (!done()) retry_ = std::move(retry);
}

bool Pending::hand_back(const Error& cause) {
  std::unique_lock lock(mutex_);
  if (!retry_ || cause.may_have_run() || !retry_->moves_after(cause)) return false;
  const std::shared_ptr<RetryPolicy> retry = retry_;
  table_ = nullptr;
  may_have_run_ = false;
  lock.unlock();
  retry->move(cause);
  return true;
}

void Pending::take_back_begin() {
  const std::scoped_lock lock(mutex_);
  may_have_run_ = false;
}

bool Pending::begin() {
  const std::scoped_lock lock(mutex_);
  return !done() && (may_have_run_ = true);
}

// The value is kept outside the lock, since that can copy megabytes or run a user's constructor.
void Pending::reply(const Payload& value) {
  std::unique_ptr<Error> misfit;
  try {
    if (!done() && !keep(value)) keep_encoded(value);
  } catch (...) {
    misfit = std::make_unique<Error>(ErrorCode::bad_message,
                                     concat("its reply does not fit: ", what(std::current_exception())), true);
  }
  std::unique_lock lock(mutex_);
  if (done()) {
    if (is_ask_) ++runtime()->counters().late_replies;
    return;
  }
  cause_ = std::move(misfit);
  finish(lock);
}

void Pending::keep_encoded(const Payload& value) {
  const RawMessage raw = value.type != nullptr ? to_raw(value) : RawMessage();
  encoded_.append(value.type != nullptr ? raw.bytes : value.body);
  const Streams& streams = value.streams != nullptr ? *value.streams : raw.streams;
  if (!streams.empty()) streams_ = std::make_unique<Streams>(streams);
}

void Pending::fail(const Error& cause) {
  if (cause.code() == ErrorCode::timeout && !cause.may_have_run() && is_ask_ && runtime()->now() >= deadline_)
    return expire();  // Which names the limit.
  std::unique_lock lock(mutex_);
  if (done()) return;
  // With a table, the cause comes from the other env or the session, which know better what has run.
  cause_ = std::make_unique<Error>(as_told(cause, may_have_run_ && table_ == nullptr));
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
      may_have_run_ || !(retry_ ? retry_->is_at(endpoint) : target_.get() == &endpoint))
    return;
  give_up(ErrorCode::invalid_argument,
          "an endpoint takes no mail while it waits, so it cannot answer its own ask. Use then(), or set it up as "
          "reentrant");
}

void Pending::expire() {
  std::string text = concat("no answer within ", format_duration(limit_));
  if (is_ask_) text += inherited_ ? " (what was left of the ask being handled)" : " (ask_timeout, or with_timeout)";
  if (const std::string trouble = target_->trouble(); !trouble.empty()) text += concat("; ", trouble);
  give_up(ErrorCode::timeout, text);
}

void Pending::abandon() { give_up(ErrorCode::shutting_down, runtime()->shutdown_error().what()); }

ReplyChannel::Asks Pending::give_up(ErrorCode code, const std::string& why) {
  std::unique_lock lock(mutex_);
  if (done()) return {};
  Asks dependents = withdraw(code == ErrorCode::cancelled);
  cause_ = std::make_unique<Error>(code, why, may_have_run_ || !parts().empty());
  const std::shared_ptr<OutstandingAsks> table = table_ != nullptr ? table_->share() : nullptr;
  finish(lock);
  if (table) table->give_up(id_, code);
  return dependents;
}

void Pending::finish(std::unique_lock<SpinLock>& lock) {
  // Before anyone can see that it is done, so that no table still counts it then.
  if (limit_.count() > 0) runtime()->engine().timers().disarm(*this);
  if (retry_) retry_->ended(cause_.get());
  if (waits_ != nullptr) waits_->add(runtime()->now() - began_, weight_);
  if (cause_ && is_ask_) ++runtime()->counters().failed_asks;
  if (cause_ && is_ask_ && cause_->code() != ErrorCode::cancelled && !tried_members()) target_->count_failure();
  const std::shared_ptr<RetryPolicy> retry = std::move(retry_);
  observer_ ? complete_observed(lock) : complete(lock);
}

// Its consumer may destroy it as soon as it is complete.
void Pending::complete_observed(std::unique_lock<SpinLock>& lock) {
  const std::unique_ptr<Observer> observer = std::move(observer_);
  const std::optional<Error> failure = cause_ ? std::optional(*cause_) : std::nullopt;
  complete(lock);
  (*observer)(failure ? &*failure : nullptr);
}

void Pending::block(LocalSender& endpoint) {
  fail_if_waiting_on(endpoint);
  endpoint.set_blocked(this);
}

void Pending::throw_bad_reply(const Error& problem) const {
  throw AskFailed(explain({ErrorCode::bad_message, concat("its reply does not fit: ", problem.what()), true}));
}

// NOLINTNEXTLINE(misc-no-recursion): only as deep as when_all is nested
std::string Pending::subject() const {
  if (is_ask_) return concat("ask ", type_, " to ", target_->uri());
  const auto is_open = [](const auto& part) { return !part->done(); };
  const auto first = std::ranges::find_if(parts(), is_open);
  if (first == parts().end()) return text_;
  const auto more = std::count_if(std::next(first), parts().end(), is_open);
  return concat((*first)->subject(), more > 0 ? concat(", and ", more, " more") : "");
}

Error Pending::explain(const Error& cause) const {
  const std::string about = parts().empty() ? subject() : "";  // A part's error has its own.
  return cause.reworded(printable(about.empty() ? cause.what() : concat(about, ": ", cause.what())),
                        cause.may_have_run());
}

}  // namespace askbus::detail
