#pragma once

#include <askbus/detail/mail.hpp>
#include <askbus/options.hpp>

#include <optional>

#include "wire/envelope.hpp"

namespace askbus::detail {

/// What a message carries beside its body, if anything. It never changes once it is shared.
struct Headers {
  /// Null if the envelope has none.
  static std::shared_ptr<Headers> of(const wire::Envelope& envelope);

  /// The value, which may be empty, if there is one. Case does not count.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view name) const;

  /// Throws invalid_argument.
  void set(std::string_view name, std::string_view value);

  /// Adds those of `other` that it lacks and that are `wanted`. Throws invalid_argument.
  void add_from(const Headers& other, const std::function<bool(std::string_view name)>& wanted);

  void write_to(wire::Envelope& envelope) const;

  std::optional<std::string> traceparent = {};
  std::string others = {};  ///< As they are on the wire.

  /// Of a forwarded message: its first sender, which may be nobody, and the same encoded.
  std::shared_ptr<Recipient> first_sender = {};
  std::string encoded_sender = {};

  wire::Retained retained = {};
};

inline std::string_view header_of(const std::shared_ptr<const Headers>& headers, std::string_view name) {
  return headers ? headers->find(name).value_or("") : "";
}

/// `own`, and what a message that is posted takes from the one being `handled`. Throws invalid_argument.
std::shared_ptr<const Headers> inherit(const std::shared_ptr<const Headers>& own,
                                       const std::shared_ptr<const Headers>& handled, const EnvOptions& options);

/// Throws invalid_argument.
void check_header_name(std::string_view name);

}  // namespace askbus::detail
