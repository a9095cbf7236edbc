#include <askbus/detail/future_state.hpp>
#include <askbus/result.hpp>

#include "ask/current_turn.hpp"
#include "ask/exceptions.hpp"
#include "ask/interception.hpp"
#include "ask/runtime.hpp"
#include "exec/prompt_send.hpp"
#include "exec/stepped_engine.hpp"
#include "thread.hpp"

namespace askbus::detail {
namespace {

[[noreturn]] void throw_taken() {
  throw Error(ErrorCode::invalid_argument,
              "a Future's reply can be taken only once: by get(), co_await, then() or when_all()");
}

void run_callback_on_pool(const std::shared_ptr<Runtime>& runtime, std::unique_ptr<Job> job) {
  // Once the env has ended every ask fails at once, so a callback that asks again would go round for ever.
  constexpr int longest_late_chain = 16;
  thread_local constinit int late_chain = 0;
  const int late = runtime->ended() ? late_chain + 1 : 0;
  if (late > longest_late_chain)
    return runtime->log().warning("dropped a callback that keeps asking after its env has ended");

  ++runtime->counters().waiting_callbacks;
  run_on(*runtime->engine().pool(), [job = std::move(job), runtime, late] {
    --runtime->counters().waiting_callbacks;
    const Scoped chain(late_chain, late);
    try {
      job->run();
    } catch (...) {
      runtime->log().error("a callback threw: ", what(std::current_exception()));
    }
  });
}

/// What it posts then belongs to the same trace. It gets no reply channel, so no deadline or cancellation.
[[gnu::noinline]] std::unique_ptr<Job> as_part_of(const MessageContext& message, std::unique_ptr<Job> job) {
  constexpr unsigned longest_chain = 32;  // A loop of callbacks must not keep its first message for ever.
  Origin origin{.interception = message.origin ? message.origin->interception : nullptr,
                .callbacks = message.origin ? message.origin->callbacks + 1 : 1};
  if ((!message.headers && !origin.interception) || origin.callbacks > longest_chain) return job;
  MessageContext context{.headers = message.headers, .origin = std::make_shared<const Origin>(std::move(origin))};
  if (message.headers && message.headers->first_sender)
    context.headers = std::make_shared<Headers>(Headers{message.headers->traceparent, message.headers->others});
  return make_job([context = std::move(context), job = std::move(job)] {
    const Scoped in_message(current_turn().message, &context);
    const Interception::Scope intercepted(context.origin.get());
    try {
      job->run();
    } catch (...) {
      Interception::note_failure(context.origin.get(), {ErrorCode::handler_failed, "a callback threw", true});
      throw;
    }
  });
}

}  // namespace

void check_may_block() {
  if (this_thread().may_block) return;
  throw Error(
      ErrorCode::invalid_argument,
      "a blocking wait on a pool worker could deadlock. Use co_await or then(), or give the endpoint its own_thread");
}

FutureState::~FutureState() {
  Spares* const spares = this_thread().spares;
  if (spares == nullptr || !caller_) return;
  spares->front().keep(std::move(target_));
  spares->back().keep(std::move(caller_));
}

bool FutureState::wait(Duration limit) {
  if (seen_done_ || limit.count() <= 0) return poll();
  check_may_block();  // Even if the answer happens to be there, so that the mistake shows every time.
  if (done_) return poll();
  ThisThread& thread = this_thread();
  if (!target_) {
    const std::shared_ptr<Engine> stepped = stepped_engine();
    if (!stepped || !stepped->drive([this] { return done(); }, limit))
      sleep_until(limit == forever ? never : after(std::chrono::steady_clock::now(), limit));
    return poll();
  }
  runtime()->refuse_if_inherited();
  PromptSend::hand_over();

  const auto unblock = [](LocalSender* endpoint) { endpoint->set_blocked(nullptr); };
  const std::unique_ptr<LocalSender, decltype(unblock)> blocked(current_turn().sender);  // A test's engine may throw.
  if (blocked) block(*blocked);

  Engine& engine = runtime()->engine();
  if (engine.drive([this] { return done(); }, limit)) return poll();
  const TimePoint deadline = limit == forever ? never : after(std::chrono::steady_clock::now(), limit);
  const auto is_over = [&] { return done() || (deadline != never && std::chrono::steady_clock::now() >= deadline); };
  IdleHook* const hook = engine.idle_hook();
  if (hook == nullptr || !thread.idle.spin(*hook, IdleHook::Caller::other, is_over)) {
    if (Sentry* const sentry =
            hook != nullptr && deadline == never ? hook->take_sentry(IdleHook::Caller::other) : nullptr)
      stand_sentry(*sentry);
    if (!done()) sleep_until(deadline);
    thread.idle.woke();
  }
  return poll();
}

// Mail for others takes a detour through this thread, so it soon leaves the place to them.
void FutureState::stand_sentry(Sentry& sentry) {
  constexpr int most_wake_ups = 3;
  for (int count = 0; count < most_wake_ups; ++count) {
    std::unique_lock lock(mutex_);
    if (done_) break;
    sentry_ = &sentry;
    lock.unlock();
    sentry.sleep();
    lock.lock();
    sentry_ = nullptr;
    lock.unlock();
    sentry.serve();
  }
  sentry.give_back();
}

void FutureState::sleep_until(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  if (!sleepers_) sleepers_ = std::make_unique<std::condition_variable_any>();
  wait_in_steps(deadline, [&](TimePoint step) { return sleepers_->wait_until(lock, step, [this] { return done(); }); });
}

void FutureState::then(std::unique_ptr<Job> job) {
  LocalSender* const endpoint = current_turn().sender;
  if (endpoint == nullptr) return then_on_pool(std::move(job));
  if (const MessageContext* const message = current_turn().message;
      message != nullptr && (message->headers || message->origin))
    job = as_part_of(*message, std::move(job));
  job->generation = endpoint->generation();
  then_on(endpoint == caller_.get() ? nullptr : endpoint->shared_from_this(), std::move(job));
}

void FutureState::then_on_pool(std::unique_ptr<Job> job) { attach(std::move(job), Where::pool, nullptr); }
void FutureState::then_at_once(std::unique_ptr<Job> job) { attach(std::move(job), Where::at_once, nullptr); }

void FutureState::then_on(std::shared_ptr<SerialExecutor> executor, std::unique_ptr<Job> job) {
  attach(std::move(job), Where::executor, std::move(executor));
}

void FutureState::attach(std::unique_ptr<Job> job, Where where, std::shared_ptr<SerialExecutor> executor) {
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(has_consumer_, true)) throw_taken();
    if (!done_) {
      job_ = std::move(job);
      where_ = where;
      executor_ = std::move(executor);
      return;
    }
  }
  // The job may have the last hold on this, and it can run at once.
  if (where == Where::executor && !executor) executor = caller_;
  dispatch(std::move(job), where, executor.get());
}

void FutureState::complete(std::unique_lock<SpinLock>& lock) {
  done_.store(true, std::memory_order_release);  // For done(), which takes no lock.
  std::unique_ptr<Job> job = std::move(job_);
  const std::shared_ptr<SerialExecutor> executor = std::move(executor_);
  const Where where = where_;
  std::condition_variable_any* const sleepers = sleepers_.get();
  Sentry* const sentry = sentry_;
  lock.unlock();

  this_thread().idle.note_answer();
  if (sleepers != nullptr) sleepers->notify_all();
  if (sentry != nullptr) sentry->interrupt();
  if (job) dispatch(std::move(job), where, executor ? executor.get() : caller_.get());
}

void FutureState::dispatch(std::unique_ptr<Job> job, Where where, SerialExecutor* executor) const {
  if (where == Where::executor) return executor->post_callback(std::move(job));
  if (where == Where::at_once || !target_) return job->run();
  run_callback_on_pool(std::shared_ptr(target_->shared_runtime()), std::move(job));
}

void FutureState::claim_value() {
  if (cause_) throw AskFailed(error());
  if (one_taker_ ? taken_.load() : taken_.exchange(true)) throw_taken();
}

std::shared_ptr<Recipient> FutureState::caller() const { return caller_; }
Runtime* FutureState::runtime() const { return target_ ? &target_->runtime() : nullptr; }

}  // namespace askbus::detail
