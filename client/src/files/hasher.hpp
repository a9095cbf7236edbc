#pragma once

#include <askbus/error.hpp>

#include <sodium.h>

#include <span>
#include <vector>

namespace askbus::files {

using Bytes = std::vector<std::uint8_t>;

/// BLAKE2b-256, as `b2sum -l 256` gives it.
class Hasher {
 public:
  Hasher() {
    // It picks the fastest code for this processor.
    if (sodium_init() < 0) throw Error(ErrorCode::handler_failed, "libsodium could not start");
    crypto_generichash_init(&state_, nullptr, 0, crypto_generichash_BYTES);
  }

  void add(std::span<const std::uint8_t> bytes) { crypto_generichash_update(&state_, bytes.data(), bytes.size()); }

  Bytes finish() {
    Bytes hash(crypto_generichash_BYTES);
    crypto_generichash_final(&state_, hash.data(), hash.size());
    return hash;
  }

 private:
  crypto_generichash_state state_{};
};

}  // namespace askbus::files
