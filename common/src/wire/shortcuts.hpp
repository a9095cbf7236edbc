// What envs and brokers say about shortcuts; docs/protocol.md is the reference.
#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>

namespace askbus::wire {

/// A broker refuses one env any more.
inline constexpr std::size_t most_shortcuts = 1024;

/// Whether an env may have a shortcut to a peer. The env says `wanted` and `closed`, and a broker the rest.
struct Grant {
  enum class Status : std::uint8_t {
    wanted,
    closed,   ///< It has none, and wants none.
    granted,  ///< Until further notice.
    refused,  ///< By a permit, or for a tap.
    absent,   ///< The peer is not on this broker, and not expected.
  };
  std::uint64_t id = 0;  ///< The env's number for this wish.
  std::string_view name;
  std::uint64_t incarnation = 0;
  std::string_view principal;  ///< The peer's, in their session.
  Status status = Status::closed;

  auto fields() { return std::tie(id, name, incarnation, principal, status); }
};

/// The body of an envelope by which two envs agree on a shortcut.
struct Invitation {
  enum class Step : std::uint8_t { offer, accept, dial_me, cancel };

  Step step = Step::cancel;
  std::uint64_t ticket = 0;  ///< The offer's secret, which the new link must show.
  std::uint64_t host = 0;    ///< The same for two envs that share a kernel and its loopback.
  std::uint64_t ring = 0;    ///< With accept: the number of a Unix socket that waits for a ring, or 0.
  std::string_view address;
  std::string_view key;  ///< The sender's public key, if it has one.

  auto fields() { return std::tie(step, ticket, host, ring, address, key); }
};

}  // namespace askbus::wire
