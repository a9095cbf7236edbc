#include "runtime/lifecycle.hpp"

#include "runtime/cell.hpp"
#include "runtime/runtime.hpp"
#include "runtime/this_thread.hpp"

namespace askbus::detail {

Lifecycle::Lifecycle(Cell& cell, std::unique_ptr<Factory> factory, std::shared_ptr<const Supervision> supervision)
    : cell_(cell),
      factory_(std::move(factory)),
      class_(factory_->endpoint_class()),
      supervision_(std::move(supervision)) {}

Lifecycle::~Lifecycle() = default;

void Lifecycle::stop() {
  if (phase_ < Phase::stop_mail) phase_ = Phase::stop_mail;
}

void Lifecycle::stop_children_and_object() {
  for (const auto& child : cell_.family().all()) {
    cell_.watches().unwatch(RpcEndpointRef(child));  // The next object never knew them.
    child->stop();
  }
  run_on_stop();
}

void Lifecycle::run_on_start() {
  launch_hook(Call::Kind::start, "on_start", nullptr, [this] { return class_.on_start(*object_); });
}

std::string Lifecycle::epitaph() const { return troubles_ ? troubles_->epitaph : std::string(); }

void Lifecycle::take_steps() {
  static constexpr auto stages = std::to_array<std::string_view>({"its start", "its restart", "its stop"});
  const bool stops = poisoned_ || phase_ >= Phase::stop_mail;
  cell_.begin(stages.at(phase_ == Phase::unborn ? 0 : (stops ? 2 : 1)));
  while (take_step()) {
  }
}

bool Lifecycle::take_step() {
  switch (phase_) {
    case Phase::unborn: build(); return true;
    case Phase::running:
      if (!poisoned_) return false;
      if (cell_.has_calls() || (cell_.drains() && !cell_.drain().stop_members_below())) {
        cell_.close_mail({});  // They may be waiting on what is behind the pill.
        return false;
      }
      stop();
      return true;
    case Phase::restart_calls:
      if (!calls_have_finished()) return false;
      phase_ = Phase::restart_children;
      ++generation_;
      run_pre_restart();
      restart_escalated_children();
      cell_.family().wait_for_stopping();
      return true;
    case Phase::restart_children:
      if (cell_.family().waiting()) return false;
      retire_object();
      begin_backoff();
      return true;
    case Phase::restart_backoff:
      if (troubles_->backoff) return false;
      build();
      return true;
    case Phase::stop_mail:
      phase_ = Phase::stop_calls;
      cell_.mark_stopping();
      cell_.close_mail(epitaph());
      return true;
    case Phase::stop_calls:
      if (!calls_have_finished()) return false;
      phase_ = Phase::stop_children;
      return true;
    case Phase::stop_children: return !cell_.family().waiting() && stop_next();
    case Phase::escalated:
    case Phase::ended: break;
  }
  return false;
}

void Lifecycle::build() {
  const bool restarted = std::exchange(phase_, Phase::running) != Phase::unborn;
  try {
    const Scoped scope(this_thread().being_built, &cell_);
    object_ = factory_->build();
  } catch (...) {
    retire_object();  // The constructor may have left timers and callbacks.
    return failed_to_start(std::current_exception());
  }
  on_stop_due_ = true;
  if (!restarted) return run_on_start();
  const auto cause = std::exchange(troubles_->failure, {}).cause;
  launch_hook(Call::Kind::start, "post_restart", cause, [&] {
    Coroutine coroutine;
    with_exception(*cause, [&](const auto& exception) { coroutine = class_.post_restart(*object_, exception); });
    return coroutine;
  });
}

void Lifecycle::run_pre_restart() {
  const bool finished = run_quietly("pre_restart", [this] {
    const Failure& failure = troubles_->failure;
    with_exception(*failure.cause, [&](const auto& cause) { class_.pre_restart(*object_, cause, failure.doing); });
  });
  if (!finished) stop_children_and_object();  // Or the new object would find its children's names taken.
  on_stop_due_ = false;
}

// Even a pause of no time ends behind the queued signals, so the new object hears nothing from the old one's children.
void Lifecycle::begin_backoff() {
  phase_ = Phase::restart_backoff;
  troubles_->backoff = make_promise(cell_.shared_from_this(), "the end of its backoff", troubles_->failure.backoff);
  cell_.activity().set(Activity::Slot::suspended, "its restart", cell_.runtime().engine().rough_now(),
                       troubles_->backoff.get());
  troubles_->backoff->then_in_turn(cell_.shared_from_this(), make_job([this] { end_backoff(); }));
}

std::shared_ptr<Pending> Lifecycle::end_backoff() {
  cell_.activity().clear(Activity::Slot::suspended);
  return std::move(troubles_->backoff);
}

// Each of these can make more children, so it looks for them again after each.
bool Lifecycle::stop_next() {
  if (const auto children = cell_.family().all(); !children.empty()) {
    for (const auto& child : children) child->stop();
    cell_.family().wait_for_stopping();
  } else if (on_stop_due_) {
    ++generation_;
    run_on_stop();
  } else if (object_) {
    retire_object();
  } else if (cell_.family().close()) {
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
  cell_.end_timers();
}

void Lifecycle::end() {
  phase_ = Phase::ended;
  factory_ = nullptr;
  if (troubles_) {
    if (troubles_->backoff) end_backoff()->cancel("the endpoint has stopped");
    troubles_->escalated_children.clear();
    troubles_->failure = {};
  }
  cell_.end(epitaph());
}

void Lifecycle::launch_hook(Call::Kind kind, std::string_view name, std::shared_ptr<const void> argument,
                            const std::function<Coroutine()>& hook) {
  if (kind == Call::Kind::hook) cell_.activity().begin_raw(name, cell_.runtime().engine().rough_now());
  try {
    if (Coroutine coroutine = hook()) {
      cell_.calls().launch({.kind = kind,
                            .name = std::string(name),
                            .argument = std::move(argument),
                            .coroutine = std::move(coroutine)});
    }
  } catch (...) {
    kind == Call::Kind::start ? failed_to_start(std::current_exception())
                              : threw(std::current_exception(), name, nullptr);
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

bool Lifecycle::calls_have_finished() {
  if (!cell_.has_calls()) return true;
  cell_.calls().interrupt();
  return false;
}

}  // namespace askbus::detail
