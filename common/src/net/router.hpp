#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "net/handshake_reaper.hpp"
#include "net/resolve.hpp"
#include "net/socket.hpp"

namespace askbus::net {

/// A bound ROUTER socket, with a queue for each connection that it sends to. It belongs to its loop's thread.
class Router {
 public:
  /// Past these, frames that are not vital are dropped: those of the connection that is furthest behind.
  static constexpr std::size_t max_backlog = 32 * mib;
  static constexpr std::size_t max_total_backlog = 128 * mib;

  /// Small frames may go this far past both, so that a flood does not cost other sessions their heartbeats.
  static constexpr std::size_t small_frame = 8 * kib;
  static constexpr std::size_t small_frame_reserve = 32 * mib;

  static constexpr std::size_t max_vital_backlog = 16 * mib;

  struct Events {
    std::function<void(const std::string& connection, zmq::message_t& frame)> on_frame;
    std::function<void()> on_drained;                ///< All that had arrived has been read.
    std::function<void(int descriptor)> on_hang_up;  ///< In no order with the frames.
  };

  /// Throws an Error that names the cause.
  Router(EventLoop& loop, const IpAddress& address, std::size_t max_message_size, Events events);

  [[nodiscard]] std::uint16_t port();

  /// `full` means that the frame was dropped; `gone`, that the connection has closed.
  Socket::Sent send(const std::string& connection, zmq::message_t frame, Lane lane);

  void use_window(const std::string& connection) { queues_[connection].use_window(); }
  void take_pong(const std::string& connection, const wire::Pong& pong);

  /// For one that is closing: sends what waits, as far as the socket takes it.
  void flush(const std::string& connection);

  /// Queues nothing, for strangers.
  void send_or_drop(const std::string& connection, zmq::message_t frame) { send_now(connection, frame); }

  [[nodiscard]] std::size_t vital_backlog(const std::string& connection) const;

  /// Drops what is queued for the connection.
  void note_greeting(zmq::message_t& frame) { socket_.note_greeting(frame); }
  void forget(const std::string& connection);

  HandshakeReaper& reaper() { return reaper_; }

  /// Whether frames wait for room in the socket.
  [[nodiscard]] bool behind() const { return !behind_.empty(); }
  void revisit() { socket_.revisit(); }

  /// Lets what was sent leave when the socket closes, for a moment at most.
  void linger();

 private:
  using Queue = LinkQueue<zmq::message_t>;

  void count_dropped(Worth worth) { ++(worth == Worth::tapped ? meter_.tap_frames_missed : meter_.frames_dropped); }
  bool make_room(const Queue& queue, std::size_t reserve);

  void on_event(int event, int descriptor);
  bool read();
  void catch_up();
  void drain(const std::string& connection, Queue& queue);
  Socket::Sent send_now(const std::string& connection, zmq::message_t& frame);

  Meter& meter_;
  Events events_;
  HandshakeReaper reaper_{[this] { socket_.read_monitor(); }};
  Socket socket_;
  std::unordered_map<std::string, Queue> queues_;
  std::unordered_set<std::string> behind_;
  RelaxedAtomic<>& total_backlog_ = meter_.backlog_bytes;
};

}  // namespace askbus::net
