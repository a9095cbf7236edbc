#include "actor/coroutines.hpp"

#include "ask/current_turn.hpp"

namespace askbus::detail {
namespace {

constexpr std::string_view interruption = "its endpoint is stopping or restarting";

}  // namespace

void Coroutines::launch(CoroutineCall call) {
  CoroutineCall& placed = calls_.emplace_back(std::move(call));
  placed.place = std::prev(calls_.end());
  placed.owner = this;
  placed.coroutine.promise().call = &placed;
  placed.began = cell_.runtime().engine().rough_now();
  count(placed, 1);
  keep_bytes(placed);
  resume(placed, placed.coroutine.handle());
}

void Coroutines::suspend(CoroutineCall& call, const std::shared_ptr<Pending>& pending,
                         std::coroutine_handle<> coroutine) {
  // Even a future that is ready goes through the inbox, so that a loop of them can be stopped and starves nobody.
  pending->then_on(cell_.shared_from_this(), make_job([this, &call, coroutine] { resume(call, coroutine); }));
  call.awaited = pending;
  if (&call == &calls_.front()) show_oldest();
  if (call.interrupted) pending->cancel(interruption);
  if (!blocks_mail(call)) return;
  pending->fail_if_waiting_on(cell_);
  cell_.inbox.set_awaiting(pending->needs_an_answer());
}

void Coroutines::interrupt() {
  if (calls_.back().interrupted) return;  // Then so are all that came before it.
  for (CoroutineCall& call : calls_) {
    if (!std::exchange(call.interrupted, true) && call.awaited) call.awaited->cancel(interruption);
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
  const Scoped scope(current_turn().message, &context);
  if (call.awaited && &call == &calls_.front()) cell_.activity.clear(Activity::Slot::suspended);
  if (call.awaited) cell_.activity.begin_raw(call.name, cell_.runtime().engine().rough_now());
  call.awaited = nullptr;
  if (blocks_mail(call)) cell_.inbox.set_awaiting(false);
  coroutine.resume();
  if (call.coroutine.handle().done()) finish(call);
}

void Coroutines::finish(CoroutineCall& call) {
  const CoroutineCall done = std::move(call);
  const bool was_oldest = done.place == calls_.begin();
  calls_.erase(done.place);
  if (was_oldest && !calls_.empty()) show_oldest();
  count(done, -1);
  let_bytes_go(done);
  if (done.kind == CoroutineCall::Kind::start) wake_all(start_waiters_.take());

  PromiseBase& promise = done.coroutine.promise();
  const HandlerExit exit{cell_, done.context.reply_to.get()};
  if (promise.exception) {
    const bool at_start = done.kind == CoroutineCall::Kind::start && !done.interrupted;
    cell_.receive(system_message::Threw{promise.exception, done.name, exit.reply_to, at_start});
  } else if (done.kind == CoroutineCall::Kind::message) {
    done.finish != nullptr ? done.finish(promise, exit) : exit.returned({});
  }
  if (cell_.activity.suspended_handlers == 0) gates_.clear();
}

void Coroutines::show_oldest() {
  const CoroutineCall& oldest = calls_.front();
  cell_.activity.set(Activity::Slot::suspended, oldest.name, oldest.began, oldest.awaited.get());
}

void Coroutines::count(const CoroutineCall& call, int change) {
  if (blocks_mail(call)) blocking_ += change;
  if (call.kind != CoroutineCall::Kind::message) return;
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
  return call.kind == CoroutineCall::Kind::start || !cell_.settings.reentrant;
}

bool suspend(CoroutineCall* call, const std::shared_ptr<Pending>& pending, std::coroutine_handle<> coroutine) {
  if (call != nullptr) {
    call->owner->suspend(*call, pending, coroutine);
    return true;
  }
  if (pending->done()) return false;
  // The coroutine may be resumed and destroyed, with its own pointer, before then() returns.
  std::shared_ptr<Pending>(pending)->then(make_job([coroutine] { coroutine.resume(); }));
  return true;
}

void throw_if_interrupted(const CoroutineCall* call) {
  if (call != nullptr && call->interrupted) {
    throw AskFailed({ErrorCode::cancelled, concat("the await was cancelled: ", interruption), true});
  }
}

}  // namespace askbus::detail
