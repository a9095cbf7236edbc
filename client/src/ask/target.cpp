// The way in for every send and ask.
#include <askbus/detail/target.hpp>

#include "ask/backpressure.hpp"
#include "ask/runtime.hpp"
#include "exec/prompt_send.hpp"

namespace askbus::detail {
namespace {

/// An empty ref can come in any message, so in an endpoint it gives a dead letter and not a crash.
void post_to_nobody(const Payload& message, const std::shared_ptr<Pending>& pending) {
  const Error why(ErrorCode::not_found, "the ref is empty, as sender() is for a message that no endpoint sent");
  const std::string subject = concat(pending ? "ask " : "send ", printable(message.name));
  Runtime* const runtime = current_runtime();
  if (runtime != nullptr) runtime->dead_letters().publish("nobody", message, why);
  if (pending) {
    Pending::start(pending, nullptr, subject, forever);
    pending->fail(why);
  } else if (runtime == nullptr) {
    throw Error(ErrorCode::invalid_argument, concat(subject, ": ", why.what()));
  }
}

void start_ask(const Target& target, const Payload& message, const std::shared_ptr<Pending>& pending) {
  const MessageContext* const handling = current_turn().message;
  ReplyChannel* const caller = handling != nullptr && !target.timeout ? handling->reply_to.get() : nullptr;
  Pending::start_ask(pending, target.recipient, message, current_turn().sender, target.timeout, caller);
  if (caller != nullptr && !caller->add_dependent(pending)) pending->cancel("the ask being handled was cancelled");
}

std::optional<Error> reason_to_refuse(Runtime& runtime, const Payload& message, const Pending* pending) {
  // Of a RawMessage only: a local type goes by the compiler's name for it, which can be any length.
  if (message.type == nullptr && message.name.size() > max_name_length) {
    return Error(ErrorCode::bad_message, concat("its type name is longer than ", max_name_length, " bytes"));
  }
  // Endpoints may still post, to finish their mail.
  if (runtime.shutting_down() && current_turn().sender == nullptr) return runtime.shutdown_error();
  if (pending == nullptr) return std::nullopt;
  if (pending->done()) return *pending->cause();
  // An endpoint's callbacks run in its own turn, so it cannot outrun them.
  if (current_turn().sender == nullptr &&
      runtime.counters().waiting_callbacks >= runtime.options().hard_limit.messages) {
    return Error(ErrorCode::overloaded, "too many replies are waiting for their then() callbacks (hard_limit)");
  }
  return std::nullopt;
}

}  // namespace

Runtime* current_runtime() { return current_turn().sender != nullptr ? &current_turn().sender->runtime() : nullptr; }

bool Target::post(const Payload& message, const std::shared_ptr<Pending>& pending, IfFull if_full) const {
  if (!recipient) {
    post_to_nobody(message, pending);
    return true;
  }
  recipient->runtime().refuse_if_inherited();
  const bool passes = message.name == poison_pill_type;
  if (if_full == IfFull::refuse && !passes && (!recipient->has_room() || recipient->pressure().hard_load >= 1))
    return false;
  if (pending) start_ask(*this, message, pending);

  CurrentTurn& turn = current_turn();
  const Scoped trying(turn.trying, if_full == IfFull::refuse);
  const bool gives_way = if_full == IfFull::wait && !passes;
  std::optional<Error> refusal;
  if (gives_way && waits_for_room() && !recipient->has_room())
    refusal = wait_for_room(recipient, pending.get(), &message);
  if (!refusal) refusal = reason_to_refuse(recipient->runtime(), message, pending.get());
  if (refusal) {
    recipient->runtime().dead_letters().refuse(*recipient, message, pending.get(), *refusal);
    return true;
  }

  const auto& trace = traceparent || turn.message == nullptr ? traceparent : turn.message->traceparent;
  const PromptSend prompt(recipient->runtime().engine().idle_hook());
  const double overdraft =
      recipient->deliver(message, {.sender = turn.sender, .pending = pending, .traceparent = trace});
  if (overdraft > 0 && gives_way && turn.sender != nullptr) turn.sender->overdrew(recipient, overdraft);
  return true;
}

void Target::set_traceparent(std::string_view value) {
  if (value.size() > max_name_length) {
    throw Error(ErrorCode::invalid_argument, concat("a traceparent is at most ", max_name_length, " bytes"));
  }
  traceparent = std::make_shared<const std::string>(value);
}

}  // namespace askbus::detail
