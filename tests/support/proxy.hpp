#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <string>
#include <thread>

#include "support/bottleneck.hpp"

namespace askbus::test {

/// Opens a TCP connection to an IPv4 `host:port`, and returns its descriptor or -1.
int connect_to(const std::string& address);

/// Passes TCP connections on, from a free port of 127.0.0.1 to another address, over one link that they share. One
/// thread may call it.
class Proxy {
 public:
  explicit Proxy(const Shape& shape = {});
  ~Proxy();
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;

  [[nodiscard]] const std::string& address() const { return address_; }

  /// Has it keep all that it carries, both ways. Call it before forward_to().
  void record() { records_ = true; }
  [[nodiscard]] std::string recording() const;

  /// Begins to accept connections.
  void forward_to(const std::string& address);

  /// While it does, it closes new connections at once.
  void refuse(bool refuses) { refuses_ = refuses; }

  /// Breaks every connection, wherever it is in a frame, and loses what is on its way. Returns how many there were.
  std::size_t cut();

  /// The connections that are open now stay so, and pass nothing more, not even their end. New ones work.
  void go_dark();

  /// What is already in the link keeps its pace.
  void reshape(const Shape& shape);

  [[nodiscard]] std::size_t connections_made() const { return connections_made_; }
  [[nodiscard]] std::size_t bytes_carried() const { return bytes_carried_; }

 private:
  class Connection;

  void note(std::string_view carried);

  int listener_;
  std::string address_;
  std::atomic<std::size_t> bytes_carried_ = 0;
  std::atomic<std::size_t> connections_made_ = 0;
  std::atomic<bool> refuses_ = false;
  Bottleneck outward_;
  Bottleneck homeward_;
  bool records_ = false;
  mutable std::mutex recording_mutex_;
  std::string recording_;
  std::mutex mutex_;  // Guards the connections.
  std::list<Connection> connections_;
  std::jthread acceptor_;
};

}  // namespace askbus::test
