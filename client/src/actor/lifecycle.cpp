#include "actor/lifecycle.hpp"

#include "actor/queued_job.hpp"
#include "actor/stop_protocol.hpp"
#include "ask/absent_recipient.hpp"
#include "ask/exceptions.hpp"

namespace askbus::detail {

Lifecycle::Lifecycle(Cell& cell, std::unique_ptr<Factory> factory)
    : cell_(cell), factory_(std::move(factory)), class_(factory_->endpoint_class()) {}

Lifecycle::~Lifecycle() = default;

void Lifecycle::stop(std::string reason) {
  if (phase_ >= Phase::stop_mail) return;
  phase_ = Phase::stop_mail;
  if (!reason.empty()) setback().stop_reason = std::move(reason);
}

void Lifecycle::restart(const Failure& failure) {
  if (!is_live()) return;
  if (!factory_->can_rebuild()) {
    constexpr std::string_view why =
        "it cannot restart, since its constructor arguments cannot be copied. Pass them in a std::shared_ptr";
    cell_.runtime().log().error(cell_.path(), ": stopping: ", why);
    return stop(std::string(why));
  }
  setback().failure = failure;
  phase_ = Phase::restart_calls;
}

void Lifecycle::resume() {
  if (!is_live()) return;
  phase_ = Phase::running;
  for (const auto& child : std::exchange(setback().escalated_children, {}))
    child->tell(system_message::Apply{Directive::resume});
}

void Lifecycle::close_mail(const std::string& stop_reason) {
  const Runtime& runtime = cell_.runtime();
  close_mail_with(stop_reason.empty() && runtime.shutting_down() ? runtime.shutdown_error() : has_stopped(stop_reason));
}

void Lifecycle::close_mail_with(const Error& why) {
  cell_.inbox.mark_ending();
  Runtime& runtime = cell_.runtime();
  if (extras_) extras_->stash.close(why);
  for (IntrusiveQueue<Mail> queued = cell_.inbox.close_mail(why); !queued.empty(); queued.pop()) {
    if (queued.front().front().type != &QueuedJob::type) runtime.dead_letters().drop_all(cell_, queued.front(), why);
  }
}

void Lifecycle::run_on_error(const std::exception_ptr& cause) {
  if (!on_stop_due_) return;
  run_quietly("on_error",
              [&] { with_exception(cause, [this](const auto& thrown) { class_.on_error(*object_, thrown); }); });
}

void Lifecycle::stop_children_and_object() {
  for (const auto& child : cell_.children.all()) {
    extras().watches.unwatch(RpcEndpointRef(child));  // The next object never knew them.
    detail::stop(*child);
  }
  run_on_stop();
}

void Lifecycle::run_on_start() {
  launch_hook(CoroutineCall::Kind::start, "on_start", nullptr, [this] { return class_.on_start(*object_); });
}

void Lifecycle::take_steps() {
  static constexpr auto stages = std::to_array<std::string_view>({"its start", "its restart", "its stop"});
  const bool stops = poisoned_ || phase_ >= Phase::stop_mail;
  cell_.activity.begin(stages.at(phase_ == Phase::unborn ? 0 : (stops ? 2 : 1)), cell_.runtime().engine().rough_now());
  while (take_step()) {
  }
}

bool Lifecycle::take_step() {
  switch (phase_) {
    case Phase::unborn: build(); return true;
    case Phase::running:
      if (!poisoned_) return false;
      if (has_coroutines() || (cell_.stop_flags.tree_drains && !extras().drain.stop_descendants())) {
        close_mail({});  // They may be waiting on what is behind the pill.
        return false;
      }
      stop();
      return true;
    case Phase::restart_calls:
      if (!coroutines_have_finished()) return false;
      phase_ = Phase::restart_children;
      ++generation_;
      run_pre_restart();
      cell_.children.wait_for_stopping();
      return true;
    case Phase::restart_children:
      if (cell_.children.waiting()) return false;
      retire_object();
      begin_backoff();
      return true;
    case Phase::restart_backoff:
      if (setback_->backoff) return false;
      build();
      return true;
    case Phase::stop_mail:
      phase_ = Phase::stop_calls;
      cell_.stop_flags.stopping = true;
      close_mail(stop_reason());
      return true;
    case Phase::stop_calls:
      if (!coroutines_have_finished()) return false;
      phase_ = Phase::stop_children;
      return true;
    case Phase::stop_children: return !cell_.children.waiting() && stop_next();
    case Phase::escalated:
    case Phase::ended: break;
  }
  return false;
}

void Lifecycle::build() {
  const bool restarted = std::exchange(phase_, Phase::running) != Phase::unborn;
  try {
    const Scoped scope(cell_being_built(), &cell_);
    object_ = factory_->build();
  } catch (...) {
    retire_object();  // The constructor may have left timers and callbacks.
    return cell_.receive(system_message::Threw{.thrown = std::current_exception(), .at_start = true});
  }
  on_stop_due_ = true;
  if (!restarted) return run_on_start();
  if (extras_) extras_->stash.unstash_all();
  const auto cause = std::exchange(setback_->failure, {}).cause;
  launch_hook(CoroutineCall::Kind::start, "post_restart", cause, [&] {
    return with_exception(*cause, [&](const auto& exception) { return class_.post_restart(*object_, exception); });
  });
}

void Lifecycle::run_pre_restart() {
  const bool finished = run_quietly("pre_restart", [this] {
    const Failure& failure = setback_->failure;
    with_exception(*failure.cause, [&](const auto& cause) { class_.pre_restart(*object_, cause, failure.doing); });
  });
  if (!finished) stop_children_and_object();  // Or the new object would find its children's names taken.
  on_stop_due_ = false;

  // Those that pre_restart has spared are still waiting for a verdict.
  const auto escalated = std::exchange(setback_->escalated_children, {});
  const bool together = std::ranges::any_of(escalated, [](const auto& child) { return child->settings.all_for_one; });
  for (const auto& child : together ? cell_.children.all() : escalated)
    child->tell(system_message::Apply{Directive::restart, setback_->failure});
}

// Even a pause of no time ends behind the queued signals, so the new object hears nothing from the old one's children.
void Lifecycle::begin_backoff() {
  phase_ = Phase::restart_backoff;
  setback_->backoff = make_promise(cell_.shared_from_this(), "the end of its backoff", setback_->failure.backoff);
  cell_.activity.set(Activity::Slot::suspended, "its restart", cell_.runtime().engine().rough_now(),
                     setback_->backoff.get());
  setback_->backoff->then_on(cell_.shared_from_this(), make_job([this] { end_backoff(); }));
}

std::shared_ptr<Pending> Lifecycle::end_backoff() {
  cell_.activity.clear(Activity::Slot::suspended);
  return std::move(setback_->backoff);
}

// Each of these can make more children, so it looks for them again after each.
bool Lifecycle::stop_next() {
  if (const auto children = cell_.children.all(); !children.empty()) {
    for (const auto& child : children) detail::stop(*child);
    cell_.children.wait_for_stopping();
  } else if (on_stop_due_) {
    ++generation_;
    run_on_stop();
  } else if (object_) {
    retire_object();
  } else if (cell_.children.close()) {
    end();
  }
  return true;
}

void Lifecycle::run_on_stop() {
  if (std::exchange(on_stop_due_, false)) run_quietly("on_stop", [this] { class_.on_stop(*object_); });
}

void Lifecycle::retire_object() {
  on_stop_due_ = false;
  object_ = nullptr;
  ++generation_;
  if (!extras_) return;
  for (const auto& timer : extras_->timers.take()) timer->end();
}

void Lifecycle::end() {
  phase_ = Phase::ended;
  factory_ = nullptr;
  if (setback_) {
    if (setback_->backoff) end_backoff()->cancel("the endpoint has stopped");
    setback_->escalated_children.clear();
    setback_->failure = {};
  }
  const bool parent_waits = cell_.parent && cell_.parent->children.remove(cell_);
  for (IntrusiveQueue<Job> signals = cell_.inbox.close(); !signals.empty();) signals.pop()->run();
  if (extras_) {
    extras_->drain.end();
    extras_->throttle.release();
    extras_->watches.end(stop_reason());
  }
  if (parent_waits) cell_.parent->control([](Cell&) {});  // The turn itself advances.
}

void Lifecycle::launch_hook(CoroutineCall::Kind kind, std::string_view name, std::shared_ptr<const void> argument,
                            const std::function<Coroutine()>& hook) {
  if (kind == CoroutineCall::Kind::hook) cell_.activity.begin_raw(name, cell_.runtime().engine().rough_now());
  try {
    if (Coroutine coroutine = hook()) {
      extras().coroutines.launch({.kind = kind,
                                  .name = std::string(name),
                                  .handling = {.exit = {cell_, nullptr}, .message = std::move(argument)},
                                  .coroutine = std::move(coroutine)});
    }
  } catch (...) {
    cell_.receive(system_message::Threw{std::current_exception(), name, nullptr, kind == CoroutineCall::Kind::start});
  }
}

bool Lifecycle::run_quietly(std::string_view name, const std::function<void()>& hook) {
  try {
    hook();
    return true;
  } catch (...) {
    cell_.runtime().log().error(cell_.path(), ": ", name, " threw: ", what(std::current_exception()));
    return false;
  }
}

bool Lifecycle::coroutines_have_finished() {
  if (!has_coroutines()) return true;
  extras().coroutines.interrupt();
  return false;
}

}  // namespace askbus::detail
