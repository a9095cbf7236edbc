#include <askbus/logging.hpp>

#include "ask/current_turn.hpp"
#include "backlog.hpp"
#include "exec/this_thread.hpp"
#include "package.hpp"

namespace askbus::python {
namespace {

void link(const py::object& half) {
  const auto keep = [&](const char* name) { return py::object(half.attr(name)).release(); };
  const auto both = [&](const char* name) {
    const py::tuple classes = half.attr(name);
    return Package::ByStyle{py::object(classes[0]).release(), py::object(classes[1]).release()};
  };
  const auto name = [](const char* text) { return checked(PyUnicode_InternFromString(text)).release(); };
  package() = {.ref = both("REF"),
               .selection = both("SELECTION"),
               .stream = both("STREAM"),

               .reply = keep("Reply"),
               .cancelled_error = keep("CancelledError"),
               .pairs = keep("Pairs"),
               .extension = keep("Extension"),
               .no_body = keep("NO_BODY"),
               .current_call = keep("current_call"),
               .get_running_loop = keep("get_running_loop"),
               .loop_for = keep("loop_for"),
               .runner = keep("Runner"),
               .enter_task = keep("enter_task"),
               .leave_task = keep("leave_task"),

               .schema_for_class = keep("schema_for_class"),
               .make_error = keep("make_error"),
               .describe_failure = keep("describe_failure"),
               .as_coroutine = keep("as_coroutine"),
               .to_timestamp = keep("to_timestamp"),
               .from_timestamp = keep("from_timestamp"),
               .pack_array = keep("pack_array"),
               .unpack_array = keep("unpack_array"),
               .feed_stream = keep("feed_stream"),
               .pump = keep("pump"),
               .native = name("_native"),
               .pending = name("_pending"),
               .set_result = name("set_result"),
               .set_exception = name("set_exception"),
               .done = name("done"),
               .cancelling = name("cancelling")};
}

/// The thread may have forked in a handler, which is no concern of the child.
void after_fork() {
  detail::current_turn() = {};
  detail::this_thread() = {};
  backlog::forget_all();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the names are Python's
PYBIND11_MODULE(_native, module) {
  module.attr("VERSION") = ASKBUS_VERSION;
  module.def("link", &link).def("after_fork", &after_fork);
  module.def("printable", [](const py::str& text) { return printable(Utf8(text).view()); });
  py::enum_<Style>(module, "Style").value("awaited", Style::awaited).value("blocking", Style::blocking);
  for (const auto bind : {bind_errors, bind_options, bind_schema, bind_event_loop, bind_operation, bind_streams,
                          bind_target, bind_endpoint, bind_env})
    bind(module);
}

}  // namespace askbus::python
