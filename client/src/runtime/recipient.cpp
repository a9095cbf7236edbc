#include "runtime/recipient.hpp"

#include "runtime/runtime.hpp"

namespace askbus::detail {
namespace {

class Absent final : public Recipient {
 public:
  Absent(std::shared_ptr<Runtime> runtime, EnvId env, std::string path, std::uint64_t uid, const Error& why)
      : Recipient(std::move(runtime), std::move(path), uid), env_(std::move(env)), why_(why) {}

  [[nodiscard]] const EnvId& env() const override { return env_; }

  double deliver(const Payload& message, const Postmark& postmark) override {
    runtime().dead_letters().refuse(*this, message, postmark.pending.get(), why_);
    return 0;
  }

  void signal(Signal /*signal*/, const std::shared_ptr<Pending>& watcher) override {
    const bool ended = why_.code() == ErrorCode::stopped;
    if (watcher) {
      ended ? fulfil(*watcher, std::string()) : watcher->fail(why_);
    } else if (!ended) {
      runtime().dead_letters().publish(uri(), {.name = stop_type}, why_);
    }
  }

 private:
  EnvId env_;
  Error why_;
};

std::unique_ptr<Mail> box_encoded(const Payload& message) {
  RawMessage raw = to_raw(message);
  return box<RawMessage>(&raw);
}

}  // namespace

Mail::Mail() = default;
Mail::~Mail() = default;

std::unique_ptr<Mail> box_message(const Payload& message) {
  const std::size_t size = std::min(size_of(message), largest_max_message_size);  // So that it fits in 32 bits.
  std::unique_ptr<Mail> mail = message.type != nullptr ? message.type->box(message.object) : box_encoded(message);
  mail->bytes = static_cast<std::uint32_t>(size);
  mail->local = true;
  return mail;
}

std::shared_ptr<Recipient> make_absent(std::shared_ptr<Runtime> runtime, EnvId env, std::string path, std::uint64_t uid,
                                       const Error& why) {
  return std::make_shared<Absent>(std::move(runtime), std::move(env), std::move(path), uid, why);
}

}  // namespace askbus::detail
