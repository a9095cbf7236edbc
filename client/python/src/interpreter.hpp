// The rules for living beside the interpreter. No thread of askbus ever takes the GIL: Python code runs only on
// Python's own threads, so a handler that keeps the GIL delays no heartbeat, and an exit finds no thread in Python.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include <askbus/time.hpp>

#include <cmath>
#include <exception>
#include <string_view>

namespace askbus::python {

namespace py = pybind11;

/// Owns the result of a call of Python's C API, or throws its error.
inline py::object checked(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

/// For a call of the C API that may have to take the GIL. While the interpreter exits, that ends a daemon thread by
/// unwinding its stack, which would abort in any `catch (...)`. So the thread stays here, as it does from Python 3.14
/// on.
template <class Function>
auto surviving_exit(const Function& function) {
  struct Guard {
    ~Guard() {
      while (!has_returned) pause();
    }
    bool has_returned = false;
  } guard;
  auto result = function();
  guard.has_returned = true;
  return result;
}

template <class... Arguments>
py::object call(py::handle function, const Arguments&... arguments) {
  const std::array<PyObject*, sizeof...(Arguments)> all{arguments.ptr()...};
  return checked(surviving_exit([&] { return PyObject_Vectorcall(function.ptr(), all.data(), all.size(), nullptr); }));
}

template <class... Arguments>
py::object call_method(py::handle name, const Arguments&... self_and_more) {
  const std::array<PyObject*, sizeof...(Arguments)> all{self_and_more.ptr()...};
  return checked(PyObject_VectorcallMethod(name.ptr(), all.data(), all.size(), nullptr));
}

/// Lets other Python threads run meanwhile.
template <class Function>
void without_gil(const Function& function) {
  PyThreadState* const thread = PyEval_SaveThread();
  std::exception_ptr thrown;
  try {
    function();
  } catch (...) {
    thrown = std::current_exception();
  }
  surviving_exit([thread] {
    PyEval_RestoreThread(thread);
    return true;
  });
  if (thrown) std::rethrow_exception(thrown);
}

/// Bytes that are not UTF-8 become lone surrogates, as in a file's name, and go back as they came.
inline py::object to_str(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape"));
}

/// The bytes of a str. They last as long as it and this do.
class Utf8 {
 public:
  explicit Utf8(py::handle text) {
    Py_ssize_t size = 0;
    const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
    if (data == nullptr) {
      PyErr_Clear();
      escaped_ = checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
      data = PyBytes_AS_STRING(escaped_.ptr());
      size = PyBytes_GET_SIZE(escaped_.ptr());
    }
    view_ = {data, static_cast<std::size_t>(size)};
  }
  [[nodiscard]] std::string_view view() const { return view_; }

 private:
  py::object escaped_;
  std::string_view view_;
};

/// Far cheaper than an instance of a bound class, for what is made for each message and Python only passes along.
template <class T>
py::object to_capsule(std::unique_ptr<T> value) {
  py::object capsule = checked(PyCapsule_New(
      value.get(), nullptr, [](PyObject* dying) { delete static_cast<T*>(PyCapsule_GetPointer(dying, nullptr)); }));
  std::ignore = value.release();
  return capsule;
}

template <class T>
T& from_capsule(py::handle capsule) {
  void* const value = PyCapsule_GetPointer(capsule.ptr(), nullptr);
  if (value == nullptr) throw py::error_already_set();
  return *static_cast<T*>(value);
}

/// Whether the caller's frame can stay unaware of the exception: unlike KeyboardInterrupt and SystemExit.
inline bool is_ordinary(const py::error_already_set& thrown) {
  return !thrown.matches(PyExc_KeyboardInterrupt) && !thrown.matches(PyExc_SystemExit);
}

}  // namespace askbus::python

/// Times are seconds, and infinity is `forever`.
template <>
struct pybind11::detail::type_caster<askbus::Duration> {
  PYBIND11_TYPE_CASTER(askbus::Duration, const_name("float"));

  bool load(handle source, bool /*convert*/) {
    make_caster<double> seconds;
    if (!seconds.load(source, true) || std::isnan(seconds)) return false;
    value = askbus::saturate(std::chrono::duration<double>(std::max<double>(seconds, -1)));
    return true;
  }

  static handle cast(askbus::Duration time, return_value_policy /*policy*/, handle /*parent*/) {
    return PyFloat_FromDouble(time == askbus::forever ? INFINITY : std::chrono::duration<double>(time).count());
  }
};
