#include "operation.hpp"

#include "call_context.hpp"
#include "errors.hpp"

namespace askbus::python {
namespace {

using detail::Pending;

/// Has the loop call `function(object)` once `pending` has ended. If the loop never runs again, the object stays.
template <class Function>
void when_ended(Pending& pending, EventLoop& loop, py::handle object, Function function) {
  auto on_loop = [object = object.inc_ref(), function = std::move(function)] {
    function(py::reinterpret_steal<py::object>(object));
  };
  pending.then_at_once(detail::make_job([executor = loop.executor(), on_loop = std::move(on_loop)]() mutable {
    detail::run_on(*executor, std::move(on_loop));
  }));
}

void settle(const py::object& reply, Pending& ended, const Operation::Take& take) {
  if (ended.target()) EventLoop::running().serve(ended.target()->shared_runtime());
  py::setattr(reply, package().pending, py::none());
  py::handle setter = package().set_result;
  py::object outcome;
  const auto is_cancelled = [&] { return call_method(package().done, reply).ptr() == Py_True; };
  if (is_cancelled()) return;
  try {
    outcome = take(ended);
  } catch (const py::error_already_set& thrown) {
    EventLoop::running().pass_on_if_fatal(thrown);
    setter = package().set_exception;
    outcome = value_of(thrown);
  } catch (const std::exception& thrown) {
    setter = package().set_exception;
    outcome = to_python(thrown);
  }
  try {
    call_method(setter, reply, outcome);
  } catch (const py::error_already_set&) {
    if (!is_cancelled()) throw;  // Otherwise its own loop has closed, and nobody can be told.
  }
}

void cancel(py::handle reply) {
  const std::shared_ptr<Pending> pending = pending_of(reply);
  if (pending && !(pending->target() && pending->target()->runtime().is_inherited()))
    pending->cancel("it was cancelled");
}

}  // namespace

py::object Operation::future(EventLoop& loop) const {
  py::object reply = call(package().reply);
  py::setattr(reply, package().pending, to_capsule(std::make_unique<std::shared_ptr<Pending>>(pending_)));
  when_ended(*pending_, loop, reply,
             [pending = pending_, take = take_](const py::object& kept) { settle(kept, *pending, take); });
  return reply;
}

void Operation::then(py::handle callback, EventLoop& loop) const {
  when_ended(*pending_, loop, callback, [](const py::object& kept) { call(kept); });
}

bool Operation::wait(Duration limit) const {
  constexpr Duration between_signal_checks = std::chrono::milliseconds(50);
  check_may_block();
  for (const TimePoint until = after(std::chrono::steady_clock::now(), limit); !pending_->poll();) {
    const Duration left = until - std::chrono::steady_clock::now();
    if (left.count() <= 0) return false;
    without_gil([&] { pending_->wait(std::min(left, between_signal_checks)); });
    if (PyErr_CheckSignals() == 0) continue;
    const py::error_already_set interrupt;
    pending_->cancel("its caller was interrupted");
    throw py::error_already_set(interrupt);
  }
  return true;
}

py::object Operation::get() const {
  std::ignore = wait(forever);
  return take_(*pending_);
}

bool may_block() {
  const Call* const current = Call::active();
  if (current == nullptr || current->thread != std::this_thread::get_id() ||
      current->endpoint->runtime().is_inherited())
    return detail::this_thread().may_block;
  return static_cast<const detail::Cell&>(*current->endpoint).settings.own_thread;
}

void check_may_block() {
  if (may_block()) return;
  throw Error(ErrorCode::invalid_argument,
              "a blocking call on an env's event loop could deadlock. Derive the endpoint from "
              "askbus.sync.RpcEndpoint, or await a ref of the other kind: askbus.RpcEndpointRef(ref)");
}

std::shared_ptr<Pending> pending_of(py::handle reply) {
  const py::object capsule = reply.attr(package().pending);
  return capsule.is_none() ? nullptr : from_capsule<std::shared_ptr<Pending>>(capsule);
}

void bind_operation(py::module_& module) {
  py::class_<Operation>(module, "Operation")
      .def("future", [](const Operation& operation) { return operation.future(EventLoop::current()); })

      .def("then", &Operation::then)
      .def("wait", &Operation::wait)
      .def("get", &Operation::get)
      .def("cancel", [](const Operation& operation) { operation.pending().cancel("it was cancelled"); });
  module.def("cancel", &cancel).def("check_may_block", &check_may_block);
}

}  // namespace askbus::python
