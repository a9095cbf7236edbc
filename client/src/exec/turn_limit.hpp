#pragma once

#include "exec/engine.hpp"
#include "exec/this_thread.hpp"

namespace askbus::detail {

/// Says when a turn has lasted long enough. It reads the clock seldom, and never for a turn of one or two steps.
class TurnLimit {
 public:
  explicit TurnLimit(const Engine& engine) : engine_(engine) {}

  bool reached() {
    ++steps_;
    if (steps_ == first_look) started_ = engine_.now();
    if (steps_ <= first_look || ((steps_ & (steps_ - 1)) != 0 && steps_ % 32 != 0)) return false;
    return steps_ >= most_steps || engine_.now() - started_ >= this_thread().idle.longest_turn();
  }

 private:
  static constexpr unsigned first_look = 3;
  static constexpr unsigned most_steps = 2048;

  const Engine& engine_;
  unsigned steps_ = 0;
  TimePoint started_;
};

/// The same for a coroutine that goes from one item of a stream to the next. Its steps may be slow, and it also ends
/// after the first that is.
class TimeSlice {
 public:
  explicit TimeSlice(const Engine& engine) : engine_(engine), limit_(engine), began_(engine.rough_now()) {}

  [[nodiscard]] TimePoint began() const { return began_; }
  bool is_over() { return limit_.reached() || engine_.rough_now() != began_; }

 private:
  const Engine& engine_;
  TurnLimit limit_;
  const TimePoint began_;
};

}  // namespace askbus::detail
