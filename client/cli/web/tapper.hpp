#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "console.hpp"
#include "tap/live.hpp"
#include "thread.hpp"
#include "web/message_log.hpp"

namespace askbus::cli {

/// Taps for as long as somebody keeps asking, since a tap brings pairs back from their shortcuts. Any thread may call
/// it.
class Tapper {
 public:
  Tapper(EnvOptions options, MessageLog& log) : options_(std::move(options)), log_(log) {}

  /// For a few seconds more. Returns whether it has attached.
  bool keep_on() {
    const std::scoped_lock lock(mutex_);
    until_ = std::chrono::steady_clock::now() + std::chrono::seconds(3);
    if (is_running_) return is_attached_ && !thread_.get_stop_token().stop_requested();
    is_running_ = true;
    thread_ = start_thread([this](const std::stop_token& stop) { tap(stop); });
    return false;
  }

  void stop() {
    const std::scoped_lock lock(mutex_);
    thread_.request_stop();
  }

  void stop_if_unwanted() {
    const std::scoped_lock lock(mutex_);
    if (std::chrono::steady_clock::now() >= until_) thread_.request_stop();
  }

 private:
  void tap(const std::stop_token& stop) {
    log_.note_gap();
    try {
      tap_live(options_, log_, stop, [this] { is_attached_ = true; });
    } catch (const std::exception& why) {
      log_.remark("cannot tap: " + describe(why));
      std::mutex mutex;  // The page would otherwise have it try several times a second.
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait_for(lock, stop, std::chrono::seconds(2), [] { return false; });
    }
    is_attached_ = false;
    is_running_ = false;
  }

  const EnvOptions options_;
  MessageLog& log_;
  std::atomic<bool> is_running_ = false;
  std::atomic<bool> is_attached_ = false;
  std::mutex mutex_;  // Guards the rest.
  TimePoint until_;
  std::jthread thread_;
};

}  // namespace askbus::cli
