// The way in for every send, ask and publication from Python.
#pragma once

#include "codec.hpp"
#include "target.hpp"

namespace askbus::python {

/// What the arguments of `send` and `ask` stand for: a dataclass or a str alone, or a type name and a body.
class Message {
 public:
  /// Throws bad_message.
  Message(py::handle message, py::handle body, const StartStream* start_stream);

  [[nodiscard]] detail::Payload payload() const { return body_->payload(type_); }
  /// Throws invalid_argument if it is not to be asked.
  [[nodiscard]] const Schema& reply() const;

 private:
  std::optional<Utf8> name_;
  std::string_view type_;
  const Schema* reply_ = &Schema::any();
  std::optional<Body> body_;
};

void bind_posts(py::class_<Target>& target);

}  // namespace askbus::python
