// How the outcome of a Pending is waited for and taken.
#include <askbus/detail/pending.hpp>

#include "runtime/cell.hpp"
#include "runtime/idling.hpp"
#include "runtime/runtime.hpp"
#include "runtime/this_thread.hpp"
#include "thread.hpp"

namespace askbus::detail {
namespace {

[[noreturn]] void throw_taken() {
  throw Error(ErrorCode::invalid_argument,
              "a Future's reply can be taken only once: by get(), co_await, then() or when_all()");
}

}  // namespace

bool Pending::poll() {
  if (!done_) return false;
  return seen_done_ = true;
}

bool Pending::wait(Duration limit) {
  if (seen_done_ || limit.count() <= 0) return poll();
  ThisThread& thread = this_thread();
  // Even if the answer happens to be there, so that the mistake shows every time.
  if (!thread.may_block) {
    throw Error(
        ErrorCode::invalid_argument,
        "a blocking wait on a pool worker could deadlock. Use co_await or then(), or give the endpoint its own_thread");
  }
  if (done_) return poll();
  runtime()->refuse_if_inherited();
  if (thread.cell != nullptr) {
    fail_if_waiting_on(*thread.cell);
    thread.cell->inbox().set_awaiting(needs_an_answer());
    thread.cell->activity().set(Activity::Slot::blocked, {}, {}, this);
  }
  const auto resume = [](Cell* cell) {
    cell->inbox().set_awaiting(false);
    cell->activity().clear(Activity::Slot::blocked);
  };
  const std::unique_ptr<Cell, decltype(resume)> waiting(thread.cell);  // A test's engine may throw.
  const auto is_done = [this] { return done(); };
  Engine& engine = runtime()->engine();  // Only what has ended already belongs to no env.
  const TimePoint deadline = limit == forever ? never : after(std::chrono::steady_clock::now(), limit);
  const auto is_over = [&] { return done() || (deadline != never && std::chrono::steady_clock::now() >= deadline); };
  if (!engine.drive(is_done, limit) && !look_while_serving(engine.baton(), Baton::Borrower::other, is_over)) {
    sleep_until(deadline);
    thread.patience.woke();
  }

  return poll();
}

void Pending::sleep_until(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  if (!sleepers_) sleepers_ = std::make_unique<std::condition_variable_any>();
  wait_in_steps(deadline, [&](TimePoint step) { return sleepers_->wait_until(lock, step, [this] { return done(); }); });
}

void Pending::then(std::unique_ptr<Job> job) {
  Cell* const cell = this_thread().cell;
  if (cell == nullptr) return then_on_pool(std::move(job));
  job->generation = cell->life().generation();
  attach(std::move(job), Where::turn, cell == caller_.get() ? nullptr : cell->shared_from_this());
}

void Pending::then_on_pool(std::unique_ptr<Job> job) { attach(std::move(job), Where::pool, nullptr); }
void Pending::then_at_once(std::unique_ptr<Job> job) { attach(std::move(job), Where::at_once, nullptr); }

void Pending::then_in_turn(std::shared_ptr<Cell> cell, std::unique_ptr<Job> job) {
  attach(std::move(job), Where::turn, std::move(cell));
}

void Pending::attach(std::unique_ptr<Job> job, Where where, std::shared_ptr<Cell> cell) {
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(has_consumer_, true)) throw_taken();
    if (!done_) {
      job_ = std::move(job);
      where_ = where;
      cell_ = std::move(cell);
      return;
    }
  }
  // The job may have the last hold on this, and it can run at once.
  if (where == Where::turn && !cell) cell = caller_;
  dispatch(std::move(job), where, cell.get());
}

void Pending::dispatch(std::unique_ptr<Job> job, Where where, Cell* cell) const {
  if (where == Where::turn) return cell->post_callback(std::move(job));
  if (where == Where::at_once || !target_) return job->run();
  // Once the env has ended every ask fails at once, so a callback that asks again would go round for ever.
  constexpr int longest_late_chain = 16;
  const int late = this->runtime()->ended() ? this_thread().late_callbacks + 1 : 0;
  if (late > longest_late_chain)
    return this->runtime()->log().warning("dropped a callback that keeps asking after its env has ended");
  const std::shared_ptr<Runtime> runtime = target_->shared_runtime();
  ++runtime->waiting_callbacks();
  run_on(*runtime->engine().pool(), [job = std::move(job), runtime, late] {
    --runtime->waiting_callbacks();
    const Scoped chain(this_thread().late_callbacks, late);
    try {
      job->run();
    } catch (...) {
      runtime->log().error("a callback threw: ", what(std::current_exception()));
    }
  });
}

void Pending::claim_value() {
  if (cause_) throw AskFailed(error());
  if (one_taker_ ? taken_.load() : taken_.exchange(true)) throw_taken();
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
