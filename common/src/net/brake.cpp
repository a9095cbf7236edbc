#include "net/brake.hpp"

#include <thread>
#include <utility>

namespace askbus::net {
namespace {

constexpr Duration patience = std::chrono::milliseconds(10);

}  // namespace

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
  context_ = &context;
  if (!socket_) open_socket();
}

void Brake::open_socket() {
  zmq::socket_t fresh(*context_, zmq::socket_type::push);
  fresh.set(zmq::sockopt::linger, 0);
  socket_ = std::move(fresh);
}

// libzmq overlooks a disconnect if its I/O thread is signalling the same socket just then, and keeps the frame for
// ever. Closing the socket frees it.
void Brake::hurry() try {
  open_socket();
  overdue_at_ = never;
} catch (const zmq::error_t&) {
  overdue_at_ = std::chrono::steady_clock::now() + patience;  // There may be a descriptor by then.
}

// A frame that waits for a connection is freed by the I/O thread when that connection is given up, whatever the peers
// do. Returns whether the thread has yet to get there. A step that a signal interrupts is made up for by the next call.
bool Brake::advance() {
  constexpr const char* nowhere = "ipc:///dev/null/askbus";
  if (!socket_ || io_thread_.parking() == IoThread::Parking::parked) return false;
  if (io_thread_.parking() == IoThread::Parking::no && zmq_connect(socket_.handle(), nowhere) == 0) {
    overdue_at_ = std::chrono::steady_clock::now() + patience;
    zmq::message_t frame = io_thread_.parking_frame();
    zmq_msg_send(frame.handle(), socket_.handle(), ZMQ_DONTWAIT);
    while (zmq_disconnect(socket_.handle(), nowhere) != 0 && zmq_errno() == EINTR) {
    }
  }
  if (std::chrono::steady_clock::now() >= overdue_at_) hurry();
  // Giving up takes an answer from this socket, which it gives during any call.
  int events = 0;
  std::size_t size = sizeof events;
  zmq_getsockopt(socket_.handle(), ZMQ_EVENTS, &events, &size);
  return io_thread_.parking() == IoThread::Parking::soon;
}

}  // namespace askbus::net
