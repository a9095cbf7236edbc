#include "actor/turn.hpp"

#include "actor/invoker.hpp"
#include "actor/queued_job.hpp"
#include "exec/turn_limit.hpp"

namespace askbus::detail {
namespace {

constexpr std::string_view a_callback = "a callback";
constexpr std::string_view a_signal = "a signal";
constexpr std::string_view a_timer = "a timer";

// Only those that are slow are measured, and not one that has resumed or called a handler, which has its own series.
void run_job(Cell& cell, const Lifecycle& life, Job& job, const std::string_view& doing, TimePoint& about_now) {
  if (job.generation != 0 && job.generation != life.generation()) return;
  const TimePoint began = about_now;
  cell.activity.begin(doing, began);
  try {
    job.run();
  } catch (...) {
    cell.receive(system_message::Threw{std::current_exception(), doing});
  }
  about_now = cell.runtime().engine().rough_now();
  if (about_now - began < Stopwatch::slow || cell.latencies == nullptr || !cell.activity.is_doing(doing)) return;
  const Stopwatch stopwatch{&doing == &a_timer ? cell.latencies->timers : cell.latencies->callbacks, began};
  stopwatch.record_whole_time(cell, about_now);
  stopwatch.record_own_time(cell, about_now);
}

bool run_next(Cell& cell, Lifecycle& life, TimePoint& about_now) {
  if (const auto signal = cell.inbox.next_control()) {
    cell.activity.begin(a_signal, about_now);
    signal->run();
    about_now = cell.runtime().engine().rough_now();
    return true;
  }
  if (const auto callback = cell.inbox.next_callback()) {
    run_job(cell, life, *callback, a_callback, about_now);
    return true;
  }
  Mail* const mail = life.takes_mail() ? cell.inbox.front() : nullptr;
  if (mail == nullptr) return false;
  if (const Payload message = mail->front(); message.type == &QueuedJob::type) {
    run_job(cell, life, *static_cast<Job*>(message.object), a_timer, about_now);
  } else {
    invoke(cell, life, message, mail->context, mail, about_now);
  }
  cell.inbox.pop();
  if (Lifecycle::Extras* const extras = life.extras_if_any()) extras->throttle.took_a_message();
  return true;
}

}  // namespace

void run_turn(Cell& cell, Lifecycle& life) {
  const auto may_go_on = [&] { return cell.observer == nullptr || cell.observer->after_step(); };
  const auto is_running = [&] { return life.phase() == Lifecycle::Phase::running; };
  const bool was_running = is_running();
  life.advance();
  if ((was_running && is_running()) || may_go_on()) {
    const Engine& engine = cell.runtime().engine();
    const bool has_more_to_its_steps = cell.observer != nullptr || cell.runtime().intercepts();
    CarriedTime& clock = this_thread().carried_time;
    TimePoint about_now = clock.take();
    if (about_now == TimePoint() || !was_running) about_now = engine.rough_now();
    for (TurnLimit limit(engine); run_next(cell, life, about_now);) {
      const bool may_be_slow = !is_running() || has_more_to_its_steps;
      life.advance();
      if (!may_go_on() || limit.reached()) break;
      if (may_be_slow) about_now = engine.rough_now();  // Or the next handler would be blamed.
    }
    if (is_running() && !has_more_to_its_steps) clock.leave(about_now);
  }
  cell.activity.rest();
}

}  // namespace askbus::detail
