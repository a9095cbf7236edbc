#include "errors.hpp"

#include <askbus/result.hpp>

#include "package.hpp"
#include "text.hpp"

namespace askbus::python {
namespace {

struct Failure {
  Error error;
  bool is_answer;
};

Failure describe(py::handle exception, std::string_view place) {
  const py::tuple parts = call(package().describe_failure, exception, to_str(place));
  const auto text = [&](std::size_t index) { return std::string(Utf8(py::object(parts[index])).view()); };
  const std::optional<ErrorCode> code = parse_error_code(text(0));
  if (code == ErrorCode::refused) return {Refusal(text(2), text(3)).reworded(text(1), true), true};
  return {Error(code.value_or(ErrorCode::handler_failed), text(1), true), code.has_value()};
}

}  // namespace

py::object to_python(const std::exception& exception) {
  if (const auto* crash = dynamic_cast<const Crash*>(&exception))
    return py::reinterpret_borrow<py::object>(crash->exception());
  const auto* error = dynamic_cast<const Error*>(&exception);
  if (error == nullptr) return call(PyExc_RuntimeError, to_str(exception.what()));
  return call(package().make_error, to_str(to_string(error->code())), to_str(error->what()),
              py::bool_(error->may_have_run()), to_str(error->refusal_code()), to_str(error->refusal_text()),
              py::bool_(dynamic_cast<const detail::AskFailed*>(error) != nullptr));
}

py::object value_of(const py::error_already_set& thrown) {
  if (thrown.trace()) PyException_SetTraceback(thrown.value().ptr(), thrown.trace().ptr());
  return thrown.value();
}

void throw_as_handler(py::handle exception, std::string_view place) {
  const Failure failure = [&]() -> Failure {
    try {
      return describe(exception, place);
    } catch (const py::error_already_set& thrown) {  // Which the library must not get: it would take the GIL.
      EventLoop::running().pass_on_if_fatal(thrown);
      return {Error(ErrorCode::handler_failed, Py_TYPE(exception.ptr())->tp_name), false};
    }
  }();
  if (failure.is_answer) throw detail::AskFailed(failure.error);
  throw Crash(failure.error.what(), EventLoop::running().keep(exception));
}

Error to_error(py::handle exception, std::string_view place) { return describe(exception, place).error; }

void bind_errors(py::module_& /*module*/) {
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const Error& error) {
      const py::object exception = to_python(error);
      PyErr_SetObject(exception.get_type().ptr(), exception.ptr());
    } catch (const std::system_error& error) {
      PyErr_SetObject(PyExc_OSError, py::make_tuple(error.code().value(), error.what()).ptr());
    }
  });
}

}  // namespace askbus::python
