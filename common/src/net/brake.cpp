#include "net/brake.hpp"

#include <thread>
#include <utility>

namespace askbus::net {

void Brake::Hold::apply() {
  if (!std::exchange(on_, true) && brake_.holds_++ == 0) brake_.io_thread_.keep_parked(true);
  brake_.advance();
}

void Brake::Hold::apply_and_wait() {
  apply();
  while (brake_.advance()) std::this_thread::yield();
}

void Brake::Hold::release() {
  if (std::exchange(on_, false) && --brake_.holds_ == 0) brake_.io_thread_.keep_parked(false);
}

void Brake::prepare(zmq::context_t& context) {
  if (socket_) return;
  socket_ = zmq::socket_t(context, zmq::socket_type::push);
  socket_.set(zmq::sockopt::linger, 0);
}

// A frame that waits for a connection is freed by the I/O thread when that connection is given up, whatever the peers
// do. Returns whether the thread has yet to get there. A step that a signal interrupts is made up for by the next call.
bool Brake::advance() {
  constexpr const char* nowhere = "ipc:///dev/null/askbus";
  if (!socket_ || io_thread_.parking() == IoThread::Parking::parked) return false;
  if (io_thread_.parking() == IoThread::Parking::no && zmq_connect(socket_.handle(), nowhere) == 0) {
    zmq::message_t frame = io_thread_.parking_frame();
    zmq_msg_send(frame.handle(), socket_.handle(), ZMQ_DONTWAIT);
    while (zmq_disconnect(socket_.handle(), nowhere) != 0 && zmq_errno() == EINTR) {
    }
  }
  // Giving up takes an answer from this socket, which it gives during any call.
  int events = 0;
  std::size_t size = sizeof events;
  zmq_getsockopt(socket_.handle(), ZMQ_EVENTS, &events, &size);
  return io_thread_.parking() == IoThread::Parking::soon;
}

}  // namespace askbus::net
