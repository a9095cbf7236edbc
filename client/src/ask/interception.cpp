#include "ask/interception.hpp"

#include "ask/current_turn.hpp"
#include "ask/interceptor_chain.hpp"

namespace askbus::detail {
namespace {

class PostedMessage final : public Outgoing {
 public:
  PostedMessage(InterceptorChain its_chain, std::shared_ptr<Recipient> target, std::string_view type,
                std::shared_ptr<const Headers> its_headers, bool is_ask)
      : chain(std::move(its_chain)),
        headers(std::move(its_headers)),
        target_(std::move(target)),
        type_(type),
        is_ask_(is_ask) {}

  [[nodiscard]] std::string_view type() const override { return type_; }
  [[nodiscard]] std::string target() const override { return target_->uri(); }
  [[nodiscard]] bool is_ask() const override { return is_ask_; }
  [[nodiscard]] std::string_view header(std::string_view name) const override { return header_of(headers, name); }
  std::any& state() override { return chain.state(); }

  void set_header(std::string_view name, std::string_view value) override {
    auto changed = std::make_shared<Headers>(headers ? *headers : Headers());
    changed->set(name, value);
    headers = std::move(changed);
  }

  InterceptorChain chain;
  std::shared_ptr<const Headers> headers;

 private:
  std::shared_ptr<Recipient> target_;
  std::string type_;
  bool is_ask_;
};

}  // namespace

class Interception::Message final : public Incoming {
 public:
  Message(InterceptorChain its_chain, std::string endpoint, std::string_view type, const MessageContext& context,
          bool is_remote)
      : chain(std::move(its_chain)),
        endpoint_(std::move(endpoint)),
        type_(type),
        headers_(context.headers),
        sender_(context.from()),
        is_ask_(context.reply_to != nullptr),
        is_remote_(is_remote) {
    if (context.origin) origin_ = {context.origin->principal, context.origin->topic};
  }

  [[nodiscard]] std::string_view type() const override { return type_; }
  [[nodiscard]] std::string_view endpoint() const override { return endpoint_; }
  [[nodiscard]] bool is_ask() const override { return is_ask_; }
  [[nodiscard]] bool is_remote() const override { return is_remote_; }
  [[nodiscard]] std::string_view header(std::string_view name) const override { return header_of(headers_, name); }
  [[nodiscard]] std::string_view principal() const override { return origin_.principal; }
  [[nodiscard]] std::string_view topic() const override { return origin_.topic; }
  [[nodiscard]] RpcEndpointRef sender() const override { return RpcEndpointRef(sender_); }
  std::any& state() override { return chain.state(); }

  void note_failure(const Error& why) {
    if (!has_failed_.exchange(true)) failure_ = why;
  }

  void report() {
    chain.backwards([this](Interceptor& each) { each.on_handled(*this, failure_ ? &*failure_ : nullptr); });
  }

  InterceptorChain chain;

 private:
  std::string endpoint_;
  std::string type_;
  std::shared_ptr<const Headers> headers_;
  std::shared_ptr<Recipient> sender_;
  Origin origin_;
  bool is_ask_;
  bool is_remote_;
  std::atomic<bool> has_failed_ = false;
  std::optional<Error> failure_;
};

Interception::Interception(const Recipient& endpoint, std::shared_ptr<const Interceptors> interceptors,
                           std::string_view type, const MessageContext& context, bool is_remote)
    : message_(std::make_unique<Message>(InterceptorChain(endpoint.shared_runtime(), std::move(interceptors)),
                                         endpoint.path(), type, context, is_remote)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
Interception::~Interception() {
  if (this_thread().runs_user_code) {
    const Scoped no_message(current_turn().message, nullptr);
    const Scoped no_handler(current_turn().handling, nullptr);
    message_->report();
    return;
  }
  const std::shared_ptr<Executor> pool = message_->chain.runtime().engine().pool();
  run_on(*pool, [message = std::move(message_)] { message->report(); });
}

std::optional<Error> Interception::admit() {
  std::optional<Error> refusal = message_->chain.begin([this](Interceptor& each) { each.on_message(*message_); });
  if (refusal) message_->note_failure(*refusal);
  return refusal;
}

void Interception::note_failure(const Origin* origin, const Error& why) {
  if (origin != nullptr && origin->interception) origin->interception->message_->note_failure(why);
}

void Interception::enter() {
  message_->chain.forwards([this](Interceptor& each) { each.enter(*message_); });
}

void Interception::leave() {
  message_->chain.backwards([this](Interceptor& each) { each.leave(*message_); });
}

std::shared_ptr<const Headers> intercept_post(const std::shared_ptr<Recipient>& target,
                                              std::shared_ptr<const Interceptors> interceptors, std::string_view type,
                                              std::shared_ptr<const Headers> headers, Pending* ask) {
  const auto message =
      std::make_shared<PostedMessage>(InterceptorChain(target->shared_runtime(), std::move(interceptors)), target, type,
                                      std::move(headers), ask != nullptr);
  const std::optional<Error> refusal = message->chain.begin([&message](Interceptor& each) { each.on_post(*message); });
  headers = message->headers;
  if (ask != nullptr) {
    ask->observe([message](const Error* cause) {
      run_on(*message->chain.runtime().engine().pool(), [message, failure = cause != nullptr ? std::optional(*cause)
                                                                                             : std::nullopt] {
        message->chain.backwards([&](Interceptor& each) { each.on_answer(*message, failure ? &*failure : nullptr); });
      });
    });
  }
  if (refusal) throw Error(*refusal);
  return headers;
}

}  // namespace askbus::detail
