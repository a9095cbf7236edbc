#pragma once

#include <askbus/rpc_endpoint.hpp>

#include <deque>

#include "package.hpp"
#include "schema.hpp"

namespace askbus::python {

/// A Python subclass of RpcEndpoint. Cells point into it even after their last turn, so it lasts for ever.
class PythonClass {
 public:
  struct Method {
    std::string type;  ///< `*` for any.
    py::handle function;
    const Schema* message;
    const Schema* reply;  ///< Null if it cannot be asked.
    bool can_be_sent;
  };

  PythonClass(py::handle its_type, Style its_style, bool hears_network, std::vector<Method> methods);

  /// That of a message for which the library has found a handler.
  [[nodiscard]] const Method& method_for(std::string_view message_type) const;
  [[nodiscard]] const detail::EndpointClass& compiled() const { return compiled_; }

  const py::handle type;
  const Style style;

 private:
  struct Description {
    detail::Type type;
    std::vector<std::string_view> field_names = {};
    std::vector<detail::Shape> field_shapes = {};
  };

  std::string name_;
  std::vector<Method> methods_;
  std::deque<Description> descriptions_;
  std::vector<detail::Handler> handlers_;
  detail::EndpointClass compiled_;
};

}  // namespace askbus::python
