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

}  // namespace

Mail::Mail() = default;
Mail::~Mail() = default;

std::unique_ptr<Mail> box_message(const Payload& message) {
  if (message.type != nullptr) return message.type->box(message.object);
  RawMessage raw = to_raw(message);
  return box<RawMessage>(&raw);
}

std::shared_ptr<Recipient> make_absent(std::shared_ptr<Runtime> runtime, EnvId env, std::string path, std::uint64_t uid,
                                       const Error& why) {
  return std::make_shared<Absent>(std::move(runtime), std::move(env), std::move(path), uid, why);
}

}  // namespace askbus::detail
