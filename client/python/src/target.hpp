#pragma once

#include <pybind11/stl.h>

#include <askbus/selection.hpp>

#include <variant>

#include "operation.hpp"
#include "package.hpp"

namespace askbus::python {

/// A ref, a selection or a topic, behind the Python classes of either style.
class Target {
 public:
  using Any = std::variant<RpcEndpointRef, Selection, detail::Target>;

  Target(Any target, Style style) : target_(std::move(target)), style_(style) {}

  [[nodiscard]] Style style() const { return style_; }
  [[nodiscard]] Target with_style(Style style) const { return {target_, style}; }
  [[nodiscard]] const RpcEndpointRef& ref() const { return std::get<RpcEndpointRef>(target_); }
  [[nodiscard]] const Selection& selection() const { return std::get<Selection>(target_); }
  [[nodiscard]] bool is_topic() const { return std::holds_alternative<detail::Target>(target_); }
  /// That of a selection in this env has no recipient.
  [[nodiscard]] detail::Target& settings();

  void write_to(detail::Encoder& encoder) const;

 private:
  Any target_;
  Style style_;
};

/// An empty ref is None.
py::object wrap(RpcEndpointRef ref, Style style);
py::object wrap(Selection selection, Style style);
py::object wrap(const std::ranges::range auto& refs, Style style) {
  py::list wrapped;
  for (const RpcEndpointRef& each : refs) wrapped.append(wrap(each, style));
  return wrapped;
}

template <class T>
Operation wrapped(Future<T> future, Style style) {
  return Operation::of(std::move(future), [style](T value) { return wrap(std::move(value), style); });
}

}  // namespace askbus::python
