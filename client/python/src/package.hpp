#pragma once

#include "interpreter.hpp"

namespace askbus::python {

/// Whether the calls of a ref, selection or stream are awaited, as in `askbus`, or block, as in `askbus.sync`.
enum class Style : std::uint8_t { awaited, blocking };

/// What the binding needs of the package's Python half, which askbus/_link.py describes. It lasts for ever.
struct Package {
  using ByStyle = std::array<py::handle, 2>;

  static py::handle of(const ByStyle& classes, Style style) { return classes.at(static_cast<std::size_t>(style)); }

  ByStyle ref, selection, stream;
  py::handle reply, cancelled_error, pairs, extension, no_body;
  py::handle current_call, get_running_loop, loop_for, runner, enter_task, leave_task;
  py::handle schema_for_class, make_error, describe_failure, as_coroutine;
  py::handle to_timestamp, from_timestamp, pack_array, unpack_array, feed_stream, pump;

  // Names of attributes.
  py::handle native, pending, set_result, set_exception, done, cancelling;
};

inline Package& package() {
  static constinit Package instance;
  return instance;
}

// Each adds its part to the module.
void bind_errors(py::module_& module);
void bind_options(py::module_& module);
void bind_schema(py::module_& module);
void bind_event_loop(py::module_& module);
void bind_operation(py::module_& module);
void bind_streams(py::module_& module);
void bind_target(py::module_& module);
void bind_endpoint(py::module_& module);
void bind_env(py::module_& module);

}  // namespace askbus::python
