#pragma once

#include <askbus/time.hpp>

#include <zmq.hpp>

#include "net/io_thread.hpp"

namespace askbus::net {

/// Parks libzmq's I/O thread while the loop is behind, so that TCP slows the senders. It stands in for ZMQ_RCVHWM:
/// libzmq aborts if a connection is reset while its input has stopped there with a ZMTP PING unread.
/// Nothing is sent meanwhile either. It belongs to its loop's thread.
class Brake {
 public:
  /// The I/O thread stays parked while any of these is on.
  class Hold {
   public:
    explicit Hold(Brake& brake) : brake_(brake) {}
    ~Hold() { release(); }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;

    /// It does not wait, and takes effect only if it is called again and again.
    void apply();

    /// For a loop that is about to do something that may block.
    void apply_and_wait();

    void release();

   private:
    Brake& brake_;
    bool on_ = false;
  };

  explicit Brake(IoThread& io_thread) : io_thread_(io_thread) {}

  /// Before the first Hold is applied, since no descriptor may be left by then. Throws a zmq::error_t.
  void prepare(zmq::context_t& context);

 private:
  bool advance();
  void open_socket();
  void hurry();

  IoThread& io_thread_;
  zmq::context_t* context_ = nullptr;
  zmq::socket_t socket_;
  TimePoint overdue_at_ = never;  // The frame that was last sent.
  std::size_t holds_ = 0;
};

}  // namespace askbus::net
