// What the logic above the sockets knows of a connection.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "flow/link_queue.hpp"
#include "keys/rules.hpp"
#include "wire/frame.hpp"
#include "wire/shared_span.hpp"

namespace askbus {

/// Names a link within one process's listener and dialers. Never reused.
enum class LinkId : std::uint64_t {};

/// Hands out LinkIds, for one thread.
class LinkIds {
 public:
  LinkId next() { return LinkId{++last_}; }

 private:
  std::uint64_t last_ = 0;
};

/// The far end of a link, as its hello or welcome told it.
struct LinkInfo {
  wire::Role role = wire::Role::env;
  std::string name;
  std::uint64_t incarnation = 0;
  std::size_t max_message_size = default_max_message_size;

  Rights rights = {};            ///< Those of its key.
  std::string principal = {};    ///< That key's name when the link came up.
  std::string knows_us_as = {};  ///< On a link that was dialled: its name for this side's key.
  std::uint64_t features = 0;
  std::uint64_t ticket = 0;  ///< If the link is a shortcut.
  Duration round_trip = {};  ///< On a link that was dialled: that of its hello, or a shortcut's shortest of a few.

  Duration heartbeat = std::chrono::hours(1);  ///< On a link that came in: how often it pings, if it has said.

  Duration timeout = std::chrono::seconds(10);  ///< On a link that came in: how long it may be silent,
  TimePoint heard = {};                         ///< and when it last was not.

  template <class Greeting>
  static LinkInfo from(const Greeting& greeting, const Rights& rights = {}) {
    LinkInfo info{.role = greeting.role,
                  .name = std::string(greeting.name),
                  .incarnation = greeting.incarnation,
                  .max_message_size = std::min<std::size_t>(greeting.max_message_size, largest_max_message_size),
                  .rights = rights,
                  .principal = std::string(rights.name()),
                  .features = greeting.features};
    if constexpr (requires { greeting.heartbeat_ms; }) {
      info.ticket = greeting.ticket;
      if (greeting.heartbeat_ms != 0)
        info.heartbeat = std::min<Duration>(wire::from_milliseconds(greeting.heartbeat_ms), std::chrono::minutes(10));
      if (greeting.heartbeat_ms == 0)
        info.features &= ~std::uint64_t{wire::vouching};  // Nobody could say when it is late.
    }
    return info;
  }

  [[nodiscard]] bool has(wire::Feature feature) const { return wire::has(features, feature); }

  /// Whether this is the env that `header` claims to come from.
  [[nodiscard]] bool wrote(const wire::SessionHeader& header) const {
    return header.from == name && header.from_incarnation == incarnation;
  }
};

/// Carries the frames of one kind of link: sockets, or a simulation of them. None of these calls back at once.
class LinkDriver {
 public:
  virtual ~LinkDriver() = default;

  /// No event follows. It may be called while a frame of that link is being handled.
  virtual void hang_up(LinkId link) = 0;

  /// Never blocks. A frame that cannot go is dropped.
  virtual void send(LinkId link, const wire::Header& header, std::string_view payload) = 0;

  /// The same for a payload that ends in what other sessions send too.
  virtual void send_shared(LinkId link, const wire::Header& header, std::string_view own,
                           const wire::SharedSpan& shared) {
    send(link, header, own.empty() ? shared.bytes : wire::join(own, shared.bytes).view());
  }
};

/// The driver of links to addresses.
class DiallingDriver : public LinkDriver {
 public:
  /// Starts a link that redials until hang_up(). The far end must have this role.
  virtual LinkId dial(const std::string& address, wire::Role role) = 0;
};

/// What lets one env in on a shortcut, in place of a permit.
struct Ticket {
  std::uint64_t secret = 0;
  std::string env;
  std::uint64_t incarnation = 0;
  std::string key = {};  ///< That env's public key, if it has one.
};

enum class ShortcutKind : std::uint8_t { none, ring, direct };

/// How one of an env's links stands.
struct Link {
  LinkDriver* driver = nullptr;
  std::string address = {};  ///< Empty for one that came in.
  bool to_broker = false;
  bool up = false;
  ShortcutKind shortcut = ShortcutKind::none;
  LinkInfo far_end = {};
  std::optional<Error> failure = {};  ///< The latest, if it is down.
  TimePoint failed_at = {};
  TimePoint up_since = {};
  TimePoint wanted_until = {};  ///< After which one to an env is not dialled again.
};

/// What may be done with the links that came in through a listener.
class InboundLinks {
 public:
  virtual ~InboundLinks() = default;

  virtual void admit(LinkId link) = 0;

  /// Tells the far end why, and forgets the link. No event follows.
  virtual void reject(LinkId link, const Error& why) = 0;

  /// Never blocks. If the frame cannot go, the link is closed soon after.
  virtual void send(LinkId link, std::string_view frame) = 0;

  /// The same, behind the frames of `env` that wait for the link.
  virtual void send_behind(std::string_view /*env*/, LinkId link, std::string_view frame) { send(link, frame); }

  /// Whether so much waits for the link that whatever can be told later should be.
  [[nodiscard]] virtual bool congested(LinkId /*link*/) const { return false; }
};

}  // namespace askbus
