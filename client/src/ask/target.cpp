// The way in for every send and ask.
#include <askbus/detail/target.hpp>
#include <askbus/rpc_endpoint_ref.hpp>

#include "ask/backpressure.hpp"
#include "ask/interception.hpp"
#include "ask/retried_ask.hpp"
#include "exec/prompt_send.hpp"
#include "settings.hpp"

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
  const bool forwards = target.headers && !target.headers->encoded_sender.empty();
  ReplyChannel* const caller =
      handling != nullptr && (!target.timeout || forwards) ? handling->reply_to.get() : nullptr;
  // A forwarded ask has whichever limit ends first.
  const bool has_own_limit = target.timeout && (caller == nullptr || after(target.recipient->runtime().now(),
                                                                           *target.timeout) < caller->deadline());
  Pending::start_ask(pending, target.recipient, message, current_turn().sender, target.timeout,
                     has_own_limit ? nullptr : caller);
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

bool is_for_system(const Recipient& recipient) { return recipient.path().starts_with("/system/"); }

/// Those that the message goes with. Throws the Error that it is to fail with.
[[gnu::noinline]] std::shared_ptr<const Headers> settle_headers(const Target& target, const Payload& message,
                                                                Pending* ask) {
  Runtime& runtime = target.recipient->runtime();
  const MessageContext* const handled = current_turn().message;
  auto headers = handled != nullptr && handled->headers ? inherit(target.headers, handled->headers, runtime.options())
                                                        : target.headers;
  auto interceptors = is_for_system(*target.recipient) ? nullptr : runtime.interceptors();
  if (!interceptors) return headers;
  return intercept_post(target.recipient, std::move(interceptors), message.name, std::move(headers), ask);
}

[[gnu::always_inline]] inline void post_with(const Target& target, const std::shared_ptr<const Headers>& headers,
                                             const Payload& message, const std::shared_ptr<Pending>& pending,
                                             bool gives_way) {
  const std::shared_ptr<Recipient>& recipient = target.recipient;
  if (pending) start_ask(target, message, pending);
  std::optional<Error> refusal;
  if (gives_way && waits_for_room() && !recipient->has_room())
    refusal = wait_for_room(recipient, pending.get(), &message);
  if (!refusal) refusal = reason_to_refuse(recipient->runtime(), message, pending.get());
  if (refusal) {
    recipient->runtime().dead_letters().refuse(*recipient, message, pending.get(), *refusal);
    return;
  }

  LocalSender* const sender = current_turn().sender;
  const PromptSend prompt(recipient->runtime().engine().idle_hook());
  const SendContext context{.sender = sender, .pending = pending, .headers = headers};
  const double overdraft = pending && target.retry ? deliver_with_retry(recipient, message, context, *target.retry)
                                                   : recipient->deliver(message, context);
  if (overdraft > 0 && gives_way && sender != nullptr) sender->overdrew(recipient, overdraft);
}

/// Ends when its target has room, has at least moved, or has stood still for too long.
class RoomWait final : public Outcome<void> {
 public:
  explicit RoomWait(std::uint64_t progress) : progress_(progress) {}

  std::monostate take() override {
    claim_value();
    return {};
  }

 private:
  void expire() override {
    target_->pressure().progress != progress_ ? reply({}) : fail(has_not_moved(runtime()->options()));
  }

  const std::uint64_t progress_;
};

}  // namespace

Runtime* current_runtime() { return current_turn().sender != nullptr ? &current_turn().sender->runtime() : nullptr; }

bool Target::post(const Payload& message, const std::shared_ptr<Pending>& pending, IfFull if_full) const {
  if (!recipient) {
    post_to_nobody(message, pending);
    return true;
  }
  recipient->runtime().refuse_if_inherited();
  const bool passes = message.name == poison_pill_type;
  if (if_full == IfFull::refuse && !passes && !has_room()) return false;

  CurrentTurn& turn = current_turn();
  const Scoped trying(turn.trying, if_full != IfFull::wait);
  const bool gives_way = if_full == IfFull::wait && !passes;
  if ((turn.message == nullptr || !turn.message->headers) && !recipient->runtime().intercepts()) [[likely]] {
    post_with(*this, headers, message, pending, gives_way);
    return true;
  }

  std::shared_ptr<const Headers> settled;
  try {
    settled = settle_headers(*this, message, pending.get());
  } catch (const Error& why) {
    if (pending) start_ask(*this, message, pending);
    recipient->runtime().dead_letters().refuse(*recipient, message, pending.get(), why);
    return true;
  }
  post_with(*this, settled, message, pending, gives_way);
  return true;
}

void Target::set_header(std::string_view name, std::string_view value) {
  auto changed = std::make_shared<Headers>(headers ? *headers : Headers());
  changed->set(name, value);
  headers = std::move(changed);
}

void Target::set_retry(const RetryOptions& options) {
  check_setting(options.attempts > 0, "attempts", "at least 1");
  check_positive("attempt_timeout", options.attempt_timeout);
  check_not_negative("backoff", options.backoff);
  retry = std::make_shared<const RetryOptions>(options);
}

void Target::take_over(const MessageContext& message) {
  auto changed = std::make_shared<Headers>(headers ? *headers : Headers());
  if (message.headers) changed->add_from(*message.headers, [](std::string_view) { return true; });
  changed->first_sender = message.from();
  changed->encoded_sender = RawMessage::from(RpcEndpointRef(changed->first_sender)).bytes;
  headers = std::move(changed);
}

bool Target::has_room() const { return !recipient || (recipient->has_room() && recipient->pressure().hard_load < 1); }

Future<void> Target::room() const {
  const auto wait = std::make_shared<RoomWait>(recipient ? recipient->pressure().progress : 0);
  if (const bool is_free = has_room(); is_free || recipient->runtime().shutting_down()) {
    Pending::start(wait, recipient, {}, forever);
    is_free ? wait->reply({}) : wait->fail(recipient->runtime().shutdown_error());
    return Future<void>(wait);
  }
  const EnvOptions& options = recipient->runtime().options();
  Pending::start(wait, recipient, concat("room in ", recipient->uri()), options.send_timeout);
  // Its queue can fill or drain between any two of these.
  if (recipient->has_room() && recipient->pressure().hard_load >= 1 && recipient->has_room())
    wait->fail({ErrorCode::overloaded, "it has too many unanswered asks (hard_limit)"});
  recipient->tell_when_room(wait);
  return Future<void>(wait);
}

}  // namespace askbus::detail
