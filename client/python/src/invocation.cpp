#include "invocation.hpp"

#include "errors.hpp"
#include "operation.hpp"

namespace askbus::python {
namespace {

class TaskWait final : public detail::Outcome<void> {
 public:
  explicit TaskWait(bool is_cleanup) : is_cleanup_(is_cleanup) {}

  std::monostate take() override {
    claim_value();
    return {};
  }
  [[nodiscard]] bool is_cleanup() const override { return is_cleanup_; }

 private:
  bool is_cleanup_;
};

/// Makes a context current.
class InContext {
 public:
  explicit InContext(py::handle context) : context_(context) {
    if (PyContext_Enter(context.ptr()) != 0) throw py::error_already_set();
  }
  ~InContext() { PyContext_Exit(context_.ptr()); }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;

 private:
  py::handle context_;
};

bool is_awaitable(py::handle value) {
  const PyAsyncMethods* const methods = Py_TYPE(value.ptr())->tp_as_async;
  return methods != nullptr && methods->am_await != nullptr;
}

}  // namespace

/// What the task's runner reports to.
struct Invocation::Continuation {
  void end(py::object its_result, py::object its_exception) {
    if (!runner) return;
    result = std::move(its_result);
    exception = std::move(its_exception);
    runner = {};
    from_capsule<Call>(call).end();
    if (const auto waiter = std::exchange(wait, nullptr)) waiter->reply({});
  }

  void cancel() {
    try {
      python::call(py::object(runner.attr("cancel")));
    } catch (const py::error_already_set& thrown) {
      EventLoop::running().pass_on_if_fatal(thrown);
      end(py::none(), value_of(thrown));
    }
  }

  /// The coroutine is suspended at an `askbus.Reply`.
  void awaits(py::handle reply) const {
    const auto& endpoint = static_cast<const detail::Cell&>(*from_capsule<Call>(call).endpoint);
    const std::shared_ptr<detail::Pending> ask = pending_of(reply);
    if (ask && blocks_mail && !endpoint.settings.reentrant) ask->fail_if_waiting_on(endpoint);
  }

  std::shared_ptr<detail::Outcome<void>> make_wait(bool is_cleanup) {
    const Call& current = from_capsule<Call>(call);
    detail::ReplyChannel* const ask = is_cleanup ? nullptr : current.message.reply_to.get();
    const bool has_deadline = ask != nullptr && ask->deadline() != never;
    wait = std::make_shared<TaskWait>(is_cleanup);
    detail::Pending::start(wait, current.endpoint, "its task",
                           has_deadline ? ask->deadline() - current.endpoint->runtime().now() : forever);
    if (ask != nullptr && !ask->add_dependent(wait)) wait->cancel("the ask being handled was cancelled");
    return wait;
  }

  py::object call;
  std::string doing;
  bool blocks_mail = false;
  py::object runner = {};  ///< Until it has ended.
  py::object result = {};
  py::object exception = {};
  std::shared_ptr<detail::Outcome<void>> wait = {};
};

Invocation::Invocation(py::handle base_context, std::string_view doing, py::handle function,
                       std::initializer_list<py::handle> arguments) {
  const detail::CurrentTurn& turn = detail::current_turn();
  auto call = std::make_unique<Call>();
  call->endpoint = turn.sender->shared_from_this();
  if (turn.message != nullptr) call->message = *turn.message;
  call->type = doing;
  call_ = to_capsule(std::move(call));
  EventLoop& loop = EventLoop::running();
  loop.serve(turn.sender->shared_runtime());
  try {
    run(checked(PyContext_Copy(base_context.ptr())), function, arguments);
    loop.leave_task_if_known();
  } catch (const py::error_already_set& thrown) {
    from_capsule<Call>(call_).end();
    loop.pass_on_if_fatal(thrown);
    loop.leave_task();
    throw_failure(value_of(thrown));
  }
}

Invocation::~Invocation() {
  if (call_) from_capsule<Call>(call_).end();
}

void Invocation::run(py::handle context, py::handle function, std::initializer_list<py::handle> arguments) {
  EventLoop& loop = EventLoop::running();
  py::object coroutine;
  py::object awaited;
  {
    const InContext in_context(context);
    checked(PyContextVar_Set(package().current_call.ptr(), call_.ptr()));
    static_assert(sizeof(py::handle) == sizeof(PyObject*));
    const auto* const all = reinterpret_cast<PyObject* const*>(arguments.begin());
    coroutine =
        checked(surviving_exit([&] { return PyObject_Vectorcall(function.ptr(), all, arguments.size(), nullptr); }));
    if (!is_awaitable(coroutine)) return void(result_ = std::move(coroutine));
    if (!PyCoro_CheckExact(coroutine.ptr())) coroutine = call(package().as_coroutine, coroutine);
    loop.enter_task();
    PyObject* given = nullptr;
    const PySendResult step = surviving_exit([&] { return PyIter_Send(coroutine.ptr(), Py_None, &given); });
    (step == PYGEN_RETURN ? result_ : awaited) = checked(given);
    if (step == PYGEN_RETURN) return;
  }
  Call& current = from_capsule<Call>(call_);
  const detail::ReplyChannel* const reply_to = current.message.reply_to.get();
  const bool is_producer = reply_to != nullptr && !reply_to->passes_deadline_on();
  continuation_ = std::make_shared<Continuation>(Continuation{call_, std::string(current.type), !is_producer});
  current.type = continuation_->doing;
  continuation_->runner = loop.leave_task();
  call(continuation_->runner.attr("adopt"), coroutine, awaited, context, py::cast(continuation_));
}

Task<> Invocation::finish() {
  Continuation& task = *continuation_;
  std::exception_ptr interruption;
  while (task.runner) {
    const Future<void> ended(task.make_wait(interruption != nullptr));
    try {
      co_await ended;
    } catch (const Error&) {
      if (interruption) continue;
      interruption = std::current_exception();
      if (task.runner) task.cancel();
    }
  }
  if (task.exception.is_none()) {
    result_ = task.result;
    co_return;
  }
  const py::object exception = std::move(task.exception);
  if (interruption && py::isinstance(exception, package().cancelled_error)) std::rethrow_exception(interruption);
  throw_failure(exception);
}

void Invocation::throw_failure(py::handle exception) const {
  const Call& current = from_capsule<Call>(call_);
  throw_as_handler(exception, concat(current.endpoint->path(), ": ", printable(current.type)));
}

void Invocation::bind(py::module_& module) {
  py::class_<Continuation, std::shared_ptr<Continuation>>(module, "Continuation")
      .def("end", &Continuation::end)
      .def("awaits", &Continuation::awaits);
}

}  // namespace askbus::python
