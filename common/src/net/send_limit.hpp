#pragma once

#include <askbus/limits.hpp>

#include <zmq.hpp>

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include "net/poller.hpp"

namespace askbus::net {

/// Bounds the frames that a ROUTER has been given and has yet to write. It stands in for ZMQ_SNDHWM, which cannot
/// stretch: what a burst of input causes must wait inside libzmq, so that it is written as fast as the next is read.
/// It belongs to its loop's thread.
class SendLimit {
 public:
  /// For each connection.
  static constexpr std::size_t max_frames = 64;
  static constexpr std::size_t max_bytes = 4 * mib;
  static constexpr std::size_t max_bytes_in_a_burst = 48 * mib;

  /// For all of them. One that holds nothing may still have a frame of ordinary size.
  static constexpr std::size_t max_total_bytes = 128 * mib;

  /// `on_room` is called when a connection that was full has room again.
  SendLimit(Poller& poller, std::function<void()> on_room);
  ~SendLimit();
  SendLimit(const SendLimit&) = delete;
  SendLimit& operator=(const SendLimit&) = delete;

  /// Whether the connection may be given another frame.
  bool admit(std::string_view routing_id, std::size_t size, bool in_burst);

  /// Has `frame` count for the connection that was last admitted, until libzmq frees it.
  void charge(zmq::message_t& frame);

 private:
  struct Shared;
  struct Queue;
  class Loan;

  Poller& poller_;
  std::shared_ptr<Shared> shared_;
  std::unordered_map<std::string, std::shared_ptr<Queue>> queues_;
  std::size_t prune_at_ = 0;
  std::shared_ptr<Queue> admitted_;
};

}  // namespace askbus::net
