// The flow control of streams; docs/protocol.md is the reference.
#pragma once

#include <askbus/limits.hpp>

#include "wire/envelope.hpp"

namespace askbus::wire {

/// The credit with which a reply's streams start. Those of a send or an ask start with none.
inline constexpr std::uint64_t first_credit = 4 * kib;

/// That one env may have open towards another.
inline constexpr std::size_t most_streams = 100'000;

/// The type of an `end` whose body is a failure.
inline constexpr std::string_view failed_end = "error";

/// A place in a stream: the sum of the costs of the items before it.
struct StreamOffset {
  std::uint64_t bytes = 0;

  auto fields() { return std::tie(bytes); }
};

/// How much credit an item takes.
inline std::size_t cost_of(const Envelope& item) { return item.body.size() + item.type.size() + 16; }

/// Whether a stream's writer sends it.
inline bool is_from_writer(Kind kind) { return kind >= Kind::item && kind <= Kind::end; }

}  // namespace askbus::wire
