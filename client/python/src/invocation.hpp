#pragma once

#include <askbus/task.hpp>

#include "call_context.hpp"
#include "event_loop.hpp"

namespace askbus::python {

/// One call of a Python function for an endpoint, in a context of its own. If it gives a coroutine that suspends, an
/// asyncio task takes that over. Only the endpoint's turn calls it.
class Invocation {
 public:
  /// Runs it, for the current message, until it returns or suspends. `doing` must outlast this. Throws as a handler.
  Invocation(py::handle base_context, std::string_view doing, py::handle function,
             std::initializer_list<py::handle> arguments);
  ~Invocation();
  Invocation(Invocation&&) noexcept = default;
  Invocation& operator=(Invocation&&) = delete;

  [[nodiscard]] bool has_returned() const { return static_cast<bool>(result_); }
  [[nodiscard]] const py::object& result() const { return result_; }

  /// Waits for its task. If the ask is cancelled or times out, or the endpoint stops, it cancels the task, and still
  /// waits: the endpoint's next message must not meet this one's `finally`.
  Task<> finish();

  static void bind(py::module_& module);

 private:
  struct Continuation;

  void run(py::handle context, py::handle function, std::initializer_list<py::handle> arguments);
  [[noreturn]] void throw_failure(py::handle exception) const;

  py::object call_;
  py::object result_;
  std::shared_ptr<Continuation> continuation_;
};

}  // namespace askbus::python
