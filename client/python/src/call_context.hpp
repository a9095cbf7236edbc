// How Python code knows whose it is. A task runs outside its endpoint's turns, so the thread cannot say; a context
// variable does. Every turn holds the GIL, which therefore lets any Python code act as if it were in one.
#pragma once

#include <thread>

#include "actor/actor_cell.hpp"
#include "ask/current_turn.hpp"
#include "exec/this_thread.hpp"
#include "package.hpp"

namespace askbus::python {

/// One run of a handler, hook, timer or producer. The tasks that it starts keep it.
struct Call : detail::Pooled {
  /// Its capsule, or null.
  static py::object current() {
    PyObject* capsule = nullptr;
    if (PyContextVar_Get(package().current_call.ptr(), nullptr, &capsule) != 0) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(capsule);
  }

  /// Null once it has ended. The context keeps it.
  static const Call* active() {
    const py::object capsule = current();
    const Call* const call = capsule ? &from_capsule<Call>(capsule) : nullptr;
    return call != nullptr && call->is_active ? call : nullptr;
  }

  /// Tasks that outlast it still send as the endpoint, but inherit nothing from the message, and do not hold its place
  /// in a work pool.
  void end() {
    message = {};
    is_active = false;
  }

  std::shared_ptr<detail::LocalSender> endpoint;
  detail::MessageContext message;
  std::string_view type;  ///< Of the message, while it is active.
  std::thread::id thread = std::this_thread::get_id();
  bool is_active = true;
};

/// Around a call into the library that must not wait: makes it that of the Call's endpoint, with its message.
class OnBehalf {
 public:
  explicit OnBehalf(py::object capsule = Call::current())
      : capsule_(std::move(capsule)), turn_(detail::current_turn(), turn_of(call())) {}
  /// As that endpoint, whoever calls.
  explicit OnBehalf(detail::LocalSender& endpoint) : OnBehalf() {
    if (detail::current_turn().sender != &endpoint) detail::current_turn() = {.sender = &endpoint};
  }

  [[nodiscard]] const Call* call() const { return capsule_ ? &from_capsule<Call>(capsule_) : nullptr; }

 private:
  static detail::CurrentTurn turn_of(const Call* call) {
    // A child of fork() inherits the context too.
    if (call == nullptr || call->endpoint->runtime().is_inherited()) return {};
    return {.sender = call->endpoint.get(), .message = call->is_active ? &call->message : nullptr};
  }

  py::object capsule_;
  detail::Scoped<detail::CurrentTurn> turn_;
  detail::Scoped<bool> never_waits_{detail::this_thread().may_block, false};
};

}  // namespace askbus::python
