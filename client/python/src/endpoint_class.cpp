#include "endpoint_class.hpp"

#include "endpoint.hpp"

namespace askbus::python {

PythonClass::PythonClass(py::handle its_type, Style its_style, bool hears_network, std::vector<Method> methods)
    : type(its_type.inc_ref()),
      style(its_style),
      name_(py::str(type.attr("__qualname__"))),
      methods_(std::move(methods)),
      compiled_(detail::class_of<PythonEndpoint>) {
  std::ranges::stable_partition(methods_, [](const Method& each) { return each.type != "*"; });
  for (const Method& method : methods_) {
    method.function.inc_ref();
    // A type with no way to encode it would count as one that never leaves its env.
    Description& description =
        descriptions_.emplace_back(Description{{.name = method.type, .encode = [](detail::Encoder&, const void*) {}}});
    for (std::size_t index = 0; index < method.message->fields.size(); ++index) {
      description.field_names.emplace_back(method.message->fields[index].name);
      description.field_shapes.push_back(method.message->parts[index]->shape());
    }
    const bool asked = method.reply != nullptr;
    handlers_.push_back({.type = method.type == "*" ? nullptr : &description.type,
                         .receive = method.can_be_sent ? &PythonEndpoint::deliver : nullptr,
                         .receive_and_reply = asked ? &PythonEndpoint::deliver : nullptr,
                         .signature = {description.field_names, description.field_shapes,
                                       asked ? method.reply->shape() : detail::Shape()}});
  }
  compiled_.name = name_;
  compiled_.handlers = handlers_;
  compiled_.hears_network = hears_network;
}

const PythonClass::Method& PythonClass::method_for(std::string_view message_type) const {
  const auto found = std::ranges::find(methods_, message_type, &Method::type);
  return found != methods_.end() ? *found : methods_.back();
}

}  // namespace askbus::python
