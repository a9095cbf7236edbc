#include "net/socket.hpp"

#include <sys/eventfd.h>

#include <cstring>
#include <deque>

namespace askbus::net {
namespace {

/// Repeats a call that a signal interrupted. Returns 0, or the error number.
template <class Call>
int attempt(const Call& call) {
  while (call() < 0) {
    if (zmq_errno() != EINTR) return zmq_errno();
  }
  return 0;
}

bool receive_from(zmq::socket_t& socket, zmq::message_t& part) {
  return attempt([&] { return zmq_msg_recv(part.handle(), socket.handle(), ZMQ_DONTWAIT); }) == 0;
}

/// libzmq aborts if it cannot get descriptors for its own threads, which it starts with the first socket.
zmq::context_t& with_descriptors_to_spare(zmq::context_t& context) {
  constexpr int needed = 10;
  try {
    std::deque<Descriptor> trial;
    for (int count = 0; count < needed; ++count) trial.emplace_back(eventfd(0, EFD_CLOEXEC), "eventfd");
  } catch (const std::system_error&) {
    errno = EMFILE;
    throw zmq::error_t();
  }
  return context;
}

}  // namespace

EventLoop::EventLoop(Log log, const Keys& keys, bool spins)
    : log(std::move(log)),
      keyring(Keyring::load(keys)),
      poller(spins, [this](bool spinning) { io_thread.wait_its_turn(spinning); }) {}

Socket::Socket(EventLoop& loop, Setup setup)
    : poller_(loop.poller),
      io_thread_(loop.io_thread),
      heap_pin_(loop.heap_pin),
      socket_(with_descriptors_to_spare(loop.context), setup.type),
      monitor_(loop.context, zmq::socket_type::pair),
      descriptor_(socket_.get(zmq::sockopt::fd)),
      monitor_descriptor_(monitor_.get(zmq::sockopt::fd)),
      on_event_(std::move(setup.on_event)) {
  constexpr int frames_to_read_ahead = 64;
  constexpr std::size_t room_for_encryption = 64;
  socket_.set(zmq::sockopt::linger, 0);
  socket_.set(zmq::sockopt::ipv6, setup.ipv6);
  socket_.set(zmq::sockopt::rcvhwm, frames_to_read_ahead);
  socket_.set(zmq::sockopt::maxmsgsize,
              static_cast<std::int64_t>(wire::max_frame_size(setup.max_message_size) + room_for_encryption));

  // libzmq's I/O thread blocks on a monitor that is full, and can hang on an address that is used twice.
  const std::string address = concat("inproc://monitor-", static_cast<std::uint64_t>(loop.link_ids.next()));
  monitor_.set(zmq::sockopt::linger, 0);
  monitor_.set(zmq::sockopt::rcvhwm, 0);
  if (zmq_socket_monitor(socket_.handle(), address.c_str(), setup.events) != 0) throw zmq::error_t();
  monitor_.connect(address);

  poller_.watch(descriptor_, std::move(setup.read));
  poller_.watch(monitor_descriptor_, [this] {
    read_monitor();
    return false;
  });
}

Socket::~Socket() {
  poller_.forget(descriptor_);
  poller_.forget(monitor_descriptor_);
  zmq_socket_monitor(socket_.handle(), nullptr, 0);
}

bool Socket::receive(zmq::message_t& part) {
  if (!receive_from(socket_, part)) return false;
  heap_pin_.consider(part);
  return true;
}

bool Socket::drop_rest(const zmq::message_t& part) {
  if (!part.more()) return false;
  zmq::message_t extra;
  while (receive(extra) && extra.more()) {
  }
  return true;
}

Socket::Sent Socket::send(zmq::message_t& part, bool more) {
  if (!more) io_thread_.learn_from(part);
  const int flags = more ? ZMQ_DONTWAIT | ZMQ_SNDMORE : ZMQ_DONTWAIT;
  const int error = attempt([&] { return zmq_msg_send(part.handle(), socket_.handle(), flags); });
  if (error == EAGAIN) return Sent::full;
  poller_.revisit(descriptor_);
  return error == 0 ? Sent::yes : Sent::gone;
}

bool Socket::readable() {
  int events = 0;
  std::size_t size = sizeof events;
  attempt([&] { return zmq_getsockopt(socket_.handle(), ZMQ_EVENTS, &events, &size); });
  return (events & ZMQ_POLLIN) != 0;
}

void Socket::read_monitor() {
  zmq::message_t report;
  zmq::message_t address;
  while (receive_from(monitor_, report) && receive_from(monitor_, address)) {
    std::uint16_t event = 0;
    std::int32_t value = 0;
    std::memcpy(&event, report.data(), sizeof event);
    std::memcpy(&value, report.data<char>() + sizeof event, sizeof value);
    on_event_(event, value);
  }
}

}  // namespace askbus::net
