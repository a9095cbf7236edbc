#pragma once

#include <askbus/detail/mail.hpp>

#include <string>

namespace askbus {

/// A message of any type, still encoded. It can be sent, asked and returned, and an endpoint that lists it in
/// `Handles` gets every type that it has no other handler for.
struct RawMessage {
  std::string type;
  std::string bytes;  ///< One msgpack value.

  detail::Streams streams = {};  ///< Those that the value holds.

  using Reply = RawMessage;

  /// Encodes a message, or any value that could be a field.
  template <class T>
  static RawMessage from(T value);

  /// Decodes the bytes, or throws bad_message. A ref among them can be decoded only in an endpoint's turn.
  template <class T>
  [[nodiscard]] T as() const;

  bool operator==(const RawMessage&) const = default;
};

}  // namespace askbus
