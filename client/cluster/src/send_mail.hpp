#pragma once

#include "activation.hpp"
#include "ask/mail.hpp"

namespace askbus::cluster {

/// A send to an entity. It has come as an ask, which is answered once its effect is stored.
class SendMail final : public detail::ForeignMail {
 public:
  /// Takes the message at the front of `run`.
  explicit SendMail(detail::Mail& run) : message_(detail::to_raw(run.front())), receipt_(run.context.reply_to) {
    context = run.context;
    context.reply_to = nullptr;
    bytes = static_cast<std::uint32_t>(message_.bytes.size()) + detail::mail_overhead(false);
    local = run.local;
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
  ~SendMail() override {
    std::monostate nothing;
    if (receipt_ && taken_by)
      taken_by->answer(receipt_, payload_of(nothing, detail::reply_type<std::monostate, true>), nullptr, true);
  }
  SendMail(const SendMail&) = delete;
  SendMail& operator=(const SendMail&) = delete;

  detail::Payload front() override { return payload_of(message_, detail::message_type<RawMessage>); }

  void bounce(std::string_view /*target*/, const Error& why) override {
    const std::shared_ptr<detail::ReplyChannel> receipt = std::move(receipt_);
    if (!receipt->hand_back(why)) receipt->fail(why);
  }
  /// Its sender has it, and makes the dead letter if there is to be one.
  void bounce_all(std::string_view target, const Error& why,
                  const std::function<void(const detail::Payload&)>& /*each*/) override {
    bounce(target, why);
  }

  Activation* taken_by = nullptr;  ///< Its cell keeps that.

 private:
  RawMessage message_;
  std::shared_ptr<detail::ReplyChannel> receipt_;
};

}  // namespace askbus::cluster
