// Text for people to read.
#pragma once

#include <askbus/time.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace askbus::cli {

enum class Ink : std::uint8_t { plain, faint, bold, red, green, yellow, blue, cyan };

/// `text` between the escape sequences for `ink`.
std::string paint(std::string_view text, Ink ink);

/// These take valid UTF-8, and count its characters.
std::size_t width_of(std::string_view text);
std::string padded(std::string_view text, std::size_t width);
std::string right_aligned(std::string_view text, std::size_t width);

/// At most `width` characters, the last of which are dots if it was cut.
std::string shortened(std::string_view text, std::size_t width);

/// With a space between them.
std::string joined(const std::vector<std::string>& words);

/// About three digits: "87us", "1.25ms", "12.0s", "3h05m".
std::string brief(std::chrono::duration<double> time);

/// "950", "12.3k", "4.10M".
std::string brief(double number);

/// In UTC. `format` is strftime's, and ends with the seconds, which get six decimals.
std::string time_of_day(std::uint64_t microseconds_since_epoch, const char* format);

}  // namespace askbus::cli
