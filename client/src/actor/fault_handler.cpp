#include "actor/fault_handler.hpp"

#include "ask/exceptions.hpp"

namespace askbus::detail {
namespace {

using Phase = Lifecycle::Phase;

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

void FaultHandler::receive(const system_message::Threw& message) {
  using enum HandlerExit::Counts;
  if (message.at_start) return failed_to_start(message.thrown);
  const Runtime& runtime = cell_.runtime();
  const HandlerExit exit{cell_, message.reply_to, message.origin};
  if (const std::optional<Error> answer = as_answer(message.thrown)) {
    const bool interrupted = answer->code() == ErrorCode::cancelled && (!life_.is_live() || message.is_deserted);
    exit.failed(interrupted && runtime.shutting_down() ? runtime.shutdown_error() : *answer,
                interrupted ? nothing : refusal);
    if (message.reply_to != nullptr || interrupted) return;
    return runtime.log().warning(cell_.path(), ": ", message.doing,
                                 " ended with an error that nobody was waiting for: ", answer->what());
  }
  if (cell_.observer != nullptr) cell_.observer->crashed();
  exit.failed({ErrorCode::handler_failed, concat("the handler threw: ", what(message.thrown)), true}, failure);
  supervise({std::make_shared<const std::exception_ptr>(as_standard(message.thrown)), std::string(message.doing)});
}

void FaultHandler::receive(const system_message::Escalate& message) {
  if (life_.phase() >= Phase::stop_mail) return;
  if (life_.phase() > Phase::restart_calls)
    return message.child->tell(system_message::Apply{Directive::restart, message.failure, {}, true});
  life_.adopt_failure_of(message.child);
  supervise(message.failure);
}

void FaultHandler::receive(const system_message::Apply& message) {
  if (message.is_late && life_.phase() != Phase::escalated) return;  // A sibling has taken it along since.
  switch (message.directive) {
    case Directive::resume: life_.resume(); break;
    case Directive::restart: life_.restart(message.failure); break;
    case Directive::stop: life_.stop(message.stop_reason); break;
    case Directive::escalate:
      life_.escalate();
      cell_.parent->tell(system_message::Escalate{cell_.share(), message.failure});
  }
  if (message.is_late) tell_siblings({Directive::restart, message.failure});
}

void FaultHandler::failed_to_start(const std::exception_ptr& thrown) {
  if (cell_.observer != nullptr) cell_.observer->crashed();
  const std::string text = concat("it failed to start: ", what(thrown));
  cell_.runtime().log().error(cell_.path(), ": ", text);
  HandlerExit{cell_, nullptr}.failed({ErrorCode::handler_failed, text}, HandlerExit::Counts::failure);
  life_.stop(text);
  cell_.parent->tell(system_message::ChildFailedToStart{concat(cell_.path(), ": ", text)});
}

void FaultHandler::supervise(Failure failure) {
  const Log& log = cell_.runtime().log();
  const std::string text = concat(failure.doing, " threw: ", what(*failure.cause));
  cell_.control([kept = failure.cause](Cell&) {});  // This share outlasts the catch block, and its hidden reference.
  life_.run_on_error(*failure.cause);
  if (life_.phase() != Phase::running)
    return log.error(cell_.path(), ": ", text);  // Its fate is being settled already.

  const bool top_level = cell_.parent->is_guardian();
  const Supervision usual{.directive = top_level ? Directive::resume : Directive::restart};
  auto [directive, backoff, remark] = with_exception(*failure.cause, [&](const auto& cause) {
    return supervisor_.judge(supervision_ ? *supervision_ : usual, cause, cell_.runtime().now());
  });
  if (directive == Directive::escalate && top_level) directive = Directive::stop;
  log.error(cell_.path(), ": ", text, "; ", describe(directive), remark.empty() ? "" : ", as ", remark);

  failure.backoff = backoff;
  const std::string reason = remark.empty() ? text : concat(text, ", and ", remark);
  receive(system_message::Apply{directive, failure, reason});
  if (directive == Directive::restart || directive == Directive::stop)
    tell_siblings({directive, failure, concat("in its sibling ", cell_.path(), " (all_for_one), ", reason)});
}

void FaultHandler::tell_siblings(const system_message::Apply& message) const {
  if (!cell_.settings.all_for_one) return;
  for (const auto& sibling : cell_.parent->children.all()) {
    if (sibling.get() != &cell_) sibling->tell(message);
  }
}

}  // namespace askbus::detail
