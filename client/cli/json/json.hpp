// Bodies as JSON, and back, with nothing lost. docs/command-line.md has the table.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

namespace askbus::cli {

/// What JSON has no form for is an object whose only key is one of these.
namespace tag {
inline constexpr std::string_view binary = "$binary";        ///< Hex.
inline constexpr std::string_view text = "$text";            ///< Hex, of a string that is not UTF-8.
inline constexpr std::string_view real = "$float";           ///< "nan", "inf" or "-inf".
inline constexpr std::string_view extension = "$ext";        ///< [type, hex].
inline constexpr std::string_view map = "$map";              ///< [[key, value], ...].
inline constexpr std::string_view malformed = "$malformed";  ///< Hex, of a body that is not one msgpack value.
}  // namespace tag

inline bool is_tag(std::string_view key) {
  constexpr std::array tags{tag::binary, tag::text, tag::real, tag::extension, tag::map, tag::malformed};
  return std::ranges::find(tags, key) != tags.end();
}

/// Any bytes at all, as one line of JSON with no control character in it.
std::string to_json(std::string_view body);

/// The same for a string that is not encoded.
std::string text_to_json(std::string_view text);

/// One JSON value as msgpack. Throws bad_message with the cause.
std::string from_json(std::string_view json);

}  // namespace askbus::cli
