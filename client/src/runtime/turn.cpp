// The half of Cell that runs on a worker: one bounded turn of signals, callbacks and mail.

#include "runtime/cell.hpp"
#include "runtime/notice.hpp"
#include "runtime/runtime.hpp"
#include "runtime/this_thread.hpp"

namespace askbus::detail {
namespace {

/// Says when a turn has lasted long enough. It reads the clock seldom, and never for a turn of one or two steps.
class TurnLimit {
 public:
  explicit TurnLimit(const Runtime& runtime) : runtime_(runtime) {}

  bool reached() {
    ++steps_;
    if (steps_ == first_look) started_ = runtime_.now();
    if (steps_ <= first_look || ((steps_ & (steps_ - 1)) != 0 && steps_ % 32 != 0)) return false;
    return steps_ >= most_steps || runtime_.now() - started_ >= longest;
  }

 private:
  static constexpr unsigned first_look = 3;
  static constexpr unsigned most_steps = 2048;
  static constexpr Duration longest = std::chrono::microseconds(70);  // So that a long queue is passed on in parts.

  const Runtime& runtime_;
  unsigned steps_ = 0;
  TimePoint started_;
};

constexpr std::string_view a_callback = "a callback";
constexpr std::string_view a_signal = "a signal";
constexpr std::string_view a_timer = "a timer";

/// Its alarm may not have rung yet. The exact clock is read only when it is close.
bool is_late(const Asker& asker, TimePoint about_now, const Runtime& runtime) {
  return asker.deadline() - about_now < std::chrono::seconds(1) && runtime.now() >= asker.deadline();
}

/// Without measuring it again, now that its handler has it.
std::size_t size_when_posted(const Payload& message, const Mail* mail) {
  if (mail == nullptr || message.type == nullptr) return message.body.size();
  return mail->bytes - std::min(mail->bytes, mail_overhead(mail->context.asker != nullptr));
}

Error withdrawal(const Asker& asker, TimePoint now) {
  if (now >= asker.deadline()) return {ErrorCode::timeout, "its time ran out while it was queued"};
  return {ErrorCode::cancelled, "its caller stopped waiting while it was queued"};
}

}  // namespace

bool Cell::run() {
  ThisThread& thread = this_thread();
  const Scoped in_turn(thread.cell, this);
  const Scoped no_message(thread.context, nullptr);
  const Scoped blocking(thread.may_block, own_thread_);
  life_.advance();
  for (TurnLimit limit(runtime()); step();) {
    life_.advance();
    if (limit.reached()) break;
  }
  activity_.rest();
  // Once it has ended nothing can schedule it. Until then, another thread may have it as soon as the turn is over.
  const std::shared_ptr<Cell> last_hold = life_.ended() ? std::move(self_) : nullptr;
  return inbox_.end_turn(takes_mail());
}

void Cell::begin(const std::string_view& what) { activity_.begin(what, runtime().engine().rough_now()); }

bool Cell::takes_mail() const {
  return life_.takes_mail() && !(extras_ && (extras_->calls.block_mail() || extras_->hold.holds()));
}

// After each batch of callbacks one message gets its chance, so that neither can starve the other.
bool Cell::step() {
  if (const auto signal = inbox_.next_control()) {
    begin(a_signal);
    signal->run();
    return true;
  }
  if (!mail_is_due_) mail_is_due_ = inbox_.take_callbacks();
  if (const auto callback = inbox_.next_callback()) {
    run_job(*callback, a_callback);
    return true;
  }
  mail_is_due_ = false;
  return takes_mail() && handle_next_mail();
}

bool Cell::handle_next_mail() {
  Mail* const mail = inbox_.front();
  if (mail == nullptr) return false;
  const Payload message = mail->front();
  if (message.type == &Notice::type) {
    run_job(*static_cast<Job*>(message.object), a_timer);
  } else {
    handle(message, mail->context, mail);
  }
  inbox_.pop();
  if (extras_) extras_->hold.took_a_message();
  return true;
}

void Cell::run_job(Job& job, const std::string_view& doing) {
  if (job.generation != 0 && job.generation != life_.generation()) return;
  begin(doing);
  try {
    job.run();
  } catch (...) {
    life_.threw(std::current_exception(), doing, nullptr);
  }
}

void Cell::handle(const Payload& message, const Context& context, Mail* mail) {
  if (message.name == poison_pill_type) return take_poison(message, context, mail);
  const bool asked = context.asker != nullptr;
  if (asked && extras_ && extras_->drain.turns_asks_away())
    return runtime().dead_letters().bury(*this, message, mail, has_stopped());
  const Handler* const found = find_handler(message);
  const Handler::Function handler =
      found == nullptr ? nullptr : found->*(asked ? &Handler::receive_and_reply : &Handler::receive);
  if (handler == nullptr && message.name == missed_type && context.origin) {
    return runtime().log().warning(path(), " has missed publications to ", quote(context.origin->topic));
  }
  if (handler == nullptr) {
    const Error why(ErrorCode::unhandled,
                    concat("the endpoint has no ", asked ? "receive_and_reply" : "receive", " for that type"));
    return runtime().dead_letters().bury(*this, message, mail, why);
  }
  const TimePoint about_now = runtime().engine().rough_now();
  if (asked && (is_late(*context.asker, about_now, runtime()) || !context.asker->begin())) {
    return runtime().dead_letters().bury(*this, message, mail, withdrawal(*context.asker, runtime().now()));
  }
  found->type != nullptr ? activity_.begin(found->type->name, about_now) : activity_.begin_raw(message.name, about_now);
  ++activity_.handled;
  if (is_users()) ++runtime().tally().handled;
  call(handler, message, context, mail);
}

void Cell::take_poison(const Payload& message, const Context& context, Mail* mail) {
  if (const auto denial = denies_stop(dynamic_cast<ForeignMail*>(mail) != nullptr)) {
    return runtime().dead_letters().bury(*this, message, mail, *denial);
  }
  if (context.asker) watches().add_watcher(context.asker);
  stop_in_good_order(context.asker);
}

void Cell::stop_in_good_order(const std::shared_ptr<Asker>& request) {
  begin_ending();
  if (!drains_) return life_.poison();
  drain().allow(request);
  drain().begin();
}

const Handler* Cell::find_handler(const Payload& message) const {
  const std::span<const Handler> handlers = life_.endpoint_class().handlers;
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
    } else if (handler.type->name == message.name && handler.type->encode != nullptr) {
      return &handler;
    }
  }
  return for_any_type;
}

void Cell::call(Handler::Function handler, const Payload& message, const Context& context, Mail* mail) {
  const Scoped in_message(this_thread().context, &context);
  Delivery delivery{.payload = message, .context = context, .cell = *this, .runtime = &runtime()};
  try {
    handler(life_.object(), delivery);
  } catch (...) {
    if (!delivery.opened) {
      return runtime().dead_letters().bury(*this, message, mail,
                                           {ErrorCode::bad_message, what(std::current_exception())});
    }
    const bool unanswered = !delivery.deferred || delivery.deferred->settle();
    life_.threw(std::current_exception(), message.name, unanswered ? context.asker.get() : nullptr);
    if (unanswered && delivery.deferred) delivery.deferred->close();
  }
  if (!delivery.coroutine) return;
  calls().launch({.name = std::string(message.name),
                  .context = context,
                  .argument = std::move(delivery.message),
                  .coroutine = std::move(delivery.coroutine),
                  .finish = delivery.finish,
                  .bytes = size_when_posted(message, mail)});
}

}  // namespace askbus::detail
