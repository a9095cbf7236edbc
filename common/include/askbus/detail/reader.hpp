#pragma once

#include <askbus/limits.hpp>

#include <endian.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace askbus::detail {

/// One msgpack value, or the head of an array or map whose elements follow it.
struct Item {
  enum class Kind : std::uint8_t { nil, boolean, natural, negative, real, text, binary, array, map, extension };

  Kind kind = Kind::nil;
  std::int8_t extension_type = 0;
  std::uint64_t number = 0;  ///< A boolean, an integer's bits, or how many elements or pairs follow.
  double real = 0;
  std::string_view bytes;  ///< Of a text, binary or extension.
};

/// Reads msgpack where it lies and allocates nothing, which msgpack-c cannot do. Every length and count is checked
/// against the bytes that remain, and whatever does not fit throws bad_message.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  Item next();

  /// Passes over one whole value, nested at most `depth` deep, and returns its bytes.
  std::string_view skip(std::size_t depth = max_nesting);

  /// Passes over a nil, if that is what comes next.
  bool skip_nil() {
    if (lead() != 0xc0) return false;
    rest_.remove_prefix(1);
    return true;
  }

  /// Passes over this constant, if it comes next as a short text.
  [[gnu::always_inline]] bool skip_key(std::string_view name) {
    if (name.size() >= 32 || rest_.size() <= name.size() || lead() != (0xa0U | name.size())) return false;
    if (std::memcmp(rest_.data() + 1, name.data(), name.size()) != 0) return false;
    rest_.remove_prefix(1 + name.size());
    return true;
  }

  bool boolean() { return (lead() | 1U) == 0xc3 ? take_lead() == 0xc3 : expect(Item::Kind::boolean).number != 0; }

  /// Reads up to `most` floats or doubles, for as long as they are in that very format. Returns how many.
  template <class Real>
  std::size_t reals(Real* values, std::size_t most) {
    constexpr bool is_float = sizeof(Real) == 4;
    constexpr std::size_t size = 1 + sizeof(Real);
    most = std::min(most, rest_.size() / size);
    std::size_t count = 0;
    for (const char* at = rest_.data(); count < most && *at == (is_float ? '\xca' : '\xcb'); ++count, at += size) {
      std::conditional_t<is_float, std::uint32_t, std::uint64_t> bits = 0;
      std::memcpy(&bits, at + 1, sizeof bits);
      bits = is_float ? be32toh(static_cast<std::uint32_t>(bits)) : static_cast<decltype(bits)>(be64toh(bits));
      std::memcpy(values + count, &bits, sizeof bits);
    }
    rest_.remove_prefix(count * size);
    return count;
  }

  [[nodiscard]] bool is_at_natural() const { return lead() < 0x80 || (lead() >= 0xcc && lead() <= 0xcf); }
  [[gnu::always_inline]] std::uint64_t natural() {
    const unsigned first = lead();
    if (first < 0x80) return take_lead();
    if (first < 0xcc || first > 0xcf) return expect(Item::Kind::natural).number;
    rest_.remove_prefix(1);
    return big_endian(std::size_t{1} << (first - 0xcc));
  }
  std::size_t array() { return lead() >> 4U == 0x9 ? take_lead() & 0xfU : expect(Item::Kind::array).number; }
  std::size_t map() { return lead() >> 4U == 0x8 ? take_lead() & 0xfU : expect(Item::Kind::map).number; }

  /// A text or a binary: other languages differ on which a string is.
  [[gnu::always_inline]] std::string_view bytes() {
    if (lead() >> 5U == 0x5) return take(take_lead() & 0x1fU);
    if (lead() != 0xd9 && lead() != 0xc4) return long_bytes();
    return take(static_cast<unsigned char>(take(2)[1]));
  }

  /// It hands out only a copy of the reader, so that the caller's can stay in registers.
  Item expect(Item::Kind kind) {
    Reader copy = *this;
    const Item item = copy.next();
    if (item.kind != kind) unexpected(kind, item);
    *this = copy;
    return item;
  }
  [[noreturn]] static void unexpected(Item::Kind expected, const Item& found);

  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] bool at_end() const { return rest_.empty(); }

 private:
  /// The next byte. At the end it is 0xc1, which msgpack never uses.
  [[nodiscard]] unsigned lead() const { return rest_.empty() ? 0xc1 : static_cast<unsigned char>(rest_[0]); }
  unsigned take_lead() { return static_cast<unsigned char>(take(1)[0]); }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) truncated();
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint64_t big_endian(std::size_t width) {
    std::uint64_t value = 0;
    for (const char byte : take(width)) value = (value << 8U) | static_cast<unsigned char>(byte);
    return value;
  }
  std::string_view long_bytes() {
    return expect(lead() == 0xc5 || lead() == 0xc6 ? Item::Kind::binary : Item::Kind::text).bytes;
  }
  Item container(Item::Kind kind, std::uint64_t count);
  Item extension(std::size_t size);
  [[noreturn]] static void truncated();

  std::string_view rest_;
};

}  // namespace askbus::detail
