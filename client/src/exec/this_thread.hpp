#pragma once

#include <array>
#include <memory>

#include "exec/idle_strategy.hpp"

namespace askbus::detail {

class Executor;
class WorkBatch;

/// A pointer that has been let go of and is likely to be copied again, as an ask's target is by the next ask. Handing
/// it on saves two atomic steps.
class SpareRef {
 public:
  /// Gives null unless it has that object.
  template <class T>
  std::shared_ptr<T> take(const T* wanted) {
    return kept_.get() == wanted ? std::static_pointer_cast<T>(std::move(kept_)) : nullptr;
  }

  void keep(std::shared_ptr<void>&& used) { kept_ = std::move(used); }

 private:
  std::shared_ptr<void> kept_;
};

using Spares = std::array<SpareRef, 2>;

/// The rough time at which a worker's turn has ended, for one that follows straight on. That saves reading the clock.
class CarriedTime {
 public:
  /// The zero time if there is none.
  TimePoint take() { return std::exchange(offered_, {}); }
  void leave(TimePoint time) { left_ = time; }

  /// For the pool, between any two pieces of work.
  void pass_on(bool follows_at_once) {
    offered_ = follows_at_once ? left_ : TimePoint();
    left_ = {};
  }

 private:
  TimePoint left_;
  TimePoint offered_;
};

/// What kind of thread the caller is on.
struct ThisThread {
  bool may_block = true;       ///< False on the pool, the system thread and the poll loop.
  bool runs_user_code = true;  ///< False on the last two.

  const Executor* serial_thread = nullptr;
  const Executor* pool = nullptr;  ///< The pool that this thread works in, as its worker number `worker`.
  std::size_t worker = 0;
  Spares* spares = nullptr;  ///< Only a worker has any. It drops them when it runs out of work.
  IdleStrategy idle = {};
  CarriedTime carried_time = {};
  WorkBatch* work_batch = nullptr;
  std::uint32_t draws = 0;  ///< For sampling.

  IdleHook* sends_for = nullptr;  ///< Within a PromptSend.
  bool has_posted = false;        ///< Without waking that hook's loop.
  bool has_filled_frame = false;
};

inline ThisThread& this_thread() {
  thread_local constinit ThisThread state;
  return state;
}

/// Gives a variable a value until the end of the scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, std::type_identity_t<T> value) : variable_(variable), saved_(std::exchange(variable, value)) {}
  ~Scoped() { variable_ = saved_; }
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;

 private:
  T& variable_;
  T saved_;
};

}  // namespace askbus::detail
