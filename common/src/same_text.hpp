#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace askbus {

/// As `==`, for names that are compared for every message. Up to 16 bytes, calling memcmp takes longer than comparing.
[[gnu::always_inline]] inline bool same_text(std::string_view one, std::string_view other) {
  const std::size_t size = one.size();
  if (size != other.size()) return false;
  const auto ends_match = [&]<class Word>(Word word) {
    const auto at = [&word](std::string_view text, std::size_t offset) {
      std::memcpy(&word, text.data() + offset, sizeof word);
      return word;
    };
    return at(one, 0) == at(other, 0) && at(one, size - sizeof word) == at(other, size - sizeof word);
  };
  if (size > 16 || size < 2) return one == other;
  if (size >= 8) return ends_match(std::uint64_t());
  return size >= 4 ? ends_match(std::uint32_t()) : ends_match(std::uint16_t());
}

}  // namespace askbus
