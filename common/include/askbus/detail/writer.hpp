#pragma once

#include <askbus/detail/buffer.hpp>

#include <msgpack/pack.hpp>

#include <endian.h>

#include <bit>
#include <cstdint>

namespace askbus::detail {

/// The start of a msgpack value, in its shortest form: a lead byte, and a number of `width` bytes.
struct Head {
  unsigned lead = 0xc0;
  unsigned width = 0;
  std::uint64_t number = 0;

  static constexpr Head natural(std::uint64_t value) {
    if (value < 0x80) return {static_cast<unsigned>(value)};
    return value >> 32U == 0 ? sized(0xcc, value) : Head{0xcf, 8, value};
  }

  static constexpr Head text(std::size_t size) {
    return size < 32 ? Head{0xa0U | static_cast<unsigned>(size)} : sized(0xd9, size);
  }
  static constexpr Head binary(std::size_t size) { return sized(0xc4, size); }
  static constexpr Head array(std::size_t count) { return container(0x90, 0xdc, count); }
  static constexpr Head map(std::size_t count) { return container(0x80, 0xde, count); }

  [[nodiscard]] constexpr std::size_t size() const { return 1 + width; }

  /// Returns the end of what it wrote.
  char* put(char* at) const {
    *at++ = static_cast<char>(lead);
    for (unsigned left = width; left > 0; --left) *at++ = static_cast<char>(number >> (8 * (left - 1)));
    return at;
  }

 private:
  /// In a family of three formats, whose numbers have 1, 2 and 4 bytes.
  static constexpr Head sized(unsigned first, std::uint64_t number) {
    if (number <= 0xff) return {first, 1, number};
    return number <= 0xffff ? Head{first + 1, 2, number} : Head{first + 2, 4, number};
  }

  static constexpr Head container(unsigned small, unsigned first, std::size_t count) {
    if (count < 16) return {small | static_cast<unsigned>(count)};
    return count <= 0xffff ? Head{first, 2, count} : Head{first + 1, 4, count};
  }
};

/// Appends msgpack values to a Buffer. The commonest are written here, in one step each: msgpack-c's packer goes
/// back to the buffer for every piece, which took a tenth of the time of a send.
class Writer {
 public:
  explicit Writer(Buffer& out) : out_(out) {}

  void nil() { put(Head()); }
  void boolean(bool value) { put(Head{value ? 0xc3U : 0xc2U}); }
  void natural(std::uint64_t value) { put(Head::natural(value)); }
  void integer(std::int64_t value) {
    value >= 0 ? natural(static_cast<std::uint64_t>(value)) : void(packer().pack_int64(value));
  }
  void array(std::size_t count) { put(Head::array(count)); }
  [[gnu::always_inline]] void map(std::size_t count) { put(Head::map(count)); }
  [[gnu::always_inline]] void key(std::string_view name) { put(Head::text(name.size()), name); }  ///< For a constant.
  void text(std::string_view value) { put(Head::text(value.size()), value); }
  void binary(std::string_view value) { put(Head::binary(value.size()), value); }

  /// Not left to msgpack-c, some versions of which write 2.0 as an integer and lose the sign of -0.0.
  void real(double value) { reals(std::span<const double>(&value, 1)); }
  void real32(float value) { reals(std::span<const float>(&value, 1)); }

  template <class Real>
  void reals(std::span<const Real> values) {
    char* at = out_.extend(values.size() * (1 + sizeof(Real)));
    for (const Real value : values) {
      if constexpr (sizeof(Real) == 4) {
        at = place('\xca', htobe32(std::bit_cast<std::uint32_t>(value)), at);
      } else {
        at = place('\xcb', htobe64(std::bit_cast<std::uint64_t>(value)), at);
      }
    }
  }

  void timestamp(std::int64_t seconds, std::uint32_t nanoseconds) {
    const auto bits = static_cast<std::uint64_t>(seconds);
    put(Head{0xc7, 1, 12}, Head{0xff, 4, nanoseconds}, Head{static_cast<unsigned>(bits >> 56U), 7, bits});
  }

  /// Returns where its bytes are to go.
  char* binary_to_fill(std::size_t size) {
    put(Head::binary(size));
    return out_.extend(size);
  }

  void extension(std::uint8_t type, std::uint8_t value) { put(Head{0xd4, 2, (unsigned{type} << 8U) | value}); }

  /// Heads, and bytes as they are.
  template <class... Pieces>
  [[gnu::always_inline]] void put(Pieces... pieces) {
    char* at = out_.extend((pieces.size() + ...));
    ((at = place(pieces, at)), ...);
  }

  msgpack::packer<Buffer> packer() { return {out_}; }

 private:
  static char* place(Head head, char* at) { return head.put(at); }

  template <class Bits>
  static char* place(char lead, Bits bits, char* at) {
    *at = lead;
    std::memcpy(at + 1, &bits, sizeof bits);
    return at + 1 + sizeof bits;
  }

  static char* place(std::string_view bytes, char* at) {
    if (!bytes.empty()) std::memcpy(at, bytes.data(), bytes.size());
    return at + bytes.size();
  }

  Buffer& out_;
};

}  // namespace askbus::detail
