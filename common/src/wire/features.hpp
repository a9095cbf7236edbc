#pragma once

#include <cstdint>

namespace askbus::wire {

/// What one side can do beyond the minimal client. It names their sum in a hello, a welcome, a join or a session
/// header, and the other side uses only those that both have.
enum Feature : std::uint16_t {
  syncs = 1,                  ///< Of a broker: it answers a Sync, and passes on a Gap.
  numbered_publications = 2,  ///< In a join: the env discards a publication whose number it has seen.
  numbered_pings = 4,         ///< Of a link: a pong has its ping's number, so the link can have a window.
  vouching = 8,               ///< A live link stands in for the heartbeats of the sessions that use it.
  pieces = 16,                ///< Of a session: the env joins pieces, and takes `urge` on any frame.
  shortcuts = 32,             ///< Of a broker: it answers a Grant. Of a session: the env answers an Invitation.
  streams = 64,               ///< Of a session: the env takes messages that hold streams.
  drops_oldest = 128,         ///< In a join: its subscribers would rather miss publications than slow a publisher.
  copies = 256,               ///< Of a broker: it takes Copy frames.
};

inline constexpr std::uint64_t broker_features = syncs | numbered_pings | vouching | copies;
inline constexpr std::uint64_t env_features = numbered_pings | vouching | pieces;

constexpr std::uint64_t shortcuts_if(bool allowed) { return allowed ? std::uint64_t{shortcuts} : 0; }

constexpr bool has(std::uint64_t features, Feature feature) { return (features & feature) != 0; }

}  // namespace askbus::wire
