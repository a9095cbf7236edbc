#include "actor/handover.hpp"

#include <askbus/responder.hpp>

#include "ask/current_turn.hpp"
#include "ask/mail.hpp"

namespace askbus::detail {
namespace {

class ForwardedAsk final : public Pending {
 public:
  explicit ForwardedAsk(std::shared_ptr<DeferredReply> first) : first_(std::move(first)) {}

  [[nodiscard]] DeferredReply& first() const { return *first_; }

 private:
  bool keep(const Payload& value) override {
    first_->reply(value);
    return true;
  }

  const std::shared_ptr<DeferredReply> first_;
};

Handling& current_handling(std::string_view verb) {
  Handling* const handling = current_turn().handling;
  if (handling != nullptr && handling->may_hand_over) return *handling;
  throw Error(ErrorCode::invalid_argument, concat(verb, " is for a handler's own message, once"));
}

void let_go(Handling& handling) {
  handling.may_hand_over = false;
  handling.exit.reply_to = nullptr;
}

}  // namespace

std::shared_ptr<Pending> begin_forward(ActorCell& cell, Target& settings) {
  Handling& handling = current_handling("forward()");
  const MessageContext& context = *current_turn().message;
  settings.take_over(context);
  let_go(handling);
  if (!context.reply_to) return nullptr;

  // With a Responder of its own, which the handler's cannot answer in place of.
  const bool is_open = !handling.deferred || handling.deferred->settle();
  if (!is_open) throw Error(ErrorCode::invalid_argument, "an ask that has been answered cannot be forwarded");
  const auto first = std::make_shared<DeferredReply>(cell.share(), context, reply_type<RawMessage, true>);
  if (handling.deferred) handling.deferred->close();
  drain_on_stop(cell);
  cell.life.extras().drain.track(first);

  const auto ask = std::make_shared<ForwardedAsk>(first);
  ask->then_at_once(make_job([&ended = *ask] {
    if (ended.cause() != nullptr) ended.first().fail(ended.error());
  }));
  return ask;
}

void stash_current(ActorCell& cell, const Payload& message) {
  Handling& handling = current_handling("stash()");
  if (handling.deferred && !handling.deferred->settle())
    throw Error(ErrorCode::invalid_argument, "an ask that has been answered cannot be stashed");
  if (handling.deferred) handling.deferred->close();
  let_go(handling);
  std::unique_ptr<Mail> mail = box_message(message);
  mail->context = *current_turn().message;
  mail->bytes += mail_overhead(mail->context.reply_to != nullptr);
  mail->local = !handling.is_remote;
  cell.life.extras().stash.add(std::move(mail));
}

}  // namespace askbus::detail
