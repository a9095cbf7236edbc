#include <pybind11/stl.h>

#include <askbus/options.hpp>

#include "errors.hpp"
#include "package.hpp"

namespace askbus::python {
namespace {

void bind_env_options(py::module_& module) {
  py::class_<QueueLimit>(module, "QueueLimit").def(py::init<std::size_t, std::size_t>());
  using Patterns = std::vector<std::string>;
  py::class_<Permit>(module, "Permit")
      .def(py::init<std::string, std::string, bool, Patterns, Patterns, Patterns, Patterns, bool, bool>());
  py::class_<Keys>(module, "Keys").def(py::init<std::string, std::vector<std::string>, std::vector<Permit>>());
  module.def("generate_keys", &generate_keys);

  py::class_<EnvOptions> options(module, "EnvOptions");
  options.def(py::init()).def_static("from_environment", &EnvOptions::from_environment);
  const auto add = [&](const char* name, auto member) { options.def_readwrite(name, member); };
  add("name", &EnvOptions::name);
  add("listen", &EnvOptions::listen);
  add("brokers", &EnvOptions::brokers);
  add("advertise", &EnvOptions::advertise);
  add("keys", &EnvOptions::keys);
  add("insecure", &EnvOptions::insecure);
  add("connect_in_background", &EnvOptions::connect_in_background);
  add("ask_timeout", &EnvOptions::ask_timeout);
  add("connect_timeout", &EnvOptions::connect_timeout);
  add("send_timeout", &EnvOptions::send_timeout);
  add("shutdown_timeout", &EnvOptions::shutdown_timeout);
  add("heartbeat", &EnvOptions::heartbeat);
  add("reconnect_grace", &EnvOptions::reconnect_grace);
  add("peer_timeout", &EnvOptions::peer_timeout);
  add("stall_timeout", &EnvOptions::stall_timeout);
  add("max_message_size", &EnvOptions::max_message_size);
  add("inbox_limit", &EnvOptions::inbox_limit);
  add("hard_limit", &EnvOptions::hard_limit);
  add("max_sessions", &EnvOptions::max_sessions);
  add("spin", &EnvOptions::spin);
  add("shortcuts", &EnvOptions::shortcuts);
  add("shared_memory", &EnvOptions::shared_memory);
  add("max_shortcuts", &EnvOptions::max_shortcuts);
  add("inherited_headers", &EnvOptions::inherited_headers);
}

/// Only the turn of a Python endpoint asks it, so the GIL is held.
void add_rule(Supervision& supervision, py::handle exception_class, Directive directive, const EventLoop& loop) {
  supervision.rules.push_back({.matches =
                                   [wanted = loop.keep(exception_class)](const std::exception& thrown) {
                                     return PyErr_GivenExceptionMatches(to_python(thrown).ptr(), wanted.get().ptr()) !=
                                            0;
                                   },
                               .directive = directive});
}

void bind_endpoint_options(py::module_& module) {
  py::enum_<Directive>(module, "Directive")
      .value("resume", Directive::resume)
      .value("restart", Directive::restart)
      .value("stop", Directive::stop)
      .value("escalate", Directive::escalate);
  py::class_<Supervision>(module, "Supervision")
      .def(py::init([](Directive directive, bool all_for_one, unsigned max_restarts, Duration window, Duration backoff,
                       Duration longest_backoff) {
        return Supervision{directive, {}, all_for_one, max_restarts, window, {backoff, longest_backoff}};
      }))
      .def("add_rule", &add_rule);
  py::class_<EndpointOptions>(module, "EndpointOptions")
      .def(py::init<std::string, std::optional<Supervision>, bool, bool, bool>());
}

}  // namespace

void bind_options(py::module_& module) {
  bind_env_options(module);
  bind_endpoint_options(module);
}

}  // namespace askbus::python
