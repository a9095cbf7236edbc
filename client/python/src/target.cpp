#include "target.hpp"

#include "ask/recipient.hpp"
#include "call_context.hpp"
#include "post.hpp"

namespace askbus::python {
namespace {

template <class Change>
Target changed(Target target, const Change& change) {
  change(target.settings());
  return target;
}

void bind_settings(py::class_<Target>& target) {
  target.def("with_style", &Target::with_style)
      .def("with_timeout",
           [](const Target& self, Duration timeout) {
             return changed(self, [&](detail::Target& settings) { settings.timeout = timeout; });
           })
      .def("with_header",
           [](const Target& self, std::string_view name, const py::str& value) {
             return changed(self, [&](detail::Target& settings) { settings.set_header(name, Utf8(value).view()); });
           })
      .def("with_retry",
           [](const Target& self, unsigned attempts, Duration attempt_timeout, bool idempotent, Duration backoff) {
             return changed(self, [&](detail::Target& settings) {
               settings.set_retry({attempts, attempt_timeout, idempotent, backoff});
             });
           });
}

void bind_ref(py::class_<Target>& target) {
  target.def("ref_uri", [](const Target& self) { return to_str(self.ref().uri()); })
      .def("path", [](const Target& self) { return to_str(self.ref().path()); })
      .def("name", [](const Target& self) { return to_str(self.ref().name()); })
      .def("env_id",
           [](const Target& self) {
             const EnvId id = self.ref().env_id();
             return std::tuple(id.name, id.incarnation, id.address);
           })
      .def("identity", [](const Target& self) {
        const detail::Recipient& endpoint = *self.ref().recipient();
        return std::pair(endpoint.env().incarnation, endpoint.uid());
      });
}

void bind_selection(py::class_<Target>& target) {
  target.def("selection_uri", [](const Target& self) { return to_str(self.selection().uri()); })
      .def("with_key",
           [](const Target& self, const py::str& key) {
             return Target(self.selection().with_key(Utf8(key).view()), self.style());
           })
      .def("identify",
           [](const Target& self) {
             const OnBehalf caller;
             return wrapped(self.selection().identify(), self.style());
           })
      .def("next_change", [](const Target& self, const std::vector<Target>& known) {
        std::vector<RpcEndpointRef> refs;
        std::ranges::transform(known, std::back_inserter(refs), &Target::ref);
        const OnBehalf caller;
        return wrapped(self.selection().next_change(std::move(refs)), self.style());
      });
}

}  // namespace

detail::Target& Target::settings() {
  if (auto* const topic = std::get_if<detail::Target>(&target_)) return *topic;
  auto* const one = std::get_if<RpcEndpointRef>(&target_);
  return one != nullptr ? one->settings() : std::get<Selection>(target_).settings();
}

void Target::write_to(detail::Encoder& encoder) const {
  std::holds_alternative<Selection>(target_) ? encoder.write(selection().encode()) : encoder.write(ref());
}

py::object wrap(RpcEndpointRef ref, Style style) {
  return ref ? call(Package::of(package().ref, style), py::cast(Target(std::move(ref), style))) : py::none();
}

py::object wrap(Selection selection, Style style) {
  return call(Package::of(package().selection, style), py::cast(Target(std::move(selection), style)));
}

void bind_target(py::module_& module) {
  py::class_<Target> target(module, "Target");
  bind_settings(target);
  bind_ref(target);
  bind_selection(target);
  bind_posts(target);
}

}  // namespace askbus::python
