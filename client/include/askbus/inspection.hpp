// A look inside an env, which `askbus ls` and `askbus top` show. It holds names and counts, and never a body.
#pragma once

#include <askbus/fields.hpp>
#include <askbus/histogram.hpp>
#include <askbus/link_stats.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace askbus {

/// An env's counters.
struct Stats {
  // Since its start. The first three count the endpoints under /user.
  std::uint64_t handled = 0;       ///< Messages given to a handler.
  std::uint64_t failures = 0;      ///< Exceptions that went to supervision, and Responders dropped unanswered.
  std::uint64_t refusals = 0;      ///< Errors that a handler gave on purpose, or passed on from an ask of its own.
  std::uint64_t failed_asks = 0;   ///< Of this env's own, for any cause.
  std::uint64_t dead_letters = 0;  ///< Messages that came to nothing.
  std::uint64_t late_replies = 0;  ///< Replies that came after their ask had ended, and were dropped.

  // Now.
  std::uint64_t pending_asks = 0;
  std::uint64_t sessions = 0;  ///< With other envs.

  LinkStats links;

  ASKBUS_FIELDS(handled, failures, refusals, failed_asks, dead_letters, late_replies, pending_asks, sessions, links);
};

/// The way that a session's messages take.
enum class SessionRoute : std::uint8_t {
  none,  ///< It is looking for one.
  broker,
  direct,
  shared_memory,
};

/// "none", "broker", "direct" or "shared memory".
constexpr std::string_view to_string(SessionRoute route) {
  switch (route) {
    case SessionRoute::broker: return "broker";
    case SessionRoute::direct: return "direct";
    case SessionRoute::shared_memory: return "shared memory";
    default: return "none";
  }
}

/// An open session with another env.
struct SessionInfo {
  std::string env;
  std::uint64_t incarnation = 0;
  SessionRoute route = SessionRoute::none;
  ASKBUS_FIELDS(env, incarnation, route);
};

/// The handler that took longest in the last minute, not counting its waits for asks.
struct SlowestCall {
  std::chrono::nanoseconds time{};
  std::string path;
  std::chrono::milliseconds age{};
  ASKBUS_FIELDS(time, path, age);
};

struct Inspection {
  /// A type in an endpoint's `Handles`.
  struct Handled {
    struct Field {
      std::string name;
      std::string shape;  ///< On the wire: "string", "integer", "array", ... with a `?` if it may be nil.
      ASKBUS_FIELDS(name, shape);
    };

    std::string type;  ///< `*` for RawMessage.
    std::vector<Field> fields;
    bool sent = false;
    std::optional<std::string> reply;  ///< Its shape, if the type can be asked.
    bool local = false;                ///< It cannot come from another env.
    ASKBUS_FIELDS(type, fields, sent, reply, local);
  };

  /// Something that an endpoint has begun and not finished.
  struct Work {
    std::string what;  ///< A message's type, or words such as "a callback".
    std::chrono::milliseconds age{};
    std::string awaits;  ///< Empty if it is running, or is blocked outside askbus.
    ASKBUS_FIELDS(what, age, awaits);
  };

  struct Endpoint {
    std::string path;
    std::uint64_t uid = 0;
    std::uint64_t queued = 0;
    std::uint64_t unanswered = 0;  ///< Messages that a coroutine or a Responder still has.
    std::uint64_t handled = 0;
    std::uint64_t failures = 0;
    std::uint64_t refusals = 0;

    /// What is running, its oldest suspended coroutine, and its wait for a full target: those that it has.
    std::vector<Work> work;

    std::size_t interface = 0;  ///< Its place in `interfaces`.
    std::optional<std::string> endpoint_class;
    ASKBUS_FIELDS(path, uid, queued, unanswered, handled, failures, refusals, work, interface, endpoint_class);
  };

  /// Those with one target, type and reason.
  struct DeadLetters {
    std::string target;
    std::string type;
    std::string reason;
    std::uint64_t count = 0;
    std::chrono::milliseconds age{};  ///< Of the last.
    ASKBUS_FIELDS(target, type, reason, count, age);
  };

  /// A service whose entities, or whose singleton, it hosts.
  struct Entities {
    std::string service;
    bool singleton = false;
    std::uint64_t shard_count = 0;
    std::vector<std::uint32_t> shards;  ///< Those that it serves.
    std::uint64_t active = 0;           ///< The entities in its memory.
    std::string trouble;                ///< With its store.
    ASKBUS_FIELDS(service, singleton, shard_count, shards, active, trouble);
  };

  /// Since the env's start. Above about a thousand messages a second the counts are estimates.
  struct Latency {
    std::string endpoint_class;  ///< Empty for the application's own threads.
    std::string type;            ///< `*` for RawMessage. Slow jobs are `(timer)` and `(callback)`.
    Histogram inbox;
    Histogram handler;  ///< Until it has returned, or its coroutine or Responder has answered.
    Histogram wait;     ///< Of the asks of this type that the class has made.
    std::optional<SlowestCall> slowest;
    ASKBUS_FIELDS(endpoint_class, type, inbox, handler, wait, slowest);
  };

  /// What it has posted to an env, through a service, or to a topic, since it began to.
  struct Flow {
    std::string env;  ///< Of a service: that of a member. The service's failures have a Flow with none.
    std::string service;
    std::string topic;
    std::uint64_t messages = 0;
    std::uint64_t failures = 0;
    ASKBUS_FIELDS(env, service, topic, messages, failures);
  };

  std::string env;
  std::uint64_t incarnation = 0;
  std::chrono::microseconds uptime{};
  Stats stats;
  std::uint64_t endpoint_count = 0;
  std::uint64_t queued = 0;         ///< In all of them.
  std::vector<Endpoint> endpoints;  ///< Parents before their children.
  std::vector<std::vector<Handled>> interfaces;
  std::vector<DeadLetters> dead_letters;  ///< The latest 16 kinds, the newest first.

  /// By name, and up to the same limit as endpoints. An env from before shortcuts leaves it out.
  std::optional<std::vector<SessionInfo>> sessions;
  std::optional<std::vector<Entities>> entities;  ///< Likewise.
  std::optional<std::vector<Latency>> latencies;
  std::optional<std::vector<Flow>> flows;  ///< Up to `Inspect::most_flows`.
  ASKBUS_FIELDS(env, incarnation, uptime, stats, endpoint_count, queued, endpoints, interfaces, dead_letters, sessions,
                entities, latencies, flows);
};

/// Their `stats` and `latencies` as Prometheus text, each with the label `env`.
std::string to_prometheus(std::span<const Inspection> envs);

/// Every env answers this at `/system/inspect`, even when all its workers are blocked.
struct Inspect {
  static constexpr std::size_t largest_limit = 10'000;
  static constexpr std::size_t most_flows = 1000;

  /// Of more endpoints than this, it tells of those longest stuck, then of the busy, and then of those last active.
  std::size_t limit = 1000;
  std::optional<std::size_t> session_limit = {};  ///< By default the same.

  using Reply = Inspection;
  ASKBUS_MESSAGE("askbus.Inspect", limit, session_limit);
};

}  // namespace askbus
