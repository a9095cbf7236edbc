#pragma once

#include "runtime/dead_letters.hpp"
#include "runtime/dispatcher.hpp"
#include "runtime/engine.hpp"
#include "runtime/fork_detector.hpp"
#include "runtime/network_events.hpp"
#include "runtime/tally.hpp"
#include "runtime/transport.hpp"
#include "text.hpp"

namespace askbus {
class RpcEnv;
}

namespace askbus::detail {

class Groups;

/// What an env's parts share. Refs and futures keep it, so that they fail cleanly once the RpcEnv is gone.
/// Any thread may call it, after the RpcEnv's constructor has used the setters.
class Runtime : public std::enable_shared_from_this<Runtime> {
 public:
  /// An `incarnation` of 0 means a random one.
  Runtime(RpcEnv& env, EnvOptions options, std::shared_ptr<Engine> engine, std::uint64_t incarnation);

  ~Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  void set_advertised_address(std::string address) { id_.address = std::move(address); }
  void set_link_stats(std::function<LinkStats()> read) { link_stats_ = std::move(read); }
  void set_transport(std::weak_ptr<Transport> transport) { transport_ = std::move(transport); }

  /// Valid only in an endpoint's turn, as the RpcEnv outlives its endpoints.
  [[nodiscard]] RpcEnv& env() const { return env_; }

  [[nodiscard]] const EnvOptions& options() const { return options_; }
  [[nodiscard]] const EnvId& id() const { return id_; }
  [[nodiscard]] const Log& log() const { return log_; }
  [[nodiscard]] Engine& engine() const { return *engine_; }
  [[nodiscard]] TimePoint now() const { return engine_->now(); }
  [[nodiscard]] std::shared_ptr<Transport> transport() const { return transport_.lock(); }
  /// The transport, if there are brokers to keep listings.
  [[nodiscard]] std::shared_ptr<Transport> directory() const {
    return options_.brokers.empty() ? nullptr : transport();
  }

  Groups& groups() { return *groups_; }
  Dispatcher& dispatcher() { return dispatcher_; }
  DeadLetters& dead_letters() { return dead_letters_; }
  NetworkEvents& network_events() { return network_events_; }

  /// The recipient for a ref that came in a body.
  std::shared_ptr<Recipient> bind(const EnvId& env, std::string path, std::uint64_t uid);

  /// The recipient for a URI in another env, or for a service.
  std::shared_ptr<Recipient> select_remote(const Uri& uri);
  [[nodiscard]] bool is_local(const Uri& uri) const;

  /// Whether this is a copy that fork() made, which has none of the env's threads, and whose locks may be held for
  /// ever.
  [[nodiscard]] bool is_inherited() const { return fork_detector_.has_forked(); }
  [[nodiscard]] Error inheritance_error() const;
  void refuse_if_inherited() const {
    if (is_inherited()) throw inheritance_error();
  }

  /// Returns whether this call was the first.
  bool begin_shutdown() { return !shutting_down_.exchange(true); }
  [[nodiscard]] bool shutting_down() const { return shutting_down_; }
  [[nodiscard]] Error shutdown_error() const;

  /// Late in a shutdown: fails all that still waits. Nothing may succeed after it.
  void give_up();
  [[nodiscard]] bool has_given_up() const { return given_up_; }

  /// The last step of a shutdown: stops the engine and lets go of the user's callbacks. What they refer to may go with
  /// the RpcEnv, so from now on the log is standard error.
  void end();
  [[nodiscard]] bool ended() const { return ended_; }

  Tally& tally() { return tally_; }
  [[nodiscard]] Stats stats() const;

  /// The callbacks of futures that are ready and wait for the pool.
  std::atomic<std::size_t>& waiting_callbacks() { return waiting_callbacks_; }

 private:
  [[nodiscard]] Error no_transport() const;
  void write_log(LogLevel level, std::string_view line);

  alignas(64) RpcEnv& env_;  // Apart from the count of its owners, which each new endpoint changes.
  EnvOptions options_;
  EnvId id_;
  std::recursive_mutex sink_mutex_;
  LogSink sink_;
  Log log_;
  std::shared_ptr<Engine> engine_;
  std::weak_ptr<Transport> transport_;
  std::function<LinkStats()> link_stats_ = [] { return LinkStats(); };
  std::unique_ptr<Groups> groups_;
  ForkDetector fork_detector_;
  std::atomic<bool> shutting_down_ = false;
  std::atomic<bool> given_up_ = false;
  std::atomic<bool> ended_ = false;
  alignas(64) Dispatcher dispatcher_;  // From here on, members are written often.
  DeadLetters dead_letters_{*this};
  NetworkEvents network_events_;
  Tally tally_;
  std::atomic<std::size_t> waiting_callbacks_ = 0;
};

}  // namespace askbus::detail
