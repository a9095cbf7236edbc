// What `self` can do in a Python endpoint.
#include "endpoint.hpp"
#include "post.hpp"

namespace askbus::python {
namespace {

using Handle = py::class_<EndpointHandle, std::shared_ptr<EndpointHandle>>;

/// Makes `function(endpoint, arguments...)` a method of the handle, which runs as if in that endpoint's turn.
template <class Result, class... Arguments>
auto in_turn(Result (*function)(PythonEndpoint&, Arguments...)) {
  return [function](const EndpointHandle& handle, Arguments... arguments) {
    PythonEndpoint& endpoint = handle.get();
    const OnBehalf caller(endpoint.cell());
    return function(endpoint, std::forward<Arguments>(arguments)...);
  };
}

template <class What>
Timer schedule(PythonEndpoint& self, Duration time, bool repeats, What what) {
  return repeats ? self.schedule_repeating(time, std::move(what)) : self.schedule_once(time, std::move(what));
}

Timer schedule_any(PythonEndpoint& self, Duration time, bool repeats, py::handle what, py::handle body,
                   EventLoop& loop) {
  if (PyCallable_Check(what.ptr()) == 0)
    return schedule(self, time, repeats, detail::to_raw(Message(what, body, nullptr).payload()));
  return schedule(self, time, repeats, [&self, function = loop.keep(what)] { self.run_timer(function.get()); });
}

void bind_current_message(Handle& handle) {
  handle.def("sender", in_turn(+[](PythonEndpoint& self) { return wrap(self.sender(), self.style()); }))
      .def("time_left", in_turn(+[](PythonEndpoint& self) {
             return self.deadline() == never ? forever : self.deadline() - self.now();
           }))
      .def("cancelled", in_turn(+[](PythonEndpoint& self) { return self.cancelled(); }))
      .def("header", in_turn(+[](PythonEndpoint& self, std::string_view name) { return to_str(self.header(name)); }))
      .def("principal", in_turn(+[](PythonEndpoint& self) { return to_str(self.principal()); }))
      .def("topic", in_turn(+[](PythonEndpoint& self) { return to_str(self.topic()); }))
      .def_static("message_type", [] { return to_str(Call::active() != nullptr ? Call::active()->type : ""); });
}

void bind_tree(Handle& handle) {
  handle.def("ref", in_turn(+[](PythonEndpoint& self) { return wrap(self.self(), self.style()); }))
      .def("parent", in_turn(+[](PythonEndpoint& self) { return wrap(self.parent(), self.style()); }))
      .def("children", in_turn(+[](PythonEndpoint& self) { return wrap(self.children(), self.style()); }))
      .def("select",
           in_turn(+[](PythonEndpoint& self, std::string_view uri) { return wrap(self.select(uri), self.style()); }))
      .def("spawn", in_turn(+[](PythonEndpoint& self, EndpointOptions options, const PythonClass& python_class,
                                py::handle build, EventLoop& loop, py::handle on_end, Style style) {
             return spawn(self.cell(), std::move(options), python_class, build, loop, on_end, style);
           }))
      .def("stop", in_turn(+[](PythonEndpoint& self, const Target& target) { self.stop(target.ref()); }))
      .def("watch", in_turn(+[](PythonEndpoint& self, const Target& target) { self.watch(target.ref()); }))
      .def("unwatch", in_turn(+[](PythonEndpoint& self, const Target& target) { self.unwatch(target.ref()); }))
      .def("schedule", in_turn(&schedule_any));
}

void bind_groups(Handle& handle) {
  handle
      .def("join", in_turn(+[](PythonEndpoint& self, std::string_view service, std::size_t max_in_flight) {
             return Operation::of(self.join(service, {.max_in_flight = max_in_flight}));
           }))
      .def("leave", in_turn(+[](PythonEndpoint& self, std::string_view service) { self.leave(service); }))
      .def("subscribe", in_turn(+[](PythonEndpoint& self, std::string_view pattern, bool drops_oldest) {
             return Operation::of(self.subscribe(pattern, {drops_oldest ? Overflow::drop_oldest : Overflow::wait}));
           }))
      .def("unsubscribe", in_turn(+[](PythonEndpoint& self, std::string_view pattern) { self.unsubscribe(pattern); }));
}

}  // namespace

void bind_endpoint(py::module_& module) {
  using Method = std::tuple<std::string, py::handle, const Schema*, const Schema*, bool>;
  py::class_<PythonClass, std::unique_ptr<PythonClass, py::nodelete>>(module, "EndpointClass")
      .def(py::init([](py::handle type, Style style, bool hears_network, const std::vector<Method>& methods) {
        std::vector<PythonClass::Method> all;
        all.reserve(methods.size());
        for (const auto& [name, function, message, reply, sent] : methods)
          all.push_back({name, function, message, reply, sent});
        return new PythonClass(type, style, hears_network, std::move(all));
      }));
  py::class_<Timer>(module, "Timer").def("cancel", &Timer::cancel);
  Invocation::bind(module);

  Handle handle(module, "Endpoint");
  bind_current_message(handle);
  bind_tree(handle);
  bind_groups(handle);
}

}  // namespace askbus::python
