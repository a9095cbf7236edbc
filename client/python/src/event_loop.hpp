#pragma once

#include <optional>

#include "ask/runtime.hpp"
#include "interpreter.hpp"
#include "loop_executor.hpp"

namespace askbus::python {

/// A Python object that any thread may copy and destroy. Its event loop lets go of it.
class KeptObject {
 public:
  KeptObject(py::handle object, std::shared_ptr<LoopExecutor> executor)
      : object_(object.inc_ref().ptr(), [executor = std::move(executor)](PyObject* dying) {
          detail::run_on(*executor, [dying] { Py_DECREF(dying); });
        }) {}

  [[nodiscard]] py::handle get() const { return object_.get(); }

 private:
  std::shared_ptr<PyObject> object_;
};

/// Makes an asyncio loop one of askbus's workers: it runs the turns of Python's endpoints and completes Python's
/// futures, and while traffic is dense it polls as an idle worker does. askbus/_loop.py has its subclass. Callers hold
/// the GIL.
class EventLoop {
 public:
  EventLoop() = default;
  ~EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;

  /// That of the caller's asyncio loop. Throws if there is none.
  static EventLoop& current();
  /// The one whose work the caller is.
  static EventLoop& running();

  /// `ready` is what the loop has to do besides, and `done` one of its futures that is.
  void attach(py::object loop, py::object ready, py::object done);
  /// The loop calls this whenever the executor's descriptor is readable.
  void run();

  [[nodiscard]] const std::shared_ptr<LoopExecutor>& executor() const { return executor_; }
  [[nodiscard]] KeptObject keep(py::handle object) const { return {object, executor_}; }
  [[nodiscard]] py::object self() { return py::cast(this, py::return_value_policy::reference); }

  /// That env has brought work, so it is the one to poll.
  void serve(const std::shared_ptr<detail::Runtime>& runtime);
  /// Has run() raise it, if it is KeyboardInterrupt or SystemExit.
  void pass_on_if_fatal(const py::error_already_set& thrown);

  /// What a call gives that has no need to wait. Now and then it waits all the same, so that a loop of such calls
  /// starves no other task, and can be cancelled.
  py::object go_on();

  /// A coroutine's first step runs without a task of its own, as most have only one. This makes one current that can
  /// adopt it, and that serves for one coroutine after another until it does.
  void enter_task();
  /// Gives that task's runner.
  py::object leave_task();
  /// Leaves the task if a coroutine has cancelled it, or has kept a reference to it and so could.
  void leave_task_if_known();

 private:
  void run_batch();
  bool spin();
  [[nodiscard]] detail::IdleHook* hook() const { return runtime_ ? runtime_->engine().idle_hook() : nullptr; }

  const std::shared_ptr<LoopExecutor> executor_ = std::make_shared<LoopExecutor>();
  py::object loop_, ready_, done_;
  LoopExecutor::Batch batch_;
  std::shared_ptr<detail::Runtime> runtime_;
  std::optional<py::error_already_set> fatal_;
  py::object runner_, task_;
  Py_ssize_t task_references_ = 0;
  unsigned calls_ = 0;
  TimePoint ran_at_;
  bool has_slept_ = true;
};

/// Changes every few milliseconds, and is cheap enough to read for each message.
TimePoint coarse_now();

}  // namespace askbus::python
