#pragma once

#include <askbus/keys.hpp>
#include <askbus/limits.hpp>
#include <askbus/logging.hpp>
#include <askbus/supervision.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace askbus {

/// So many messages or so many bytes, whichever comes first. For mail from the same env the bytes are an estimate.
struct QueueLimit {
  std::size_t messages;
  std::size_t bytes;
};

class Interceptor;

namespace detail {

/// Those in ASKBUS_BROKER, if any. Throws invalid_argument.
std::vector<std::string> brokers_from_environment();

}  // namespace detail

struct EnvOptions {
  /// The options that ASKBUS_BROKER, ASKBUS_KEY and ASKBUS_SERVER_KEY give the command line. Without the first, the
  /// broker is at its default address. Throws invalid_argument.
  static EnvOptions from_environment();

  /// Unique among the envs of a broker. An empty one is generated.
  std::string name = {};

  /// `host:port` for other envs to dial; port 0 picks a free one. Without it the env opens no port.
  std::string listen = {};

  /// `host:port` of each broker. The env connects to them all.
  std::vector<std::string> brokers = {};

  /// Workers in the pool. 0 means the cores that the affinity and the CPU quota allow, and at least 2.
  std::size_t threads = 0;

  /// `host:port` that refs to this env carry, if others cannot dial `listen`. Port 0 means the bound port.
  std::string advertise = {};

  /// With these, every link is encrypted and authenticated, and may go beyond loopback.
  Keys keys = {};

  /// Allows listening on and dialling addresses beyond loopback without keys, where traffic can be read and forged.
  bool insecure = false;

  /// The constructor returns without waiting for a broker.
  bool connect_in_background = false;

  Duration ask_timeout = std::chrono::seconds(30);

  /// How long the first contact with a broker or with another env is tried.
  Duration connect_timeout = std::chrono::seconds(15);

  /// How long a thread waits in send() or ask() for a full target that does not move.
  Duration send_timeout = std::chrono::seconds(30);

  Duration shutdown_timeout = std::chrono::seconds(10);

  /// How often each link is pinged. After two of silence, sessions look for another route.
  Duration heartbeat = std::chrono::seconds(1);

  /// How long a peer whose connection has closed may take to come back.
  Duration reconnect_grace = std::chrono::seconds(2);

  /// How long a peer may be silent.
  Duration peer_timeout = std::chrono::seconds(10);

  /// How long a subscriber that is full and does not move may hold up a topic. After that it misses publications.
  Duration stall_timeout = std::chrono::seconds(2);

  /// Of an encoded body, in either direction.
  std::size_t max_message_size = default_max_message_size;

  /// An inbox over this makes its senders wait. The bytes of messages whose handlers are suspended count.
  QueueLimit inbox_limit = {.messages = 10'000, .bytes = 16 * mib};

  /// Past this, an inbox or outbox refuses with `overloaded`. Unanswered asks count. Mail from the same env counts
  /// by number only.
  QueueLimit hard_limit = {.messages = 1'000'000, .bytes = 128 * mib};

  /// Of those that other envs open under one key, or without keys of all that they open.
  std::size_t max_sessions = 20'000;

  /// By default, warnings and errors go to standard error.
  LogSink log = {};

  /// While traffic is dense, a thread that has run out of work spins for up to 300 µs before it sleeps, and meanwhile
  /// libzmq's thread runs as SCHED_BATCH. False turns both off, as a small CPU quota does.
  bool spin = true;

  /// A session that is busy moves to shared memory if its peer is on this host, or else off its broker to a direct
  /// link, if either env listens. Both envs and the broker must allow it.
  bool shortcuts = true;

  /// False leaves only direct links as shortcuts.
  bool shared_memory = true;

  /// Further sessions stay where they are.
  std::size_t max_shortcuts = 64;

  /// They see the messages that this env's endpoints and threads post, and those that its endpoints get, in this order.
  std::vector<std::shared_ptr<Interceptor>> interceptors = {};

  /// Headers that what a handler posts takes from its message, beside `traceparent`, `tracestate` and `baggage`.
  std::vector<std::string> inherited_headers = {};
};

struct EndpointOptions {
  std::string name = {};

  /// What follows when a handler throws. Without it a top-level endpoint resumes, and a child is treated as its
  /// parent's supervise_children() says, or else restarts.
  std::optional<Supervision> supervision = {};

  /// It takes other mail while a coroutine handler is suspended. Handlers still run one at a time.
  bool reentrant = false;

  /// It runs on a thread of its own, so its handlers may block.
  bool own_thread = false;

  /// Other envs may stop it, with stop(), graceful_stop() or a PoisonPill.
  bool allow_remote_stop = false;
};

struct RetryOptions {
  /// With the first. They all share the ask's one deadline.
  unsigned attempts = 3;

  /// An attempt that takes longer is cancelled. It may have run.
  Duration attempt_timeout = forever;

  /// Running the handler twice does no harm, so an attempt that may have run is repeated too.
  bool idempotent = false;

  /// The first pause is from half of this to all of it. Each later one is twice as long, up to 32 times.
  Duration backoff = std::chrono::milliseconds(50);
};

struct JoinOptions {
  /// Makes it a member of a work pool, which has at most so many of the service's asks at once. 0 is no limit.
  std::size_t max_in_flight = 0;
};

struct PublishOptions {
  /// Later subscribers first get this, until its publisher retains another in that topic, or ends.
  bool retain = false;
};

/// What becomes of publications when their subscriber is full.
enum class Overflow : std::uint8_t {
  wait,         ///< Publishers wait, for as long as it moves.
  drop_oldest,  ///< It loses the oldest that it has not begun, and gets Missed in their place.
};

struct SubscribeOptions {
  Overflow overflow = Overflow::wait;
};

}  // namespace askbus
