// From Python objects to bodies, and back. Callers hold the GIL.
#pragma once

#include <askbus/detail/types.hpp>

#include "package.hpp"
#include "schema.hpp"

namespace askbus::python {

/// Starts to produce a stream from an iterable whose items have that schema.
using StartStream = std::function<std::shared_ptr<detail::StreamHandle>(py::handle source, const Schema& items)>;

/// An encoded value, on the stack if it is small.
class Body {
 public:
  /// With no `start_stream`, a stream is an error. Throws bad_message, naming the field.
  Body(py::handle value, const Schema& schema, const StartStream* start_stream);
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;

  [[nodiscard]] detail::Payload payload(std::string_view type) const {
    return {.name = type, .body = buffer_.view(), .streams = streams_.empty() ? nullptr : &streams_};
  }

 private:
  std::array<char, 1024> storage_;
  detail::Buffer buffer_{storage_, largest_max_message_size};
  detail::Streams streams_;
};

/// The type name that a reply with that schema goes by.
inline std::string_view type_of_reply(const Schema& schema) {
  return schema.kind == Schema::Kind::text ? std::string_view("string") : schema.type;
}

/// Refs and streams are bound to `runtime`'s env, and get that style. Throws bad_message, naming the field.
py::object decode(const detail::Payload& payload, const Schema& schema, detail::Runtime* runtime, Style style);

/// As it would have arrived in a message with no type hint.
template <class T>
py::object to_plain(const T& value) {
  const RawMessage raw = RawMessage::from(value);
  return decode({.body = raw.bytes}, Schema::any(), nullptr, Style::awaited);
}

}  // namespace askbus::python
