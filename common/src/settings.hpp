// Checks on options. Each throws invalid_argument and names the setting.
#pragma once

#include <askbus/error.hpp>
#include <askbus/limits.hpp>

#include "text.hpp"

namespace askbus {

inline void check_setting(bool holds, std::string_view name, std::string_view rule) {
  if (!holds) throw Error(ErrorCode::invalid_argument, concat(name, " must be ", rule));
}

inline void check_positive(std::string_view name, Duration value) {
  check_setting(value.count() > 0, name, "more than 0");
}

inline void check_not_negative(std::string_view name, Duration value) {
  check_setting(value.count() >= 0, name, "0 or more");
}

inline void check_max_message_size(std::size_t size) {
  check_setting(size >= kib && size <= largest_max_message_size, "max_message_size",
                concat("from 1 KiB to ", format_size(largest_max_message_size)));
}

}  // namespace askbus
