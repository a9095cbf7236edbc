#pragma once

#include <askbus/time.hpp>

#include <algorithm>
#include <cstdint>
#include <utility>

namespace askbus::detail {

/// Says when a session is busy enough for a shortcut, and when it has been idle for too long to keep one.
class ShortcutPolicy {
 public:
  /// With envelopes, in both directions together. A program that asks a few times and leaves is better off without.
  static constexpr std::uint64_t busy_frames = 16;
  static constexpr int idle_heartbeats = 30;

  explicit ShortcutPolicy(Duration heartbeat) : heartbeat_(heartbeat) {}

  /// `frames` is the session's count so far. Returns whether to try for a shortcut, if there is none.
  bool note_frames(std::uint64_t frames, TimePoint now) {
    if (frames == frames_) return false;
    if (now >= idle_at_) first_frame_ = frames_;
    frames_ = frames;
    next_look_ = idle_at_ = after(now, idle_heartbeats * heartbeat_);
    return frames_ - first_frame_ >= busy_frames && now >= next_try_;
  }

  [[nodiscard]] bool is_idle(TimePoint now) const { return now >= idle_at_; }
  [[nodiscard]] TimePoint next_look() const { return next_look_; }

  /// True once for each idle period that has passed.
  bool take_idleness(TimePoint now) {
    if (now < next_look_) return false;
    next_look_ = after(now, idle_heartbeats * heartbeat_);
    return true;
  }

  /// What has `failed` is likely to fail again, so each such pause is longer.
  void pause(bool failed, TimePoint now) {
    constexpr int longest = 64;
    heartbeats_ = failed ? std::clamp(2 * heartbeats_, 1, longest) : 1;
    next_try_ = after(now, heartbeats_ * heartbeat_);
    first_frame_ = frames_;
  }

 private:
  Duration heartbeat_;
  std::uint64_t frames_ = 0;
  std::uint64_t first_frame_ = 0;  // Of those that count.
  TimePoint idle_at_;
  TimePoint next_look_;
  TimePoint next_try_;
  int heartbeats_ = 0;
};

}  // namespace askbus::detail
