// Exceptions, on their way from one language to the other.
#pragma once

#include <askbus/error.hpp>

#include "event_loop.hpp"

namespace askbus::python {

/// A Python exception that has gone to supervision. Any thread may destroy it.
class Crash : public std::runtime_error {
 public:
  Crash(const std::string& text, KeptObject exception) : std::runtime_error(text), exception_(std::move(exception)) {}

  [[nodiscard]] py::handle exception() const { return exception_.get(); }

 private:
  KeptObject exception_;
};

py::object to_python(const std::exception& exception);

/// The exception, with its traceback.
py::object value_of(const py::error_already_set& thrown);

/// Throws what a C++ handler would have: AskFailed for an answer, and otherwise Crash, whose traceback is logged under
/// `place`. Only in a turn.
[[noreturn]] void throw_as_handler(py::handle exception, std::string_view place);

/// What a stream's reader gets, if its producer has raised `exception`.
Error to_error(py::handle exception, std::string_view place);

}  // namespace askbus::python
