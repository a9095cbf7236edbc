#pragma once

#include <zmq.hpp>

#include <cstdint>
#include <functional>
#include <optional>

#include "keys/rules.hpp"
#include "link.hpp"
#include "net/brake.hpp"
#include "net/heap_pin.hpp"
#include "net/input_guard.hpp"
#include "net/io_thread.hpp"
#include "net/meter.hpp"
#include "net/poller.hpp"
#include "net/send_limit.hpp"
#include "text.hpp"

namespace askbus::net {

/// What the sockets of one loop share.
struct EventLoop {
  /// Throws an Error if a key cannot be read.
  explicit EventLoop(Log log, const Keys& keys = {}, bool spins = false);

  static constexpr int max_sockets = 30'000;  // A dialer takes three.

  Log log;
  std::unique_ptr<Keyring> keyring;  ///< Null without keys.
  IoThread io_thread;
  zmq::context_t context{1, max_sockets};
  Poller poller;
  Brake brake{io_thread};
  InputGuard input_guard{poller, io_thread, log};
  HeapPin heap_pin;
  LinkIds link_ids;
  const std::shared_ptr<Meter> shared_meter = std::make_shared<Meter>();  ///< For readers that outlast the loop.
  Meter& meter = *shared_meter;
};

/// A ZeroMQ socket that never blocks, with its monitor, read by a EventLoop. It belongs to that loop's thread.
/// The loop's Brake and InputGuard bound what its peers can make libzmq hold.
class Socket {
 public:
  enum class Sent : std::uint8_t { yes, full, gone };

  struct Setup {
    zmq::socket_type type;
    std::size_t max_message_size;
    bool ipv6;
    Poller::Read read;
    int events;  ///< The ZMQ_EVENT_ bits to report.
    std::function<void(int event, int value)> on_event;
  };

  Socket(EventLoop& loop, Setup setup);
  ~Socket();
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  /// For a ROUTER. It gives each connection a routing id of its own, whatever id the peer claims, and sends
  /// within a SendLimit.
  void listen(const std::string& address);

  /// Takes one part, if one is waiting.
  bool receive(zmq::message_t& part);

  /// Drops the parts that follow `part`, and returns whether there were any. askbus sends none.
  bool drop_rest(const zmq::message_t& part);

  /// Leaves `part` as it was, unless it is sent. After `full`, the caller sees to it that the socket is read again.
  Sent send(zmq::message_t& part, bool more = false);

  /// The same for a socket that listens.
  Sent send_to(const std::string& routing_id, zmq::message_t& frame);

  /// That frame is the first of its connection. The reports on the descriptor's earlier ones have been read.
  void note_greeting(zmq::message_t& frame);

  [[nodiscard]] bool readable();
  void revisit() { poller_.revisit(descriptor_); }

  /// Passes on the events that have been reported so far.
  void read_monitor();

  zmq::socket_t* operator->() { return &socket_; }

 private:
  void note_part(zmq::message_t& part);
  void note_drained();

  Poller& poller_;
  IoThread& io_thread_;
  HeapPin& heap_pin_;
  zmq::socket_t socket_;
  zmq::socket_t monitor_;
  int descriptor_;
  int monitor_descriptor_;
  int events_;
  std::function<void(int, int)> on_event_;
  bool is_router_;
  bool is_encrypted_;
  bool in_message_ = false;
  TimePoint behind_at_ = never;  // Unless it is drained by then.
  std::size_t parts_since_drained_ = 0;
  std::optional<SendLimit> send_limit_;
  Brake::Hold brake_;
  InputGuard::Source guard_;
};

}  // namespace askbus::net
