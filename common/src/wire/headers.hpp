// A user's headers, as an envelope has them: a msgpack map of texts.
#pragma once

#include <askbus/detail/buffer.hpp>
#include <askbus/detail/reader.hpp>

#include <string_view>
#include <vector>

namespace askbus::wire {

inline constexpr std::string_view trace_header = "traceparent";

struct NamedValue {
  std::string_view name;
  std::string_view value;
};

/// W3C's three, which handlers pass on and taps show.
inline bool is_trace_header(std::string_view name) {
  return name == trace_header || name == "tracestate" || name == "baggage";
}

/// `encoded` may be empty. Throws bad_message.
template <class Each>
void for_each_header(std::string_view encoded, const Each& each) {
  detail::Reader in(encoded);
  for (std::size_t left = encoded.empty() ? 0 : in.map(); left > 0; --left) {
    const std::string_view name = in.bytes();
    each(NamedValue{name, in.bytes()});
  }
}

/// Empty if there are none.
std::string encode_headers(const std::vector<NamedValue>& headers);

/// Throws bad_message if they are malformed or over a limit.
void check_headers(std::string_view encoded);

}  // namespace askbus::wire
