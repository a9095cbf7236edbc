#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <thread>

#include "support/bottleneck.hpp"

namespace askbus::test {

/// Copies from one socket to another through a Bottleneck, and then passes the end on. Any thread may call it.
class Relay {
 public:
  using Observer = std::function<void(std::string_view)>;

  /// `on_carried` sees each packet as it leaves, on a thread of the relay's.
  Relay(int from, int to, Bottleneck& bottleneck, Observer on_carried);

  /// Loses what is on its way. Shut both sockets down first, since it waits for the calls on them.
  ~Relay();
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  /// From now on it passes nothing, not even the end.
  void go_dark() { dark_ = true; }

 private:
  struct Packet {
    std::string bytes;  ///< None for the end.
    TimePoint arrives;
  };

  void read_from(int socket);
  void write_to(int socket);

  /// Each waits until it is time, and fails if the relay is being destroyed.
  bool push(std::string bytes);
  std::optional<std::string> pop();

  Bottleneck& bottleneck_;
  Observer on_carried_;
  std::atomic<bool> dark_ = false;

  std::mutex mutex_;  // Guards the next five.
  std::condition_variable wake_reader_;
  std::condition_variable wake_writer_;
  std::deque<Packet> packets_;
  std::size_t bytes_held_ = 0;
  bool stopping_ = false;

  std::jthread reader_;
  std::jthread writer_;
};

}  // namespace askbus::test
