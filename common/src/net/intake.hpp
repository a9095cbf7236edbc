#pragma once

#include <askbus/limits.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

namespace askbus::net {

/// Works out what libzmq holds of one connection's bytes: those that it has read, less those that it has delivered.
class Intake {
 public:
  /// The kernel's count of the bytes that have arrived. Returns how many are new.
  std::uint64_t note_received(std::uint64_t received) {
    accounted_ = std::min(accounted_, received);  // An earlier connection with its descriptor may have left frames.
    if (delivered_ > 0) handshake_ = std::min(handshake_.value_or(received), beyond(received, delivered_));
    const std::uint64_t fresh = beyond(received, received_);
    received_ += fresh;
    return fresh;
  }

  /// `bytes` is the size of a part on the wire.
  void note_delivered(std::uint64_t bytes, bool ends_message) {
    delivered_ += bytes;
    accounted_ += bytes;
    // Commands such as ZMTP's PING are never delivered, so the sum falls behind. But this ended after the last drain.
    if (ends_message) accounted_ = std::max(accounted_, read_);
  }

  /// libzmq had read this many bytes, and the socket has been drained since.
  void note_drained(std::uint64_t read) {
    read_ = read;
    if (handshake_ && !std::exchange(has_drained_, true)) handshake_ = std::min(*handshake_, beyond(read, delivered_));
  }

  [[nodiscard]] bool has_delivered() const { return delivered_ > 0; }

  /// Whether so little is open that the socket need not be drained to know more.
  [[nodiscard]] bool is_accounted_for() const { return received_ <= accounted_ + allowance; }

  [[nodiscard]] std::uint64_t unfinished() const { return beyond(read_, accounted_ + allowance); }

  /// libzmq keeps whatever a peer said of itself there. It is known once the first frames have been read.
  [[nodiscard]] std::uint64_t handshake() const { return has_drained_ ? beyond(*handshake_, allowance) : 0; }

  [[nodiscard]] std::uint64_t held() const { return std::max(unfinished(), handshake()); }

 private:
  static constexpr std::uint64_t allowance = kib;  // More than an honest handshake.

  static std::uint64_t beyond(std::uint64_t bytes, std::uint64_t mark) { return bytes - std::min(bytes, mark); }

  std::uint64_t received_ = 0;
  std::uint64_t read_ = 0;
  std::uint64_t delivered_ = 0;
  std::uint64_t accounted_ = 0;             // The unfinished message, if any, begins no earlier.
  std::optional<std::uint64_t> handshake_;  // At most.
  bool has_drained_ = false;                // Since the first delivery.
};

}  // namespace askbus::net
