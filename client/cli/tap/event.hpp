#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace askbus::cli {

/// One envelope, with what the envelopes before it tell about it. The views last for the call that is given it.
struct Event {
  struct Party {
    std::string_view env;
    std::string_view path;  ///< Empty if it is no endpoint, or is not known.
  };

  std::uint64_t time_us = 0;  ///< Since the Unix epoch, by the clock of the broker or env that was tapped.
  std::string_view kind;
  Party from;
  Party to;
  std::string_view type;
  std::uint64_t id = 0;
  std::uint64_t bytes = 0;
  std::optional<std::string_view> body;  ///< None if it was left out.
  std::string_view traceparent;
  std::string_view headers;                 ///< The others, as a msgpack map. A value that is hidden is nil.
  std::string_view reason;                  ///< Of a cancel, or of a stream that ends in an error.
  std::optional<std::uint64_t> latency_us;  ///< Of an answer or a cancel, if its ask was seen.

  /// The 32 hexadecimal digits in a W3C `traceparent`. Of a header in another form, all of it.
  [[nodiscard]] std::string_view trace() const { return trace_in(traceparent); }
  static std::string_view trace_in(std::string_view header) {
    return header.size() > 36 && header[2] == '-' && header[35] == '-' ? header.substr(3, 32) : header;
  }

  [[nodiscard]] bool is_failure() const {
    return kind == "error" || kind == "dead_letter" || (kind == "end" && !reason.empty()) || reason == "timeout";
  }
};

}  // namespace askbus::cli
