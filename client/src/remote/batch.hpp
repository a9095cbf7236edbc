#pragma once

#include "wire/envelope.hpp"
#include "wire/frame.hpp"

namespace askbus::remote {

/// How much it matters that an envelope arrives, to an env that flushes or leaves.
enum class Weight : std::uint8_t {
  none,  ///< The end of the session says as much.
  ask,   ///< Only while it has not ended.
  mail,
};

/// The greatest ids among the sends that have one.
struct Marks {
  std::uint64_t publication = 0;
  std::uint64_t kept = 0;  ///< Of those for a member of a service, whose caller keeps a copy.

  void raise(const Marks& other) {
    publication = std::max(publication, other.publication);
    kept = std::max(kept, other.kept);
  }
  bool operator==(const Marks&) const = default;
};

/// The envelopes of one frame.
struct Batch {
  wire::Buffer bytes;
  std::size_t count = 0;
  Weight weight = Weight::none;
  Marks marks = {};

  /// If it throws, nothing has changed.
  void add(const wire::Envelope& envelope, Weight its_weight = Weight::mail) {
    const std::size_t before = bytes.size();
    try {
      wire::write_envelope(bytes, envelope);
    } catch (...) {
      bytes.truncate(before);
      throw;
    }
    ++count;
    weight = std::max(weight, its_weight);
    if (envelope.id != 0 && envelope.kind == wire::Kind::send)
      (envelope.route.target_uid == 0 ? marks.publication : marks.kept) = envelope.id;
  }
};

}  // namespace askbus::remote
