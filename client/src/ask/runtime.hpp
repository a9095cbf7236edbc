#pragma once

#include <askbus/inspection.hpp>
#include <askbus/options.hpp>

#include "ask/dead_letters.hpp"
#include "ask/env_counters.hpp"
#include "ask/latency/latencies.hpp"
#include "exec/env_log.hpp"
#include "exec/fork_detector.hpp"

namespace askbus::detail {

class RefProvider;

using Interceptors = std::vector<std::shared_ptr<Interceptor>>;

/// What all of an env's parts share. Refs and futures keep it, so that they fail cleanly once the RpcEnv is gone.
/// Any thread may call it, after the RpcEnv's constructor has used the setters.
class Runtime : public std::enable_shared_from_this<Runtime> {
 public:
  /// Gives the recipient for a ref. The codec needs it wherever a body is decoded.
  using Bind = std::function<std::shared_ptr<Recipient>(const EnvId& env, std::string path, std::uint64_t uid)>;

  /// An `incarnation` of 0 means a random one.
  Runtime(EnvOptions options, std::shared_ptr<Engine> engine, std::uint64_t incarnation);

  void set_advertised_address(std::string address) { id_.address = std::move(address); }
  void set_bind(Bind bind, std::weak_ptr<RefProvider> provider) {
    bind_ = std::move(bind);
    provider_ = std::move(provider);
  }

  /// Takes them out of the options. The caller keeps them for as long as the env lasts, since they may hold its refs.
  std::shared_ptr<const Interceptors> take_interceptors();

  [[nodiscard]] bool intercepts() const { return intercepts_; }

  /// Null if there are none.
  [[nodiscard]] std::shared_ptr<const Interceptors> interceptors() const {
    return intercepts_ ? interceptors_.lock() : nullptr;
  }

  /// Null once the env is gone.
  [[nodiscard]] std::shared_ptr<RefProvider> provider() const { return provider_.lock(); }

  [[nodiscard]] const EnvOptions& options() const { return options_; }
  [[nodiscard]] const EnvId& id() const { return id_; }
  [[nodiscard]] const Log& log() const { return log_; }
  void flush_log(std::function<void()> then) { sink_->flush(std::move(then)); }
  [[nodiscard]] Engine& engine() const { return *engine_; }
  [[nodiscard]] TimePoint now() const { return engine_->now(); }
  DeadLetters& dead_letters() { return dead_letters_; }
  EnvCounters& counters() { return counters_; }
  Latencies& latencies() { return latencies_; }
  [[nodiscard]] Stats stats() const;

  [[nodiscard]] std::shared_ptr<Recipient> bind(const EnvId& env, std::string path, std::uint64_t uid) const {
    return bind_(env, std::move(path), uid);
  }

  /// Whether the caller is on one of the threads that end() waits for, in a user's code.
  [[nodiscard]] bool is_own_thread() const;

  /// Whether this is a copy that fork() made, which has none of the env's threads, and whose locks may stay held.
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

  /// The last step of a shutdown: stops the engine, and lets go of the user's callbacks and log sink.
  void end();
  [[nodiscard]] bool ended() const { return ended_; }

 private:
  alignas(64) EnvOptions options_;  // Apart from the count of its owners, which each new endpoint changes.
  EnvId id_;
  std::shared_ptr<Engine> engine_;
  const std::shared_ptr<EnvLog> sink_;
  Log log_;
  Bind bind_;
  std::weak_ptr<RefProvider> provider_;
  std::weak_ptr<const Interceptors> interceptors_;
  bool intercepts_ = false;
  ForkDetector fork_detector_;
  std::atomic<bool> shutting_down_ = false;
  std::atomic<bool> given_up_ = false;
  std::atomic<bool> ended_ = false;

  alignas(64) DeadLetters dead_letters_{*engine_, log_};  // From here on, members are written often.
  EnvCounters counters_;
  Latencies latencies_;
};

}  // namespace askbus::detail
