#include "actor/invoker.hpp"

#include "actor/stop_protocol.hpp"
#include "ask/absent_recipient.hpp"
#include "ask/current_turn.hpp"
#include "ask/exceptions.hpp"
#include "ask/interception.hpp"
#include "ask/mail.hpp"
#include "same_text.hpp"

namespace askbus::detail {
namespace {

/// Its timer may not have expired yet. The exact clock is read only when it is close.
bool is_late(const ReplyChannel& reply_to, TimePoint about_now, const Runtime& runtime) {
  return reply_to.deadline() - about_now < std::chrono::seconds(1) && runtime.now() >= reply_to.deadline();
}

/// Without measuring it again, now that its handler has it.
std::size_t size_when_posted(const Payload& message, const Mail* mail) {
  if (mail == nullptr || message.type == nullptr) return message.body.size();
  return mail->bytes - std::min(mail->bytes, mail_overhead(mail->context.reply_to != nullptr));
}

Error withdrawal(const ReplyChannel& reply_to, TimePoint now) {
  if (now >= reply_to.deadline()) return {ErrorCode::timeout, "its time ran out while it was queued"};
  return {ErrorCode::cancelled, "its caller stopped waiting while it was queued"};
}

const Handler* find_handler(std::span<const Handler> handlers, const Payload& message) {
  if (message.type != nullptr) {
    const auto same = std::ranges::find(handlers, message.type, &Handler::type);
    if (same != handlers.end()) return &*same;
    if (message.type->encode == nullptr) {
      const auto fits = [&](const Handler& each) {
        return each.type != nullptr && describes(message.type, *each.type);
      };
      const auto from_a_library = std::ranges::find_if(handlers, fits);
      return from_a_library != handlers.end() ? &*from_a_library : nullptr;
    }
  }
  const Handler* for_any_type = nullptr;
  for (const Handler& handler : handlers) {
    if (handler.type == nullptr) {
      for_any_type = &handler;
    } else if (same_text(handler.type->name, message.name) && handler.type->encode != nullptr) {
      return &handler;
    }
  }
  return for_any_type;
}

void take_pill(Cell& cell, Lifecycle& life, const Payload& message, const MessageContext& context, Mail* mail) {
  if (const auto denial = denies_stop(cell, mail != nullptr && !mail->local))
    return cell.runtime().dead_letters().drop(cell, message, mail, *denial);
  if (context.reply_to) life.extras().watches.add_watcher(context.reply_to);
  cell.receive(system_message::Poison{context.reply_to});
}

/// Returns false if it goes on as a coroutine.
bool call(Handler::Function handler, Lifecycle& life, Delivery& delivery, Mail* mail) {
  const Payload& message = delivery.payload;
  Handling& handling = delivery.handling;
  Cell& cell = handling.exit.cell;
  const Scoped in_message(current_turn().message, &delivery.context);
  const Scoped in_handler(current_turn().handling, &handling);
  try {
    const Interception::Scope intercepted(handling.exit.origin);
    handler(life.object(), delivery);
  } catch (...) {
    if (!delivery.opened) {
      const Error why(ErrorCode::bad_message, what(std::current_exception()));
      Interception::note_failure(handling.exit.origin, why);
      cell.runtime().dead_letters().drop(cell, message, mail, why);
      return true;
    }
    const bool has_responder = handling.deferred && handling.may_hand_over;
    const bool unanswered = !has_responder || handling.deferred->settle();
    cell.receive(system_message::Threw{.thrown = std::current_exception(),
                                       .doing = message.name,
                                       .reply_to = unanswered ? handling.exit.reply_to : nullptr,
                                       .origin = handling.exit.origin});
    if (!has_responder) return true;
    if (unanswered) handling.deferred->close();
  }

  if (handling.deferred) life.extras().drain.track(handling.deferred);
  if (handling.deferred || !delivery.coroutine) return true;
  const Stopwatch& stopwatch = *handling.stopwatch;
  life.extras().coroutines.launch({.name = std::string(message.name),
                                   .handling = std::move(handling),
                                   .context = delivery.context,
                                   .coroutine = std::move(delivery.coroutine),
                                   .finish = delivery.finish,
                                   .bytes = size_when_posted(message, mail),
                                   .stopwatch = stopwatch});
  return false;
}

Stopwatch start_timing(Cell& cell, std::size_t handler, const Mail* mail, TimePoint about_now) {
  if (cell.latencies == nullptr) return {};
  const Engine& engine = cell.runtime().engine();
  ClassLatencies::Handler& its = cell.latencies->handlers[handler];
  const std::uint32_t weight = its.sampler.pick(about_now);
  if (mail != nullptr) cell.stamps.read(*mail, its, weight, engine);
  return {.series = its.series,
          .began_roughly = about_now,
          .began = weight > 0 ? engine.now() : TimePoint(),
          .weight = weight};
}

Error no_handler(const Handler* found, bool asked) {
  if (found == nullptr) {
    return {ErrorCode::unhandled,
            concat("the endpoint has no ", asked ? "receive_and_reply" : "receive",
                   " for that type. A handler counts only if its type is in `using Handles = Messages<...>`")};
  }
  return {ErrorCode::unhandled, asked
                                    ? "the endpoint has no receive_and_reply for that type, only a receive. Use send()"
                                    : "the endpoint has no receive for that type, only a receive_and_reply. Use ask()"};
}

/// Gives the message an Interception, unless it has been stashed with one. Returns why it is refused, if it is.
std::optional<Error> intercept(const Cell& cell, const Payload& message, MessageContext& context, bool is_remote) {
  auto interceptors = cell.runtime().interceptors();
  if (!interceptors || (context.origin && context.origin->interception)) return std::nullopt;
  const auto origin = std::make_shared<Origin>(context.origin ? *context.origin : Origin());
  origin->interception =
      std::make_shared<Interception>(cell, std::move(interceptors), message.name, context, is_remote);
  context.origin = origin;
  const Scoped in_message(current_turn().message, &context);
  return origin->interception->admit();
}

}  // namespace

void invoke(Cell& cell, Lifecycle& life, const Payload& message, const MessageContext& context, Mail* mail,
            TimePoint& about_now) {
  if (message.name == poison_pill_type) return take_pill(cell, life, message, context, mail);
  Runtime& runtime = cell.runtime();
  const auto drop = [&](const Error& why) { runtime.dead_letters().drop(cell, message, mail, why); };
  ReplyChannel* const reply_to = context.reply_to.get();
  const bool asked = reply_to != nullptr;
  if (asked && life.extras_if_any() != nullptr && life.extras().drain.turns_asks_away()) return drop(has_stopped());

  const Handler* const found = find_handler(life.endpoint_class().handlers, message);
  const Handler::Function handler =
      found == nullptr ? nullptr : found->*(asked ? &Handler::receive_and_reply : &Handler::receive);
  if (handler == nullptr) {
    if (mail != nullptr && mail->excuse_unhandled(cell)) return;
    return drop(no_handler(found, asked));
  }

  if (asked && is_late(*reply_to, about_now, runtime)) return drop(withdrawal(*reply_to, runtime.now()));

  // A timer's message and the library's own notices have come from nobody who could be refused.
  std::optional<MessageContext> intercepted;
  if (runtime.intercepts() && mail != nullptr && cell.is_users() && !mail->is_notice()) [[unlikely]] {
    if (const auto refusal = intercept(cell, message, intercepted.emplace(context), !mail->local))
      return drop(*refusal);
  }
  const MessageContext& whole = intercepted ? *intercepted : context;
  if (asked && !reply_to->begin()) {
    const Error why = withdrawal(*reply_to, runtime.now());
    Interception::note_failure(whole.origin.get(), why);
    return drop(why);
  }

  Activity& activity = cell.activity;
  found->type != nullptr ? activity.begin(found->type->name, about_now) : activity.begin_raw(message.name, about_now);
  ++activity.handled;
  if (cell.is_users()) ++runtime.counters().handled;
  Stopwatch stopwatch =
      start_timing(cell, static_cast<std::size_t>(found - life.endpoint_class().handlers.data()), mail, about_now);
  Delivery delivery{.payload = message,
                    .context = whole,
                    .handling = {.exit = {cell, reply_to, whole.origin.get()},
                                 .stopwatch = &stopwatch,
                                 .may_hand_over = true,
                                 .is_remote = mail != nullptr && !mail->local},
                    .runtime = &runtime};
  const bool has_returned = call(handler, life, delivery, mail);
  about_now = runtime.engine().rough_now();
  if (!has_returned || !stopwatch.has_news(about_now)) return;
  if (!delivery.handling.deferred) stopwatch.record_whole_time(cell, about_now);
  stopwatch.record_own_time(cell, about_now);
}

}  // namespace askbus::detail
