#pragma once

#include "relaxed_atomic.hpp"
#include "wire/envelope.hpp"
#include "wire/frame.hpp"

namespace askbus::detail {

/// How much it matters that an envelope arrives, to an env that flushes or leaves.
enum class Importance : std::uint8_t {
  none,  ///< The end of the session says as much.
  ask,   ///< Only while it has not ended.
  mail,
};

/// How far some frames go, in the two sequences whose senders are told what has been accepted.
struct Watermarks {
  std::uint64_t numbered = 0;  ///< The greatest number that a Channel has given.
  std::uint64_t receipts = 0;  ///< How many sends with a receipt the outbox had taken by then.

  void raise(const Watermarks& other) {
    numbered = std::max(numbered, other.numbered);
    receipts = std::max(receipts, other.receipts);
  }
  bool operator==(const Watermarks&) const = default;
};

/// What a session has sent and its peer has not acknowledged. Only the Session changes it; any thread may read it.
struct InFlight {
  RelaxedAtomic<std::size_t> count;
  RelaxedAtomic<std::size_t> bytes;
};

/// Whether a Channel has sent it.
inline bool is_numbered(const wire::Envelope& envelope) {
  return envelope.kind == wire::Kind::send && envelope.id != 0 && envelope.route.target_uid == 0;
}

/// The envelopes of one frame.
struct Batch {
  wire::Buffer bytes;
  std::size_t count = 0;
  Importance importance = Importance::none;
  Watermarks watermarks = {};

  [[nodiscard]] std::size_t size() const { return bytes.size(); }

  /// If it throws, nothing has changed.
  void add(const wire::Envelope& envelope, Importance its_importance = Importance::mail) {
    const std::size_t before = bytes.size();
    try {
      wire::write_envelope(bytes, envelope);
    } catch (...) {
      bytes.truncate(before);
      throw;
    }
    ++count;
    importance = std::max(importance, its_importance);
    if (is_numbered(envelope)) watermarks.numbered = envelope.id;
  }
};

}  // namespace askbus::detail
