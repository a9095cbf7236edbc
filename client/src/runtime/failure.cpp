// The half of Lifecycle that decides what an exception leads to.
#include "runtime/cell.hpp"
#include "runtime/lifecycle.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {
namespace {

std::exception_ptr as_standard(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception&) {
    return thrown;
  } catch (...) {
    return std::make_exception_ptr(std::runtime_error("an exception that is not a std::exception"));
  }
}

/// The Error, if throwing it was a way of answering.
std::optional<Error> as_answer(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const AskFailed& failure) {
    return failure.reworded(failure.what(), true);
  } catch (...) {
    return std::nullopt;
  }
}

std::string_view describe(Directive directive) {
  constexpr auto words = std::to_array<std::string_view>({"resuming", "restarting", "stopping", "escalating"});
  return words.at(static_cast<std::size_t>(directive));
}

}  // namespace

void with_exception(const std::exception_ptr& thrown, const std::function<void(const std::exception&)>& function) {
  try {
    std::rethrow_exception(as_standard(thrown));
  } catch (const std::exception& exception) {
    function(exception);
  }
}

std::string what(const std::exception_ptr& thrown) {
  std::string text;
  with_exception(thrown, [&](const std::exception& exception) { text = exception.what(); });
  return text;
}

void Lifecycle::threw(const std::exception_ptr& thrown, std::string_view doing, Asker* asker) {
  Runtime& runtime = cell_.runtime();
  if (const std::optional<Error> answer = as_answer(thrown)) {
    const bool interrupted = answer->code() == ErrorCode::cancelled && !live();
    if (!interrupted) cell_.count_refusal();
    if (asker != nullptr) {
      asker->fail(interrupted && runtime.shutting_down() ? runtime.shutdown_error() : *answer);
    } else if (!interrupted) {
      runtime.log().warning(cell_.path(), ": ", doing,
                            " ended with an error that nobody was waiting for: ", answer->what());
    }
    return;
  }
  cell_.count_failure();
  if (asker != nullptr) asker->fail({ErrorCode::handler_failed, concat("the handler threw: ", what(thrown)), true});
  supervise({.cause = std::make_shared<const std::exception_ptr>(as_standard(thrown)), .doing = std::string(doing)});
}

void Lifecycle::failed_to_start(const std::exception_ptr& thrown) {
  const std::string text = concat("it failed to start: ", what(thrown));
  cell_.runtime().log().error(cell_.path(), ": ", text);
  cell_.count_failure();
  stop_because(text);
  cell_.parent()->control([report = concat(cell_.path(), ": ", text)](Cell& parent) {
    parent.life().report_error(std::make_exception_ptr(Error(ErrorCode::handler_failed, report)));
  });
}

void Lifecycle::supervise_children(Supervision supervision) {
  troubles().for_children = std::make_shared<const Supervision>(std::move(supervision));
}

std::shared_ptr<const Supervision> Lifecycle::children_supervision() const {
  return troubles_ ? troubles_->for_children : nullptr;
}

void Lifecycle::supervise(Failure failure) {
  const Log& log = cell_.runtime().log();
  const std::string text = concat(failure.doing, " threw: ", what(*failure.cause));
  cell_.control([kept = failure.cause](Cell&) {});  // This share outlasts the catch block, and its hidden reference.
  report_error(*failure.cause);
  if (phase_ != Phase::running) return log.error(cell_.path(), ": ", text);  // Its fate is already being settled.

  const bool top_level = cell_.parent()->is_guardian();
  const Supervision usual{.directive = top_level ? Directive::resume : Directive::restart};
  const Supervision& supervision = supervision_ ? *supervision_ : usual;
  Verdict verdict;
  with_exception(*failure.cause, [&](const auto& cause) {
    verdict = troubles().supervisor.judge(supervision, cause, cell_.runtime().now());
  });
  if (verdict.directive == Directive::escalate && top_level) verdict.directive = Directive::stop;
  log.error(cell_.path(), ": ", text, "; ", describe(verdict.directive), verdict.remark.empty() ? "" : ", as ",
            verdict.remark);

  failure.backoff = verdict.backoff;
  const std::string epitaph = verdict.remark.empty() ? text : concat(text, ", and ", verdict.remark);
  apply(verdict.directive, failure, epitaph);
  if (!supervision.all_for_one || verdict.directive == Directive::resume || verdict.directive == Directive::escalate)
    return;
  take_siblings_along(verdict.directive, failure, concat("in its sibling ", cell_.path(), " (all_for_one), ", epitaph));
}

void Lifecycle::take_siblings_along(Directive directive, const Failure& failure, const std::string& epitaph) {
  const auto follow = [directive, failure, epitaph](Cell& sibling) {
    sibling.life().apply(directive, failure, epitaph);
  };
  for (const auto& sibling : cell_.parent()->family().all()) {
    if (sibling.get() != &cell_) sibling->control(follow);
  }
}

void Lifecycle::apply(Directive directive, const Failure& failure, const std::string& epitaph) {
  switch (directive) {
    case Directive::resume: return resume();
    case Directive::restart: return restart(failure);
    case Directive::stop: return stop_because(epitaph);
    case Directive::escalate:
      phase_ = Phase::escalated;
      cell_.parent()->control(
          [child = cell_.shared_from_this(), failure](Cell& parent) { parent.life().child_escalated(child, failure); });
  }
}

void Lifecycle::restart(const Failure& failure) {
  if (!live()) return;
  if (!factory_->can_rebuild()) {
    constexpr std::string_view why =
        "it cannot restart, since its constructor arguments cannot be copied. Pass them in a std::shared_ptr";
    cell_.runtime().log().error(cell_.path(), ": stopping: ", why);
    return stop_because(std::string(why));
  }
  troubles().failure = failure;
  phase_ = Phase::restart_calls;
}

void Lifecycle::resume() {
  if (!live()) return;
  phase_ = Phase::running;
  for (const auto& child : std::exchange(troubles().escalated_children, {})) {
    child->control([](Cell& cell) { cell.life().resume(); });
  }
}

void Lifecycle::child_escalated(const std::shared_ptr<Cell>& child, const Failure& failure) {
  if (phase_ >= Phase::stop_mail) return;
  if (phase_ > Phase::restart_calls)
    return child->control([failure](Cell& cell) { cell.life().restart_late(failure); });
  troubles().escalated_children.push_back(child);
  supervise(failure);
}

// Those that pre_restart has spared are still waiting for a verdict.
void Lifecycle::restart_escalated_children() {
  const auto escalated = std::exchange(troubles_->escalated_children, {});
  const bool together = std::ranges::any_of(escalated, [](const auto& child) { return child->life().all_for_one(); });
  for (const auto& child : together ? cell_.family().all() : escalated) {
    child->control([failure = troubles_->failure](Cell& cell) { cell.life().restart(failure); });
  }
}

// It escalated to a parent that was already restarting. A sibling may have taken it along since.
void Lifecycle::restart_late(const Failure& failure) {
  if (phase_ != Phase::escalated) return;
  restart(failure);
  if (all_for_one()) take_siblings_along(Directive::restart, failure, {});
}

void Lifecycle::report_error(const std::exception_ptr& cause) {
  if (!on_stop_due_) return;
  run_quietly("on_error",
              [&] { with_exception(cause, [this](const auto& exception) { class_.on_error(*object_, exception); }); });
}

void Lifecycle::stop_because(std::string epitaph) {
  if (phase_ < Phase::stop_mail) troubles().epitaph = std::move(epitaph);
  stop();
}

Lifecycle::Troubles& Lifecycle::troubles() {
  if (!troubles_) troubles_ = std::make_unique<Troubles>();
  return *troubles_;
}

}  // namespace askbus::detail
