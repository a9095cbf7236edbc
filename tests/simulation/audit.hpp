#pragma once

#include <askbus/events.hpp>
#include <askbus/options.hpp>
#include <askbus/result.hpp>

#include <deque>
#include <set>

#include "world.hpp"

namespace askbus::simulation {

enum class Promise : std::uint8_t {
  one_outcome,
  once_and_in_order,
  no_silent_loss,
  backpressure,
  liveness,

  publications_once,
  arrives_or_missed,
  exact_counts,
  nothing_missed,
  holds_nobody_up,

  one_owner,
  one_list,
  service_loses_nothing,
  failures_draw_nothing,
  whole_streams,
  streams_last,
  streams_end,
};

struct Violation {
  Promise promise;
  std::string text;
};

enum class Weather : std::uint8_t {
  calm,
  bounded,      ///< Faults keep to what "once and in order" covers, so nothing may be given up.
  cut_off,      ///< Sessions may end, but nobody is away for peer_timeout, so no publication may be missed.
  one_bad_env,  ///< One env freezes or crashes, and nothing else happens.
  wild,         ///< Sessions may end, and envs too.
};

// The endpoints of each env.
inline constexpr std::string_view quick = "quick";
inline constexpr std::string_view slow = "slow";      ///< Takes its time, and in some runs stalls.
inline constexpr std::string_view fickle = "fickle";  ///< Is stopped with mail queued, and set up again.

/// How a sender names its target.
enum class Form : std::uint8_t { by_name, by_address, by_ref };

/// All that goes from one sender to one path of one env.
struct Stream {
  std::uint64_t env = 0;  ///< The sender's incarnation.
  std::string sender;     ///< Empty for a thread outside the pool.
  std::string to;
  std::string endpoint;

  auto operator<=>(const Stream&) const = default;
};

/// A message, and what has become of it.
struct Letter {
  Stream stream;
  Form form = Form::by_name;
  std::uint64_t addressee = 0;  ///< The only endpoint that may run it, or 0 for any at the path.
  std::size_t size = 0;
  unsigned hops = 0;  ///< How many times it is to be passed on.
  bool asked = false;
  bool impatient = false;  ///< Its sender may cancel it or let it time out.

  bool sheltered = false;      ///< Sessions were safe when it was posted.
  bool first_contact = false;  ///< Nothing had yet got through from that env by that form of address.
  unsigned runs = 0;
  unsigned endings = 0;
  bool returned = false;  ///< A dead letter at its sender's env.
  bool buried = false;    ///< A dead letter at its receiver's.
  bool said_not_run = false;
  bool outstanding = true;
};

/// Follows every message, and keeps the first broken promise. A message's number is its type name.
class Audit {
 public:
  explicit Audit(World& world) : world_(world) {}

  void set_weather(Weather weather) { weather_ = weather; }
  [[nodiscard]] Weather weather() const { return weather_; }
  [[nodiscard]] bool keeps_sessions() const { return weather_ <= Weather::bounded; }
  [[nodiscard]] bool keeps_envs() const { return weather_ <= Weather::cut_off; }

  /// A broker has ended in a storm so long that not every env need be back in time for its successor.
  void note_late_restart() { keeps_brokers_ = false; }
  [[nodiscard]] bool keeps_brokers() const { return keeps_brokers_; }

  void note_broker_end() { last_broker_end_ = world_.now(); }
  [[nodiscard]] TimePoint last_broker_end() const { return last_broker_end_; }

  /// One of several may have been out of an env's reach while it subscribed.
  void note_lost_broker() { has_lost_a_broker_ = true; }
  [[nodiscard]] bool has_lost_a_broker() const { return has_lost_a_broker_; }

  /// Only in the weather with one bad env is any other sure to be healthy.
  void set_bad_env(std::string name) { bad_env_ = std::move(name); }
  [[nodiscard]] bool is_the_bad_env(const EnvId& env) const { return env.name == bad_env_; }
  [[nodiscard]] bool is_healthy(const EnvId& env) const {
    return weather_ == Weather::one_bad_env && !is_the_bad_env(env);
  }

  /// Fails if `what`, of a healthy env, has waited much longer than stall_timeout.
  void check_wait(TimePoint since, const auto&... what) {
    if (world_.now() - since > EnvOptions().stall_timeout + 300ms)
      fail(Promise::holds_nobody_up, what..., " has been held up");
  }

  void expect_shutdown(const std::string& env) { leaving_.insert(env); }

  /// Returns its type name.
  std::string posted(Letter letter);

  const Letter& ran(std::string_view type, std::uint64_t endpoint);
  void ended(std::string_view type, const Result<RawMessage>& result);
  void dead_letter(const EnvId& env, const DeadLetter& dead);
  void session_changed(const EnvId& env, const EnvId& peer, bool open);
  void watches(const EnvId& env, std::uint64_t endpoint) { watches_.emplace(env.incarnation, endpoint); }
  void terminated(const EnvId& env, std::uint64_t endpoint, const Terminated& news);

  void stopped(std::uint64_t endpoint) { stopped_.insert(endpoint); }
  void gone(std::uint64_t env) { gone_.insert(env); }
  [[nodiscard]] bool is_gone(const EnvId& env) const { return gone_.contains(env.incarnation); }

  /// A broker has confirmed the env's lists up to that time.
  void synced(std::uint64_t env, TimePoint time) { synced_[env] = time; }
  [[nodiscard]] TimePoint last_synced(const EnvId& env) const {
    return synced_.contains(env.incarnation) ? synced_.at(env.incarnation) : TimePoint();
  }

  /// The first message or watch that still lacks its outcome, leaving out messages to `except`.
  [[nodiscard]] std::optional<std::string> unsettled(std::string_view except = {}) const;

  /// What can be judged only when all is quiet.
  void check_books();

  void fail(Promise promise, const auto&... text) {
    world_.trace("VIOLATION: ", text...);
    if (!violation_) violation_ = {promise, concat(World::stamp(world_.now()), " s: ", text...)};
  }

  [[nodiscard]] const std::optional<Violation>& violation() const { return violation_; }
  [[nodiscard]] const std::deque<Letter>& letters() const { return letters_; }

 private:
  /// The latest message that an endpoint has run from one stream.
  struct Latest {
    std::array<std::size_t, 3> by_form = {};
    std::size_t sheltered = 0;
  };

  static std::size_t number_of(std::string_view type);
  Letter& find(std::string_view type) { return letters_.at(number_of(type) - 1); }
  void settle(Letter& letter);
  void gave_up(std::string_view type, ErrorCode code, bool may_have_run, std::string_view why);

  World& world_;
  Weather weather_ = Weather::calm;
  bool keeps_brokers_ = true;
  bool has_lost_a_broker_ = false;
  TimePoint last_broker_end_;
  std::string bad_env_;
  std::map<std::uint64_t, TimePoint> synced_;
  std::deque<Letter> letters_;
  std::map<std::pair<Stream, std::uint64_t>, Latest> latest_;
  std::map<Stream, std::size_t> backlog_;  // Bytes with no outcome yet.
  std::set<std::tuple<std::uint64_t, std::string, Form>> contacts_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> sessions_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> watches_;
  std::set<std::uint64_t> stopped_;
  std::set<std::string> leaving_;
  std::set<std::uint64_t> gone_;
  std::optional<Violation> violation_;
};

}  // namespace askbus::simulation
