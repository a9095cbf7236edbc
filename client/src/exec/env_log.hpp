#pragma once

#include <atomic>
#include <mutex>

#include "exec/executor.hpp"
#include "exec/this_thread.hpp"
#include "text.hpp"

namespace askbus::detail {

/// Takes an env's lines to the user's sink, one at a time. The sink is user code, which may be slow or call askbus, so
/// the lines of the poll loop and the system thread go by way of a thread of its own. Any thread may call it.
class EnvLog : public std::enable_shared_from_this<EnvLog> {
 public:
  /// With no `sink`, warnings and errors go to standard error.
  EnvLog(LogSink sink, const std::string& env, std::shared_ptr<Executor> thread)
      : threshold_(sink ? LogLevel::debug : LogLevel::warning),
        standard_error_(log_to_stderr(env, LogLevel::warning)),
        sink_(std::move(sink)),
        thread_(std::move(thread)) {}

  void write(LogLevel level, std::string_view line) {
    if (level < threshold_) return;
    if (this_thread().runs_user_code) return write_now(level, line);
    if (queued_ >= most_queued) return void(++dropped_);
    ++queued_;
    run_on(*thread_, [this, self = shared_from_this(), level, kept = std::string(line)] {
      --queued_;
      const Scoped never_waits_for_room(this_thread().may_block, false);  // Workers may be waiting for the sink.
      write_now(level, kept);
      if (const std::size_t dropped = dropped_.exchange(0))
        write_now(LogLevel::warning, concat(dropped, " lines were not logged, since the sink is too slow"));
    });
  }

  /// Calls `then` once the sink has had the lines so far.
  void flush(std::function<void()> then) { run_on(*thread_, std::move(then)); }

  [[nodiscard]] bool is_own_thread() const { return this_thread().serial_thread == thread_.get(); }

  /// What the sink refers to may go with the RpcEnv, so from now on the log is standard error.
  void close() {
    const std::scoped_lock lock(mutex_);
    sink_ = nullptr;
  }

 private:
  static constexpr std::size_t most_queued = 10'000;

  void write_now(LogLevel level, std::string_view line) {
    const std::scoped_lock lock(mutex_);
    (sink_ ? sink_ : standard_error_)(level, line);
  }

  const LogLevel threshold_;
  const LogSink standard_error_;
  std::recursive_mutex mutex_;  // Guards the sink, which may itself cause a line.
  LogSink sink_;
  const std::shared_ptr<Executor> thread_;
  std::atomic<std::size_t> queued_ = 0;
  std::atomic<std::size_t> dropped_ = 0;
};

}  // namespace askbus::detail
