#include "runtime/calls.hpp"

#include "runtime/cell.hpp"
#include "runtime/runtime.hpp"
#include "runtime/this_thread.hpp"

namespace askbus::detail {
namespace {

constexpr std::string_view interruption = "its endpoint is stopping or restarting";

}  // namespace

void Calls::launch(Call call) {
  Call& placed = calls_.emplace_back(std::move(call));
  placed.place = std::prev(calls_.end());
  placed.coroutine.promise().call = &placed;
  placed.began = cell_.runtime().engine().rough_now();
  count(placed, 1);
  keep_bytes(placed);
  resume(placed, placed.coroutine.handle());
}

void Calls::suspend(Call& call, const std::shared_ptr<Pending>& pending, std::coroutine_handle<> coroutine) {
  // Even a future that is ready goes through the inbox, so that a loop of them can be stopped and starves nobody.
  pending->then_in_turn(cell_.shared_from_this(), make_job([this, &call, coroutine] { resume(call, coroutine); }));
  call.awaited = pending;
  if (&call == &calls_.front()) show_oldest();
  if (call.interrupted) pending->cancel(interruption);
  if (!blocks_mail(call)) return;
  pending->fail_if_waiting_on(cell_);
  cell_.inbox().set_awaiting(pending->needs_an_answer());
}

void Calls::interrupt() {
  if (calls_.back().interrupted) return;  // Then so are all that came before it.
  for (Call& call : calls_) {
    if (!std::exchange(call.interrupted, true) && call.awaited) call.awaited->cancel(interruption);
  }
}

void Calls::fail_waits_on_self() {
  if (!block_mail()) return;
  for (const Call& call : calls_) {
    if (call.awaited && blocks_mail(call)) call.awaited->fail_if_waiting_on(cell_);
  }
}

void Calls::keep_until_settled(std::shared_ptr<void> token) {
  if (cell_.handles_a_message()) tokens_.push_back(std::move(token));
}

std::vector<std::shared_ptr<Pending>> Calls::awaited_answers() const {
  constexpr std::size_t oldest_few = 16;
  std::vector<std::shared_ptr<Pending>> found;
  for (const Call& call : calls_ | std::views::take(oldest_few)) {
    if (call.awaited && call.awaited->needs_an_answer()) found.push_back(call.awaited);
  }
  return found;
}

// Mail waits for it, so it is always the oldest.
const Call* Calls::start() const {
  return !calls_.empty() && calls_.front().kind == Call::Kind::start ? &calls_.front() : nullptr;
}

void Calls::resume(Call& call, std::coroutine_handle<> coroutine) {
  const Context context = call.context;  // finish() destroys the call's own.
  const Scoped scope(this_thread().context, &context);
  if (call.awaited && &call == &calls_.front()) cell_.activity().clear(Activity::Slot::suspended);
  if (call.awaited) cell_.activity().begin_raw(call.name, cell_.runtime().engine().rough_now());
  call.awaited = nullptr;
  if (blocks_mail(call)) cell_.inbox().set_awaiting(false);
  coroutine.resume();
  if (call.coroutine.handle().done()) finish(call);
}

void Calls::finish(Call& call) {
  const Call done = std::move(call);
  const bool was_oldest = done.place == calls_.begin();
  calls_.erase(done.place);
  if (was_oldest && !calls_.empty()) show_oldest();
  count(done, -1);
  let_bytes_go(done);
  if (done.kind == Call::Kind::start) {
    for (const auto& waiter : start_waiters_.take()) waiter->reply({});
  }
  PromiseBase& promise = done.coroutine.promise();
  if (!promise.exception) {
    if (done.finish != nullptr) done.finish(promise, *done.context.asker);
  } else if (done.kind == Call::Kind::start && !done.interrupted) {
    cell_.life().failed_to_start(promise.exception);
  } else {
    cell_.life().threw(promise.exception, done.name, done.context.asker.get());
  }
  if (!cell_.handles_a_message()) tokens_.clear();
}

void Calls::show_oldest() {
  const Call& oldest = calls_.front();
  cell_.activity().set(Activity::Slot::suspended, oldest.name, oldest.began, oldest.awaited.get());
}

void Calls::count(const Call& call, int change) {
  if (blocks_mail(call)) blocking_ += change;
  if (call.kind != Call::Kind::message) return;
  cell_.count_suspended_handlers(change);
  cell_.inbox().count_unanswered(change);
}

void Calls::keep_bytes(Call& call) {
  if (call.kind != Call::Kind::message) return;
  call.kept = cell_.reentrant() ? cell_.handler_budget().take(call.bytes, cell_.runtime().options()) : call.bytes;
  cell_.inbox().keep(call.kept);
}

void Calls::let_bytes_go(const Call& call) {
  if (call.kind != Call::Kind::message) return;
  cell_.inbox().let_go(call.kept);
  if (!cell_.reentrant()) return;
  cell_.handler_budget().give_back(call.bytes);
  cell_.inbox().note_progress();  // Its queue may be empty, and yet its senders wait.
}

bool Calls::blocks_mail(const Call& call) const { return call.kind == Call::Kind::start || !cell_.reentrant(); }

bool suspend(Call* call, const std::shared_ptr<Pending>& pending, std::coroutine_handle<> coroutine) {
  if (call != nullptr) {
    this_thread().cell->calls().suspend(*call, pending, coroutine);
    return true;
  }
  if (pending->done()) return false;
  // The coroutine may be resumed and destroyed, with its own pointer, before then() returns.
  std::shared_ptr<Pending>(pending)->then(make_job([coroutine] { coroutine.resume(); }));
  return true;
}

void throw_if_interrupted(const Call* call) {
  if (call != nullptr && call->interrupted) {
    throw AskFailed({ErrorCode::cancelled, concat("the await was cancelled: ", interruption), true});
  }
}

}  // namespace askbus::detail
