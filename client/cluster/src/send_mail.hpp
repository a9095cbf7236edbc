#pragma once

#include "activation.hpp"
#include "ask/mail.hpp"

namespace askbus::cluster {

/// A send to an entity. It has come as an ask, which is answered once its handler has ended and its effect is stored.
class SendMail final : public detail::ForeignMail {
 public:
  /// Takes the message at the front of `run`.
  explicit SendMail(detail::Mail& run) : message_(detail::to_raw(run.front())) {
    context = run.context;
    receipt_->sender = std::move(context.reply_to);
    detail::Origin origin = context.origin ? *context.origin : detail::Origin();
    origin.receipt = receipt_;
    context.origin = std::make_shared<const detail::Origin>(std::move(origin));
    bytes = static_cast<std::uint32_t>(message_.bytes.size()) + detail::mail_overhead(false);
    local = run.local;
  }
  ~SendMail() override {
    context.origin = nullptr;
    if (receipt_.use_count() == 1) receipt_->is_with_its_mail = true;
  }
  SendMail(const SendMail&) = delete;
  SendMail& operator=(const SendMail&) = delete;

  /// Null if that one has not taken it after all.
  void offer_to(std::shared_ptr<Activation> activation) { receipt_->taken_by = std::move(activation); }

  detail::Payload front() override { return payload_of(message_, detail::message_type<RawMessage>); }

  bool hand_back(const Error& why) override {
    const std::shared_ptr<detail::ReplyChannel> sender = std::move(receipt_->sender);
    if (!sender->hand_back(why)) sender->fail(why);
    return true;
  }
  void bounce(std::string_view /*target*/, const Error& why) override { hand_back(why); }
  void bounce_all(std::string_view /*target*/, const Error& why,
                  const std::function<void(const detail::Payload&)>& /*each*/) override {
    hand_back(why);
  }

 private:
  /// A coroutine or the stash keeps it past its mail, with the message's context.
  struct Receipt {
    Receipt() = default;
    // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
    ~Receipt() {
      std::monostate nothing;
      if (sender && taken_by)
        taken_by->answer(sender, payload_of(nothing, detail::reply_type<std::monostate, true>), nullptr,
                         is_with_its_mail);
    }
    Receipt(const Receipt&) = delete;
    Receipt& operator=(const Receipt&) = delete;

    std::shared_ptr<detail::ReplyChannel> sender;
    std::shared_ptr<Activation> taken_by;
    bool is_with_its_mail = false;
  };

  RawMessage message_;
  const std::shared_ptr<Receipt> receipt_ = std::make_shared<Receipt>();
};

}  // namespace askbus::cluster
