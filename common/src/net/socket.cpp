#include "net/socket.hpp"

#include <sys/eventfd.h>

#include <cstring>
#include <deque>
#include <utility>

namespace askbus::net {
namespace {

/// How long a socket may be read without being drained. libzmq can take in some tens of megabytes meanwhile.
constexpr Duration longest_lag = std::chrono::milliseconds(5);

constexpr int opening_events = ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_CONNECTED;

std::size_t largest_part(std::size_t max_message_size) {
  constexpr std::size_t room_for_encryption = 64;
  return wire::max_frame_size(max_message_size) + room_for_encryption;
}

/// The least that a part takes in ZMTP.
std::size_t size_on_wire(const zmq::message_t& part, bool is_encrypted) {
  constexpr std::size_t curve_overhead = 33;
  const std::size_t size = part.size() + (is_encrypted ? curve_overhead : 0);
  return size + (size > 255 ? 9 : 2);
}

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
      poller(spins, [this](bool spinning) { io_thread.wait_its_turn(spinning); }) {
  // A draft option that every build takes. With it on, a part of 34 bytes can keep a buffer of 18 KB alive.
  constexpr int zero_copy_receive = 10;
  if (zmq_ctx_set(context.handle(), zero_copy_receive, 0) != 0) throw zmq::error_t();
}

Socket::Socket(EventLoop& loop, Setup setup)
    : poller_(loop.poller),
      io_thread_(loop.io_thread),
      heap_pin_(loop.heap_pin),
      socket_(with_descriptors_to_spare(loop.context), setup.type),
      monitor_(loop.context, zmq::socket_type::pair),
      descriptor_(socket_.get(zmq::sockopt::fd)),
      monitor_descriptor_(monitor_.get(zmq::sockopt::fd)),
      events_(setup.events),
      on_event_(std::move(setup.on_event)),
      is_router_(setup.type == zmq::socket_type::router),
      is_encrypted_(loop.keyring != nullptr),
      brake_(loop.brake),
      guard_(loop.input_guard, {.max_frame_size = largest_part(setup.max_message_size),
                                .peers_await_welcome = is_router_,
                                .read_events = [this] { read_monitor(); },
                                .revisit = [this] { revisit(); }}) {
  loop.brake.prepare(loop.context);
  socket_.set(zmq::sockopt::linger, 0);
  socket_.set(zmq::sockopt::ipv6, setup.ipv6);
  socket_.set(zmq::sockopt::rcvhwm, 0);  // The Brake says why.
  socket_.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(largest_part(setup.max_message_size)));

  // libzmq's I/O thread blocks on a monitor that is full, and can hang on an address that is used twice.
  const std::string address = concat("inproc://monitor-", static_cast<std::uint64_t>(loop.link_ids.next()));
  monitor_.set(zmq::sockopt::linger, 0);
  monitor_.set(zmq::sockopt::rcvhwm, 0);
  const int events = events_ | opening_events | ZMQ_EVENT_DISCONNECTED;
  if (zmq_socket_monitor(socket_.handle(), address.c_str(), events) != 0) throw zmq::error_t();
  monitor_.connect(address);

  poller_.watch(descriptor_, std::move(setup.read), true);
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

void Socket::listen(const std::string& address) {
  send_limit_.emplace(poller_, [this] { revisit(); });
  socket_.set(zmq::sockopt::sndhwm, 0);
  socket_.bind(address);

  // libzmq never reads or frees a connection that claims an id in use, and aborts if it generates one that was claimed.
  // A raw ROUTER ignores claims. The listener has copied the options by now, so its connections still speak ZMTP.
  // Turning the option off again undoes only the rule that an empty frame closes a connection.
  for (const int raw : {1, 0}) {
    if (zmq_setsockopt(socket_.handle(), ZMQ_ROUTER_RAW, &raw, sizeof raw) != 0) throw zmq::error_t();
  }
}

bool Socket::receive(zmq::message_t& part) {
  if (!receive_from(socket_, part)) {
    note_drained();
    return false;
  }
  note_part(part);
  heap_pin_.consider(part);
  return true;
}

void Socket::note_part(zmq::message_t& part) {
  const bool begins_message = !std::exchange(in_message_, part.more());
  if (is_router_ && begins_message) return;  // The routing id was never on the wire.
  ++parts_since_drained_;
  const int connection = zmq_msg_get(part.handle(), ZMQ_SRCFD);
  if (is_router_ && !guard_.knows(connection)) read_monitor();  // A first frame can overtake the report.
  guard_.delivered(connection, size_on_wire(part, is_encrypted_), !part.more());

  const TimePoint now = std::chrono::steady_clock::now();
  behind_at_ = std::min(behind_at_, now + longest_lag);
  if (now >= behind_at_) brake_.apply();
}

void Socket::note_drained() {
  behind_at_ = never;
  parts_since_drained_ = 0;
  brake_.release();
  guard_.drained();
}

bool Socket::drop_rest(const zmq::message_t& part) {
  if (!part.more()) return false;
  zmq::message_t extra;
  while (receive(extra) && extra.more()) {
  }
  return true;
}

void Socket::note_greeting(zmq::message_t& frame) {
  guard_.greeted(zmq_msg_get(frame.handle(), ZMQ_SRCFD), size_on_wire(frame, is_encrypted_));
}

Socket::Sent Socket::send_to(const std::string& routing_id, zmq::message_t& frame) {
  if (!send_limit_->admit(routing_id, frame.size(), parts_since_drained_ >= SendLimit::max_frames)) return Sent::full;
  zmq::message_t address(routing_id.data(), routing_id.size());
  const Sent sent = send(address, true);
  return sent == Sent::yes ? send(frame) : sent;
}

Socket::Sent Socket::send(zmq::message_t& part, bool more) {
  if (!more) io_thread_.learn_from(part);
  if (send_limit_ && !more) send_limit_->charge(part);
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
  if ((events & ZMQ_POLLIN) != 0) return true;
  note_drained();
  return false;
}

void Socket::read_monitor() {
  zmq::message_t report;
  zmq::message_t address;
  while (receive_from(monitor_, report) && receive_from(monitor_, address)) {
    std::uint16_t event = 0;
    std::int32_t value = 0;
    std::memcpy(&event, report.data(), sizeof event);
    std::memcpy(&value, report.data<char>() + sizeof event, sizeof value);
    if ((event & opening_events) != 0) guard_.connected(value);
    if (event == ZMQ_EVENT_DISCONNECTED) guard_.disconnected(value);
    if ((event & events_) != 0) on_event_(event, value);
  }
}

}  // namespace askbus::net
