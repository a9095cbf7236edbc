#pragma once

#include "net/guest_list.hpp"
#include "net/socket.hpp"

namespace askbus::net {

/// Answers libzmq when it asks whether a key may finish its handshake (the ZAP protocol, ZeroMQ RFC 27). Without this,
/// anyone who knows the public key would get in. It belongs to its loop's thread.
class ZapHandler {
 public:
  /// The loop has a keyring. Make this before the socket that it guards, and destroy it after.
  ZapHandler(EventLoop& loop, const GuestList& guests);

  /// The key that `frame` came under, in hexadecimal.
  static std::string_view key_of(zmq::message_t& frame);

  /// Those of that key. For a key that is no longer listed, they are removed().
  [[nodiscard]] Rights rights_of(zmq::message_t& frame) const;

 private:
  bool read();
  void answer(const std::vector<std::string>& request);
  void log_refusal(std::string_view key, std::string_view address);

  EventLoop& loop_;
  const GuestList& guests_;
  Socket socket_;
  TimePoint next_warning_;
};

}  // namespace askbus::net
