#pragma once

#include "exec/this_thread.hpp"

namespace askbus::detail {

/// Around the posting of a message. If that would wake the poll loop, this thread sends the message itself at the end
/// of the scope, which saves a wake-up. The thread must hold no lock of askbus there.
class PromptSend {
 public:
  explicit PromptSend(IdleHook* hook) : thread_(this_thread()), is_outermost_(thread_.sends_for == nullptr) {
    if (is_outermost_) thread_.sends_for = hook;
  }

  ~PromptSend() {
    if (!is_outermost_) return;
    IdleHook* const hook = std::exchange(thread_.sends_for, nullptr);
    if (std::exchange(thread_.has_posted, false)) hook->send_posted();
    if (std::exchange(thread_.has_filled_frame, false)) thread_.idle.poll_now(*hook);
  }
  PromptSend(const PromptSend&) = delete;
  PromptSend& operator=(const PromptSend&) = delete;

  /// A thread that fills one frame after another for a ring sends them too, so that the loop's own does not compete for
  /// its core.
  static void note_full_frame() {
    ThisThread& thread = this_thread();
    thread.has_filled_frame = thread.sends_for != nullptr && thread.runs_user_code;
  }

  /// Before anything that may block within the scope.
  static void hand_over() {
    ThisThread& thread = this_thread();
    if (std::exchange(thread.has_posted, false)) thread.sends_for->wake_loop();
  }

 private:
  ThisThread& thread_;
  const bool is_outermost_;
};

}  // namespace askbus::detail
