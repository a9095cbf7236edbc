#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

namespace askbus {

struct StringHash : std::hash<std::string_view> {
  using is_transparent = void;
};

/// A map that can be searched with a string_view.
template <class Value>
using StringMap = std::unordered_map<std::string, Value, StringHash, std::equal_to<>>;

}  // namespace askbus
