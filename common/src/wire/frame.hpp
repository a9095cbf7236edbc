// What travels on a link. Each struct is the header of one kind of frame; docs/protocol.md is the reference.
#pragma once

#include <askbus/detail/buffer.hpp>
#include <askbus/error.hpp>
#include <askbus/limits.hpp>
#include <askbus/time.hpp>

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <variant>

#include "wire/features.hpp"
#include "wire/groups.hpp"
#include "wire/shortcuts.hpp"

namespace askbus::wire {

using detail::Buffer;

inline constexpr std::uint64_t protocol_version = 1;

/// A busy outbox fills frames to this size.
inline constexpr std::size_t full_frame = 64 * kib;

/// A sender stops when its window is unacknowledged. That is at most this much, except on a path that is long and fast.
inline constexpr std::size_t usual_window = mib;
inline constexpr std::size_t largest_window = 32 * mib;

/// How many messages a session may have begun to send in pieces, and not finished.
inline constexpr std::size_t max_unfinished = 64;

/// The largest frame that a side with this message limit reads.
constexpr std::size_t max_frame_size(std::size_t max_message_size) { return max_message_size + 3 * full_frame; }

enum class Role : std::uint8_t { env, broker, tap };

/// The first frame from the side that dialled.
struct Hello {
  std::uint64_t version = protocol_version;
  Role role = Role::env;
  std::string_view name;
  std::uint64_t incarnation = 0;
  std::uint64_t max_message_size = default_max_message_size;
  std::uint64_t timeout_ms = 0;  ///< After this much silence the link counts as closed.
  std::uint64_t features = 0;
  std::uint64_t heartbeat_ms = 0;
  std::uint64_t ticket = 0;  ///< Of the Invitation, if this link is a shortcut.

  auto fields() { return std::tie(version, role, name, incarnation, max_message_size, timeout_ms); }
  auto extras() { return std::array{&features, &heartbeat_ms, &ticket}; }
};

struct Welcome {
  std::uint64_t version = protocol_version;
  Role role = Role::broker;
  std::string_view name;  ///< The env's, or the broker's cluster.
  std::uint64_t incarnation = 0;
  std::uint64_t max_message_size = default_max_message_size;
  std::string_view principal = {};  ///< The name of the dialler's key, which its session frames must carry.
  std::uint64_t features = 0;

  auto fields() { return std::tie(version, role, name, incarnation, max_message_size, principal); }
  auto extras() { return std::array{&features}; }
};

/// The listener will not have this link.
struct Reject {
  std::string_view code;
  std::string_view text;
  auto fields() { return std::tie(code, text); }
};

struct Ping {
  std::uint64_t number = 0;  ///< If not 0: how many bytes have been sent on the link.
  static auto fields() { return std::tie(); }
  auto extras() { return std::array{&number}; }
};

struct Pong {
  std::uint64_t number = 0;  ///< The ping's.
  static auto fields() { return std::tie(); }
  auto extras() { return std::array{&number}; }
};

/// The sender is closing this link on purpose.
struct Bye {
  static auto fields() { return std::tie(); }
};

/// Asks a broker for a Presence.
struct Locate {
  std::string_view name;
  auto fields() { return std::tie(name); }
};

/// What a broker knows of an env name.
struct Presence {
  enum class Status : std::uint8_t {
    here,     ///< `incarnation` has the name.
    unknown,  ///< Nobody has it, but its owner may be on the way back.
    absent,   ///< Nobody has it.
    closed,   ///< The link of `incarnation` has just closed.
    denied,   ///< The asker may not open a session to it.
    cut_off,  ///< Neither may talk to the other, even in a session that is open.
    revoked,  ///< The right by which their session was opened has been taken away.
    silent,   ///< The link of `incarnation` has been silent for `silence_ms`, or may have lost frames.
  };
  std::string_view name;
  std::uint64_t incarnation = 0;
  Status status = Status::absent;
  std::uint64_t silence_ms = 0;

  auto fields() { return std::tie(name, incarnation, status); }
  auto extras() { return std::array{&silence_ms}; }
};

/// Part of a session between two envs. Envelopes follow it, unless it only acknowledges or signals.
struct SessionHeader {
  enum Flag : std::uint8_t {
    probe = 1,    ///< Answer at once, on this route.
    answer = 2,   ///< A probe came through on this route.
    gap = 4,      ///< What follows `ack` is missing: send it again.
    goodbye = 8,  ///< The sender is leaving, and accepts nothing past `ack`.
    reset = 16,   ///< The sender has no such session.
    urge = 32,    ///< Acknowledge at once.
    full = 64,    ///< With reset, in answer to an open: the sender has all the sessions that it may have.
    quiet = 128,  ///< A link vouches for the receiver, which need send no heartbeats.
  };
  std::string_view from;
  std::uint64_t from_incarnation = 0;
  std::string_view to;
  std::uint64_t to_incarnation = 0;
  std::string_view principal;  ///< The sender's authenticated name. A listener drops a frame that claims another.
  std::string_view address;    ///< The sender's advertised address.
  std::uint64_t max_message_size = default_max_message_size;
  std::uint64_t token = 0;
  std::uint64_t peer_token = 0;
  std::uint64_t flags = 0;
  std::uint64_t sequence = 0;  ///< This frame's number; without envelopes, the last number that was used.
  std::uint64_t ack = 0;
  std::uint64_t features = 0;
  std::uint64_t heartbeat_ms = 0;  ///< With a probe or an answer.
  std::uint64_t window = 0;        ///< With envelopes, if it is more than usual.

  [[nodiscard]] bool has(Flag flag) const { return (flags & flag) != 0; }
  auto fields() {
    return std::tie(from, from_incarnation, to, to_incarnation, principal, address, max_message_size, token, peer_token,
                    flags, sequence, ack);
  }
  auto extras() { return std::array{&features, &heartbeat_ms, &window}; }
};

/// For a tap. A whole session frame follows it, unless it only tells how far the count has come.
struct TapRecord {
  std::uint64_t number = 0;
  std::uint64_t time_us = 0;  ///< Since the Unix epoch.
  auto fields() { return std::tie(number, time_us); }
};

/// Stands for a session frame that ends in part of a block, which the broker keeps for the link. The start of that
/// frame follows it, and then whatever the broker lacks of the block, up to the end of that part. From a broker, it
/// says that the broker has not kept all that it was sent.
struct Copy {
  static constexpr std::size_t longest = 2 * full_frame;
  static constexpr std::size_t most_kept = 32 * mib;  ///< For one link.
  static constexpr std::size_t block_overhead = 256;  ///< What each counts for, besides its bytes.

  std::uint64_t oldest = 0;  ///< The blocks before this one are needed no more.
  std::uint64_t block = 0;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;  ///< With 0 there is no frame.
  std::uint64_t fresh = 0;   ///< How many bytes of the block it brings.

  auto fields() { return std::tie(oldest, block, offset, length, fresh); }
};

/// A kind from a later version, which readers ignore.
struct Unknown {
  static auto fields() { return std::tie(); }
};

/// The index of each alternative is its kind on the wire.
using Header = std::variant<Hello, Welcome, Reject, Ping, Pong, Bye, Locate, Presence, SessionHeader, TapRecord, Join,
                            Follow, Withdraw, Members, Heard, Settled, Sync, Gap, Grant, Copy, Unknown>;

/// A frame as read. It points into the bytes that it was read from.
struct Frame {
  Header header;
  std::string_view payload;

  template <class Kind>
  [[nodiscard]] const Kind* as() const {
    return std::get_if<Kind>(&header);
  }
};

/// Reads the header only. Throws bad_message.
Frame decode_frame(std::string_view bytes);

Buffer encode_frame(Header header, std::string_view payload = {}, std::string_view rest = {});

/// A count of milliseconds from a peer, as a Duration that cannot overflow.
constexpr Duration from_milliseconds(std::uint64_t count) {
  return saturate(std::chrono::duration<std::uint64_t, std::milli>(count));
}

constexpr std::uint64_t to_milliseconds(Duration duration) {
  const auto count = (std::max(duration, Duration(1)) - Duration(1)) / std::chrono::milliseconds(1);
  return static_cast<std::uint64_t>(count) + 1;
}

}  // namespace askbus::wire
