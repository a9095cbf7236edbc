#pragma once

#include <askbus/detail/mail.hpp>

#include <utility>

#include "patience.hpp"

namespace askbus::detail {

class Baton;
class Cell;
class Executor;
struct Spares;

/// What the calling thread is doing. It is how `ref.send(m)` knows its sender, and whether it may wait.
struct ThisThread {
  Cell* cell = nullptr;              ///< The endpoint whose turn this is.
  Cell* being_built = nullptr;       ///< The one whose object is about to be constructed.
  const Context* context = nullptr;  ///< That of the message being handled.
  bool may_block = true;             ///< False on the pool, the system thread and the poll loop.

  bool trying = false;      ///< In try_send or try_ask, which neither wait nor hold.
  bool passing_on = false;  ///< It posts what has been accepted already, for senders that have gone on.
  int late_callbacks = 0;   ///< How many callbacks have led to this one since their env ended.

  const Executor* pool = nullptr;  ///< The pool that this thread works in, as its worker number `worker`.
  std::size_t worker = 0;
  Spares* spares = nullptr;   ///< Only a worker has any.
  bool has_answered = false;  ///< Since it last ran out of work.

  Baton* borrowed = nullptr;  ///< While it goes round a poll loop that is not its own.

  Patience patience = {};
  int rounds_owed = 0;  ///< How many more times it serves the poll loop between turns.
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
