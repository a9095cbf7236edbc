// What the fault tests and fault-peer say to each other, and the settings that they share.
#pragma once

#include <askbus/askbus.hpp>

#include <map>

#include "support/full.hpp"

namespace askbus::test::faults {

using namespace std::chrono_literals;

/// For waits that must not run out.
inline constexpr Duration ample = 2min;

/// The full forms use the defaults. The short ones fill up and find a new route sooner, and never give up.
inline EnvOptions settings() {
  EnvOptions options;
  options.log = [](LogLevel /*level*/, std::string_view /*line*/) {};
  options.shortcuts = false;  // Or the faults of brokers and links would pass the traffic by.
  if (full()) return options;
  options.heartbeat = 100ms;
  options.reconnect_grace = options.peer_timeout = options.connect_timeout = ample;
  options.ask_timeout = options.send_timeout = options.shutdown_timeout = ample;
  options.inbox_limit.messages = 200;
  return options;
}

/// Each sender counts from 1, in a stream of its own.
struct Number {
  std::uint64_t stream = 0;
  std::uint64_t value = 0;
  std::string padding = std::string(short_or_full(1000, 64), '.');  // In the short forms a few fill a window.
  ASKBUS_MESSAGE("faults.Number", stream, value, padding);
};

/// Counts as a Number does, and is answered with its value.
struct AskedNumber {
  std::uint64_t stream = 0;
  std::uint64_t value = 0;
  using Reply = std::uint64_t;
  ASKBUS_MESSAGE("faults.AskedNumber", stream, value);
};

struct Tally {
  std::uint64_t received = 0;
  std::uint64_t skipped = 0;
  std::uint64_t repeated = 0;                     ///< Or late.
  std::map<std::uint64_t, std::uint64_t> latest;  ///< By stream.
  std::uint64_t sessions_ended = 0;               ///< Of the counter's env.
  ASKBUS_FIELDS(received, skipped, repeated, latest, sessions_ended);
};

/// Answered once so many streams have reached `value`.
struct Report {
  std::uint64_t streams = 0;
  std::uint64_t value = 0;
  using Reply = Tally;
  ASKBUS_MESSAGE("faults.Report", streams, value);
};

/// From now on, each Number takes `work` and is then passed on to `next`, if there is one.
struct Configure {
  Duration work = {};
  std::optional<RpcEndpointRef> next = {};
  using Reply = void;
  ASKBUS_MESSAGE("faults.Configure", work, next);
};

/// Has an endpoint send `bursts` of `size` Numbers. With `awaits`, the last of each burst is asked and awaited.
struct Flood {
  RpcEndpointRef target;
  std::uint64_t bursts = 0;
  std::uint64_t size = 0;
  bool awaits = false;
  ASKBUS_MESSAGE("faults.Flood", target, bursts, size, awaits);
};

struct NeverAnswered {
  using Reply = void;
  ASKBUS_MESSAGE("faults.NeverAnswered");
};

}  // namespace askbus::test::faults
