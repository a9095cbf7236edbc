#include "ask/dead_letters.hpp"

#include "ask/exceptions.hpp"
#include "ask/mail.hpp"
#include "exec/prompt_send.hpp"

namespace askbus::detail {
namespace {

constexpr unsigned lines_a_period = 10;
constexpr Duration period = std::chrono::seconds(10);

bool is_callers_fault(ErrorCode code) {
  return code == ErrorCode::too_large || code == ErrorCode::bad_message || code == ErrorCode::overloaded;
}

std::optional<RawMessage> encoded(const Payload& message) {
  try {
    return to_raw(message);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

void DeadLetters::subscribe(std::function<void(const DeadLetter&)> callback) {
  const std::scoped_lock lock(mutex_);
  auto more = std::make_shared<Callbacks>(*callbacks_);
  more->push_back(std::move(callback));
  callbacks_ = std::move(more);
  subscribed_ = true;
}

void DeadLetters::close() {
  subscribed_ = false;
  std::shared_ptr<const Callbacks> dropped = std::make_shared<Callbacks>();
  {
    const std::scoped_lock lock(mutex_);
    callbacks_.swap(dropped);
  }
  log_suppressed();
}

void DeadLetters::refuse(const Recipient& target, const Payload& message, ReplyChannel* reply_to, const Error& why) {
  if (reply_to != nullptr && reply_to->hand_back(why)) return;
  publish(target.uri(), message, why);
  if (reply_to != nullptr) return reply_to->fail(why);
  target.count_failure();
  if (is_callers_fault(why.code())) {
    throw why.reworded(concat("send ", printable(message.name), " to ", target.uri(), ": ", why.what()), false);
  }
}

void DeadLetters::drop(const Recipient& target, const Payload& message, Mail* mail, const Error& why) {
  if (mail != nullptr && mail->context.reply_to && mail->context.reply_to->hand_back(why)) return;
  auto* const foreign = dynamic_cast<ForeignMail*>(mail);
  if (foreign != nullptr && foreign->hand_back(why)) return;
  publish(target.uri(), message, why);
  if (mail == nullptr) return;
  if (mail->context.reply_to) return mail->context.reply_to->turn_away(why, message);
  if (foreign != nullptr) foreign->bounce(target.path(), why);
}

void DeadLetters::drop_all(const Recipient& target, Mail& mail, const Error& why) {
  auto* const foreign = dynamic_cast<ForeignMail*>(&mail);
  if (foreign == nullptr || mail.context.reply_to)
    return for_each_in(mail, [&] { drop(target, mail.front(), &mail, why); });
  const std::string uri = target.uri();
  foreign->bounce_all(target.path(), why, [&](const Payload& message) { publish(uri, message, why); });
}

void DeadLetters::publish(const std::string& target, const Payload& message, const Error& why) {
  const auto fits = [&](std::string_view type) {
    return type.ends_with('.') ? message.name.starts_with(type) : message.name == type;
  };
  if (std::ranges::any_of(exempt_, fits)) return;
  PromptSend::hand_over();
  remember(target, message.name, why.code());
  ++count_;
  if (const auto executor = subscribed_ ? executor_.lock() : nullptr) {
    const bool held = message.type != nullptr || message.body.data() != nullptr;
    DeadLetter letter{.target = target,
                      .type = std::string(message.name),
                      .reason = why.code(),
                      .may_have_run = why.may_have_run(),
                      .text = why.what(),
                      .mail = held ? box_message(message) : nullptr};
    const std::size_t bytes = (letter.mail ? letter.mail->bytes : 0) + letter.text.size() + target.size();
    if (executor->submit(make_job([this, letter = std::move(letter)]() mutable { run_callbacks(letter); }), bytes))
      return;
  }
  log(target, message.name, why);
}

void DeadLetters::remember(std::string_view target, std::string_view type, ErrorCode reason) {
  constexpr std::size_t most_kinds = 16;
  type = type.substr(0, max_name_length);
  const std::scoped_lock lock(mutex_);
  const auto same = std::ranges::find_if(recent_, [&](const Recent& each) {
    return each.letters.target == target && each.letters.type == type && each.letters.reason == to_string(reason);
  });
  if (same != recent_.end()) {
    std::rotate(recent_.begin(), same, std::next(same));
  } else {
    recent_.push_front({.letters = {std::string(target), std::string(type), std::string(to_string(reason))}});
    recent_.resize(std::min(recent_.size(), most_kinds));
  }
  ++recent_.front().letters.count;
  recent_.front().last = engine_.rough_now();
}

std::vector<Inspection::DeadLetters> DeadLetters::recent() {
  const std::scoped_lock lock(mutex_);
  std::vector<Inspection::DeadLetters> found;
  for (const auto& [letters, last] : recent_) {
    found.push_back(letters);
    found.back().age = std::chrono::duration_cast<std::chrono::milliseconds>(engine_.rough_now() - last);
  }
  return found;
}

void DeadLetters::run_callbacks(DeadLetter& letter) {
  if (letter.mail) letter.message = encoded(letter.mail->front());
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Callbacks> callbacks = callbacks_;
  lock.unlock();
  for (const auto& callback : *callbacks) {
    try {
      callback(letter);
    } catch (...) {
      log_.error("a dead-letter callback threw: ", what(std::current_exception()));
    }
  }
}

void DeadLetters::log(std::string_view target, std::string_view type, const Error& why) {
  std::unique_lock lock(mutex_);
  if (const TimePoint now = engine_.now(); now >= period_end_) {
    period_end_ = now + period;
    logged_ = 0;
  }
  if (logged_ == lines_a_period) return void(++suppressed_);
  ++logged_;
  lock.unlock();
  log_suppressed();
  log_.warning("dead letter: ", type, " to ", target, " (", to_string(why.code()),
               why.may_have_run() ? ", may have run" : "", "): ", why.what());
}

void DeadLetters::log_suppressed() {
  std::unique_lock lock(mutex_);
  const std::uint64_t suppressed = std::exchange(suppressed_, 0);
  lock.unlock();
  if (suppressed > 0) log_.warning(suppressed, " more dead letters were not logged; on_dead_letter gets them all");
}

}  // namespace askbus::detail
