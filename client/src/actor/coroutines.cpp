#include "actor/coroutines.hpp"

#include "ask/current_turn.hpp"
#include "ask/interception.hpp"
#include "exec/turn_limit.hpp"

namespace askbus::detail {
namespace {

constexpr std::string_view interruption = "its endpoint is stopping or restarting";
constexpr std::string_view desertion = "the stream's reader has gone";

bool is_deserted(const CoroutineCall& call) {
  return call.kind == CoroutineCall::Kind::producer && call.context.reply_to->withdrawn();
}

}  // namespace

void Coroutines::launch(CoroutineCall call) {
  CoroutineCall& placed = add(std::move(call));
  keep_bytes(placed);
  resume(placed, placed.coroutine.handle());
}

void Coroutines::launch_later(CoroutineCall call) {
  CoroutineCall& placed = add(std::move(call));
  placed.is_at_yield = true;
  cell_.post_callback(make_job([this, &placed] { resume(placed, placed.coroutine.handle()); }));
}

CoroutineCall& Coroutines::add(CoroutineCall call) {
  std::list<CoroutineCall>& list = call.kind == CoroutineCall::Kind::producer ? producers_ : calls_;
  CoroutineCall& placed = list.emplace_back(std::move(call));
  placed.place = std::prev(list.end());
  placed.owner = this;
  placed.handling.stopwatch = &placed.stopwatch;
  placed.coroutine.promise().owner.call = &placed;
  placed.began = cell_.runtime().engine().rough_now();
  count(placed, 1);
  return placed;
}

void Coroutines::suspend(CoroutineCall& call, const std::shared_ptr<Pending>& pending,
                         std::coroutine_handle<> coroutine) {
  // Even a future that is ready goes through the inbox, so that a loop of them can be stopped and starves nobody.
  pending->then_on(cell_.shared_from_this(), make_job([this, &call, coroutine] { resume(call, coroutine); }));
  call.awaited = pending;
  if (pending->is_for_asks()) call.stopwatch.begin_wait(cell_);
  if (is_oldest(call)) show_oldest();
  if (call.interrupted && !pending->is_cleanup()) pending->cancel(interruption);
  if (call.kind == CoroutineCall::Kind::producer && !pending->is_cleanup() &&
      !call.context.reply_to->add_dependent(pending))
    pending->cancel(desertion);
  if (!blocks_mail(call)) return;
  pending->fail_if_waiting_on(cell_);
  cell_.inbox.set_awaiting(pending->needs_an_answer());
}

void Coroutines::interrupt() {
  for (std::list<CoroutineCall>* const list : {&calls_, &producers_}) {
    if (list->empty() || list->back().interrupted) continue;  // Then so are all that came before it.
    for (CoroutineCall& call : *list) {
      if (!std::exchange(call.interrupted, true) && call.awaited) call.awaited->cancel(interruption);
    }
  }
}

void Coroutines::fail_waits_on_self() {
  if (!block_mail()) return;
  for (const CoroutineCall& call : calls_) {
    if (call.awaited && blocks_mail(call)) call.awaited->fail_if_waiting_on(cell_);
  }
}

void Coroutines::hold_until_settled(Gate::Holder gate) {
  if (cell_.activity.suspended_handlers > 0) gates_.push_back(std::move(gate));
}

std::vector<std::shared_ptr<Pending>> Coroutines::awaited_answers() const {
  constexpr std::size_t oldest_few = 16;
  std::vector<std::shared_ptr<Pending>> found;
  for (const CoroutineCall& call : calls_ | std::views::take(oldest_few)) {
    if (call.awaited && call.awaited->needs_an_answer()) found.push_back(call.awaited);
  }
  return found;
}

// Mail waits for it, so it is always the oldest.
const CoroutineCall* Coroutines::start() const {
  return !calls_.empty() && calls_.front().kind == CoroutineCall::Kind::start ? &calls_.front() : nullptr;
}

void Coroutines::resume(CoroutineCall& call, std::coroutine_handle<> coroutine) {
  const MessageContext context = call.context;  // finish() destroys the call's own.
  TimeSlice slice(cell_.runtime().engine());
  const Scoped turn(current_turn(),
                    {.sender = &cell_, .message = &context, .handling = &call.handling, .slice = &slice});
  const bool has_waited = call.awaited || call.is_at_yield;
  if (call.awaited && is_oldest(call)) cell_.activity.clear(Activity::Slot::suspended);
  if (has_waited) cell_.activity.begin_raw(call.name, slice.began());
  call.awaited = nullptr;
  call.stopwatch.end_wait(cell_);
  if (blocks_mail(call)) cell_.inbox.set_awaiting(false);

  const Interception::Scope intercepted(context.origin.get());
  const bool is_unwanted = std::exchange(call.is_at_yield, false) && (call.interrupted || is_deserted(call));
  if (!is_unwanted) coroutine.resume();
  if (is_unwanted || call.coroutine.handle().done()) finish(call);
}

void Coroutines::finish(CoroutineCall& call) {
  current_turn().handling = nullptr;
  const bool was_oldest = is_oldest(call);
  CoroutineCall done = std::move(call);
  (done.kind == CoroutineCall::Kind::producer ? producers_ : calls_).erase(done.place);
  if (was_oldest && !calls_.empty()) show_oldest();
  count(done, -1);
  let_bytes_go(done);
  if (const TimePoint about_now = cell_.runtime().engine().rough_now(); done.stopwatch.has_news(about_now)) {
    if (!done.handling.deferred) done.stopwatch.record_whole_time(cell_, about_now);
    done.stopwatch.record_own_time(cell_, about_now);
  }
  if (done.kind == CoroutineCall::Kind::start) wake_all(start_waiters_.take());

  PromiseBase& promise = done.coroutine.promise();
  const HandlerExit& exit = done.handling.exit;
  if (promise.exception) {
    const bool at_start = done.kind == CoroutineCall::Kind::start && !done.interrupted;
    cell_.receive(
        system_message::Threw{promise.exception, done.name, exit.reply_to, at_start, exit.origin, is_deserted(done)});
  } else if (done.kind == CoroutineCall::Kind::producer) {
    end_stream(done);
  } else if (done.kind == CoroutineCall::Kind::message) {
    done.finish != nullptr ? done.finish(promise, exit) : exit.returned({});
  }
  if (cell_.activity.suspended_handlers == 0) gates_.clear();
}

void Coroutines::end_stream(CoroutineCall& call) {
  const HandlerExit& exit = call.handling.exit;
  if (call.coroutine.handle().done()) return exit.returned({});
  const Runtime& runtime = cell_.runtime();
  const Error why = is_deserted(call) ? Error(ErrorCode::cancelled, std::string(desertion))
                                      : Error(ErrorCode::stopped, "its endpoint has stopped or restarted");
  exit.failed(runtime.shutting_down() ? runtime.shutdown_error() : why, HandlerExit::Counts::nothing);
}

void Coroutines::show_oldest() {
  const CoroutineCall& oldest = calls_.front();
  cell_.activity.set(Activity::Slot::suspended, oldest.name, oldest.began, oldest.awaited.get());
}

void Coroutines::count(const CoroutineCall& call, int change) {
  if (blocks_mail(call)) blocking_ += change;
  if (call.kind != CoroutineCall::Kind::message && call.kind != CoroutineCall::Kind::producer) return;
  cell_.activity.suspended_handlers += change;
  cell_.inbox.count_unanswered(change);
}

void Coroutines::keep_bytes(CoroutineCall& call) {
  if (call.kind != CoroutineCall::Kind::message) return;
  call.kept =
      cell_.settings.reentrant ? cell_.host.handler_budget.take(call.bytes, cell_.runtime().options()) : call.bytes;
  cell_.inbox.keep(call.kept);
}

void Coroutines::let_bytes_go(const CoroutineCall& call) {
  if (call.kind != CoroutineCall::Kind::message) return;
  cell_.inbox.let_go(call.kept);
  if (!cell_.settings.reentrant) return;
  cell_.host.handler_budget.give_back(call.bytes);
  cell_.inbox.note_progress();  // Its queue may be empty, and yet its senders wait.
}

bool Coroutines::blocks_mail(const CoroutineCall& call) const {
  if (call.kind == CoroutineCall::Kind::producer) return false;
  return call.kind == CoroutineCall::Kind::start || !cell_.settings.reentrant;
}

bool suspend(CoroutineOwner owner, const std::shared_ptr<Pending>& pending, std::coroutine_handle<> coroutine) {
  if (CoroutineCall* const call = owner.call) {
    if (pending->may_skip_inbox() && pending->done() && !current_turn().slice->is_over()) return false;
    call->owner->suspend(*call, pending, coroutine);
    return true;
  }
  if (owner.stream != nullptr && !owner.stream->add_dependent(pending)) pending->cancel(desertion);
  if (pending->done()) return false;
  // The coroutine may be resumed and destroyed, with its own pointer, before then() returns.
  std::shared_ptr<Pending>(pending)->then(make_job([coroutine] { coroutine.resume(); }));
  return true;
}

void throw_if_interrupted(const CoroutineCall* call) {
  if (call != nullptr && call->interrupted) {
    throw AskFailed({ErrorCode::cancelled, concat("the await was cancelled: ", interruption), true});
  }
  if (call != nullptr && is_deserted(*call))
    throw AskFailed({ErrorCode::cancelled, concat("the await was cancelled: ", desertion), true});
}

}  // namespace askbus::detail
