#pragma once

#include <askbus/time.hpp>

#include <string>
#include <vector>

#include "tap/event.hpp"

namespace askbus::cli {

/// Which events to show: those that fit some entry of every list that has any.
struct Filter {
  // `ENV` or `ENV/user/a`, with `*` and `?`. Each also stands for what is below it.
  std::vector<std::string> from;
  std::vector<std::string> to;
  std::vector<std::string> with;  ///< At either end.

  std::vector<std::string> types;
  std::vector<std::string> kinds;
  std::vector<std::string> traces;  ///< For answers to pass, a TraceLinker must see the events first.
  std::optional<Duration> slower_than;

  [[nodiscard]] bool passes(const Event& event) const;

  /// Each turns what a user wrote into an entry, or throws invalid_argument.
  static std::string parse_party(std::string_view text);
  static std::string parse_type(std::string_view text);
  static std::string parse_kind(std::string_view text);
  static std::string parse_trace(std::string_view text);
};

}  // namespace askbus::cli
