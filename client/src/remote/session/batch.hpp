#pragma once

#include <askbus/detail/block_pool.hpp>

#include <vector>

#include "relaxed_atomic.hpp"
#include "wire/frame.hpp"
#include "wire/shared_span.hpp"
#include "wire/streams.hpp"

namespace askbus::detail {

/// How much it matters that an envelope arrives, to an env that flushes or leaves.
enum class Importance : std::uint8_t {
  none,  ///< The end of the session says as much.
  ask,   ///< Only while it has not ended.
  mail,
};

/// What the senders of some envelopes are told once those have been accepted.
struct Receipts {
  std::uint64_t numbered = 0;      ///< The greatest number that a Channel has given.
  std::vector<std::uint64_t> ids;  ///< Of the sends that have a receipt.

  void add(const Receipts& other) {
    numbered = std::max(numbered, other.numbered);
    ids.insert(ids.end(), other.ids.begin(), other.ids.end());
  }
};

/// What has left an outbox and is not yet acknowledged. Only the poll loop changes it; any thread may read it.
struct InFlight {
  RelaxedAtomic<std::size_t> count;
  RelaxedAtomic<std::size_t> bytes;
};

/// Whether a Channel has sent it.
inline bool is_numbered(const wire::Envelope& envelope) {
  return envelope.kind == wire::Kind::send && envelope.id != 0 && envelope.route.target_uid == 0;
}

inline bool has_receipt(const wire::Envelope& envelope) {
  return envelope.kind == wire::Kind::send && envelope.id != 0 && envelope.route.target_uid != 0;
}

inline bool is_answer(const wire::Envelope& envelope) {
  return envelope.kind == wire::Kind::reply || envelope.kind == wire::Kind::error;
}

/// Whether it has no route, so that Envelope::flow says where it belongs.
inline bool names_its_flow(const wire::Envelope& envelope) {
  return is_answer(envelope) || wire::is_from_writer(envelope.kind);
}

/// The envelopes of one frame.
struct Batch {
  /// The answers and items from that envelope on have this flow. Before the first mark it is 0.
  struct Mark {
    std::size_t envelope;
    std::uint64_t flow;
  };

  wire::Buffer bytes;
  std::size_t count = 0;
  Importance importance = Importance::none;
  Receipts receipts = {};
  std::vector<Mark, PoolAllocator<Mark>> marks = {};
  std::shared_ptr<const Batch> whole = {};  ///< If this is its last piece.
  wire::SharedSpan shared = {};             ///< Comes after `bytes`. It holds only what a Channel has numbered.

  [[nodiscard]] std::size_t size() const { return bytes.size() + shared.size(); }

  /// Of a frame of the outbox, which never has both parts.
  [[nodiscard]] std::string_view view() const { return shared.empty() ? bytes.view() : shared.bytes; }

  /// Adds the current envelope of `from` without copying it. Returns false if it does not follow what is shared here.
  bool share(const Batch& from, const wire::EnvelopeReader& reader) {
    if (shared.empty()) {
      const std::string_view encoded = reader.current();
      shared = {from.shared.block, reader->same_route ? wire::restate_route(bytes, reader->route, encoded) : encoded};
    } else if (!shared.extend(from.shared.block, reader.current())) {
      return false;
    }
    ++count;
    importance = std::max(importance, from.importance);
    receipts.numbered = reader->id;
    return true;
  }

  /// If it throws, no envelope has been added.
  void add(const wire::Envelope& envelope, Importance its_importance = Importance::mail) {
    const std::size_t before = bytes.size();
    try {
      if (names_its_flow(envelope) && envelope.flow != (marks.empty() ? 0 : marks.back().flow))
        marks.push_back({count, envelope.flow});
      wire::write_envelope(bytes, envelope);
      if (has_receipt(envelope)) receipts.ids.push_back(envelope.id);
    } catch (...) {
      bytes.truncate(before);
      throw;
    }
    ++count;
    importance = std::max(importance, its_importance);
    if (is_numbered(envelope)) receipts.numbered = envelope.id;
  }
};

}  // namespace askbus::detail
