#include "actor/turn.hpp"

#include "actor/invoker.hpp"
#include "actor/queued_job.hpp"
#include "exec/turn_limit.hpp"

namespace askbus::detail {
namespace {

constexpr std::string_view a_callback = "a callback";
constexpr std::string_view a_signal = "a signal";
constexpr std::string_view a_timer = "a timer";

void run_job(Cell& cell, const Lifecycle& life, Job& job, const std::string_view& doing) {
  if (job.generation != 0 && job.generation != life.generation()) return;
  cell.activity.begin(doing, cell.runtime().engine().rough_now());
  try {
    job.run();
  } catch (...) {
    cell.receive(system_message::Threw{std::current_exception(), doing});
  }
}

bool run_next(Cell& cell, Lifecycle& life) {
  if (const auto signal = cell.inbox.next_control()) {
    cell.activity.begin(a_signal, cell.runtime().engine().rough_now());
    signal->run();
    return true;
  }
  if (const auto callback = cell.inbox.next_callback()) {
    run_job(cell, life, *callback, a_callback);
    return true;
  }
  Mail* const mail = life.takes_mail() ? cell.inbox.front() : nullptr;
  if (mail == nullptr) return false;
  if (const Payload message = mail->front(); message.type == &QueuedJob::type) {
    run_job(cell, life, *static_cast<Job*>(message.object), a_timer);
  } else {
    invoke(cell, life, message, mail->context, mail);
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
    for (TurnLimit limit(cell.runtime().engine()); run_next(cell, life);) {
      life.advance();
      if (!may_go_on() || limit.reached()) break;
    }
  }
  cell.activity.rest();
}

}  // namespace askbus::detail
