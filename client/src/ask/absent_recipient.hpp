#pragma once

#include "ask/runtime.hpp"

namespace askbus::detail {

/// Why a message to a selection, or to a ref, found nobody to go to.
inline Error no_match() { return {ErrorCode::not_found, "there is no such endpoint"}; }

inline Error several_matches(std::size_t count) {
  return {ErrorCode::invalid_argument,
          concat(count, " endpoints match, and an ask or a move-only message can go only to one. Use identify()")};
}

inline Error has_stopped(std::string_view stop_reason = {}) {
  return {ErrorCode::stopped, concat("the endpoint has stopped", stop_reason.empty() ? "" : ": ", stop_reason)};
}

/// A recipient that is known not to be there. Whatever is posted to it fails with `why`.
class AbsentRecipient final : public Recipient {
 public:
  AbsentRecipient(std::shared_ptr<Runtime> runtime, EnvId env, std::string path, std::uint64_t uid, const Error& why)
      : Recipient(std::move(runtime), std::move(path), uid), env_(std::move(env)), why_(why) {}

  [[nodiscard]] const EnvId& env() const override { return env_; }

  double deliver(const Payload& message, const SendContext& context) override {
    runtime().dead_letters().refuse(*this, message, context.pending.get(), why_);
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

/// Something for a promise about `uri` to hold on to. Nothing is posted to it.
inline std::shared_ptr<Recipient> about(Runtime& runtime, const Uri& uri = {}) {
  return std::make_shared<AbsentRecipient>(runtime.shared_from_this(), EnvId{.name = uri.env, .address = uri.address},
                                           uri.path, 0, no_match());
}

}  // namespace askbus::detail
