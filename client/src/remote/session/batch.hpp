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

/// The greatest ids among the sends that have one.
struct HighestIds {
  std::uint64_t numbered = 0;  ///< Of those that a Channel has sent.
  std::uint64_t kept = 0;      ///< Of those with a receipt, whose sender keeps a copy.

  void raise(const HighestIds& other) {
    numbered = std::max(numbered, other.numbered);
    kept = std::max(kept, other.kept);
  }
  bool operator==(const HighestIds&) const = default;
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
  HighestIds highest_ids = {};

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
    if (envelope.id != 0 && envelope.kind == wire::Kind::send)
      (envelope.route.target_uid == 0 ? highest_ids.numbered : highest_ids.kept) = envelope.id;
  }
};

}  // namespace askbus::detail
