#pragma once

#include <askbus/error.hpp>

#include "interpreter.hpp"
#include "text.hpp"

namespace askbus::python {

/// A value that does not fit its schema. It collects the way to the value as it leaves, so success costs nothing.
struct Misfit : std::exception {
  explicit Misfit(std::string its_problem) : problem(std::move(its_problem)) {}

  /// The exception being handled. One that is no fault of the value goes on as it is.
  static Misfit current() {
    try {
      throw;
    } catch (const Misfit& misfit) {
      return misfit;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::too_large) throw;
      return Misfit(error.what());
    } catch (const py::error_already_set& thrown) {
      if (!is_ordinary(thrown) || thrown.matches(PyExc_MemoryError)) throw;
      return Misfit(std::string(Utf8(py::str(thrown.value())).view()));
    }
  }

  [[nodiscard]] Error as_error() const {
    const std::string_view way = std::string_view(path).substr(path.starts_with('.') ? 1 : 0);
    return {ErrorCode::bad_message, concat(way.empty() ? "the body" : concat("field ", quote(way)), ": ", problem)};
  }

  std::string problem;
  std::string path;
};

// NOLINTBEGIN(misc-no-recursion): the codec bounds the depth

/// Calls `function` for the part of a value at `step`, which is a field's name or an index.
template <class Step, class Function>
decltype(auto) within(const Step& step, const Function& function) {
  try {
    return function();
  } catch (const std::exception&) {
    Misfit misfit = Misfit::current();
    if constexpr (std::is_integral_v<Step>) {
      misfit.path.insert(0, concat("[", step, "]"));
    } else {
      misfit.path.insert(0, concat(".", step));
    }
    throw std::move(misfit);
  }
}

/// The same for an entry of a map, which goes by its key if that is text.
template <class Function>
decltype(auto) within_entry(py::handle key, std::size_t index, const Function& function) {
  return PyUnicode_Check(key.ptr()) != 0 ? within(Utf8(key).view(), function) : within(index, function);
}

// NOLINTEND(misc-no-recursion)

/// Counts a container, for as long as it is being read or written.
class Nesting {
 public:
  explicit Nesting(std::size_t& depth) : depth_(depth) {
    if (depth_ == max_nesting) throw Misfit(concat("it is nested more than ", max_nesting, " deep"));
    ++depth_;
  }
  ~Nesting() { --depth_; }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

 private:
  std::size_t& depth_;
};

}  // namespace askbus::python
