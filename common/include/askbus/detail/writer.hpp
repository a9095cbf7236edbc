#pragma once

#include <askbus/detail/buffer.hpp>

#include <msgpack/pack.hpp>

#include <array>
#include <bit>
#include <cstdint>

namespace askbus::detail {

/// Appends msgpack values to a Buffer.
class Writer {
 public:
  explicit Writer(Buffer& out) : out_(out), packer_(out) {}

  void nil() { packer_.pack_nil(); }
  void boolean(bool value) { value ? packer_.pack_true() : packer_.pack_false(); }
  void natural(std::uint64_t value) { packer_.pack_uint64(value); }
  void integer(std::int64_t value) { packer_.pack_int64(value); }
  void array(std::size_t count) { packer_.pack_array(static_cast<std::uint32_t>(count)); }
  void map(std::size_t count) { packer_.pack_map(static_cast<std::uint32_t>(count)); }

  void text(std::string_view value) {
    packer_.pack_str(static_cast<std::uint32_t>(value.size()));
    out_.write(value);
  }

  void binary(std::string_view value) {
    packer_.pack_bin(static_cast<std::uint32_t>(value.size()));
    out_.write(value);
  }

  /// Not left to msgpack-c, some versions of which write 2.0 as an integer and lose the sign of -0.0.
  void real(double value) {
    out_.write("\xcb");
    big_endian(std::bit_cast<std::uint64_t>(value), 8);
  }

  void timestamp(std::int64_t seconds, std::uint32_t nanoseconds) {
    packer_.pack_ext(12, -1);
    big_endian(nanoseconds, 4);
    big_endian(static_cast<std::uint64_t>(seconds), 8);
  }

  msgpack::packer<Buffer>& packer() { return packer_; }

 private:
  void big_endian(std::uint64_t value, std::size_t width) {
    std::array<char, 8> bytes{};
    for (std::size_t i = 0; i < width; ++i) bytes[i] = static_cast<char>(value >> (8 * (width - 1 - i)));
    out_.write(bytes.data(), width);
  }

  Buffer& out_;
  msgpack::packer<Buffer> packer_;
};

}  // namespace askbus::detail
