#include "net/router.hpp"

namespace askbus::net {
namespace {

using Sent = Socket::Sent;

void guard(Socket& socket, const Keyring& keyring) {
  constexpr int zap_enforce_domain =
      93;  // A draft option. Without it, all keys pass if the ZapHandler is ever missing.
  constexpr int on = 1;
  if (zmq_setsockopt(socket->handle(), zap_enforce_domain, &on, sizeof on) != 0) throw zmq::error_t();
  socket->set(zmq::sockopt::zap_domain, "askbus");
  socket->set(zmq::sockopt::curve_server, true);
  socket->set(zmq::sockopt::curve_secretkey, keyring.secret_key);
}

}  // namespace

Router::Router(EventLoop& loop, const IpAddress& address, std::size_t max_message_size, Events events) try
    : meter_(loop.meter),
      events_(std::move(events)),
      socket_(loop, {.type = zmq::socket_type::router,
                     .max_message_size = max_message_size,
                     .ipv6 = address.ipv6,
                     .read = [this] { return read(); },
                     .events = ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED,
                     .on_event = [this](int event, int descriptor) { on_event(event, descriptor); }}) {
  if (loop.keyring) guard(socket_, *loop.keyring);
  socket_->set(zmq::sockopt::router_mandatory, true);
  socket_->set(zmq::sockopt::backlog, 4096);  // After a restart every env dials at once.
  socket_.listen(address.for_zmq());
} catch (const zmq::error_t& error) {
  throw Error(ErrorCode::invalid_argument,
              concat("cannot listen on ", address.numeric.to_string(), ": ", error.what()));
}

std::uint16_t Router::port() {
  return HostPort::parse(socket_->get(zmq::sockopt::last_endpoint).substr(std::string_view("tcp://").size())).port;
}

Sent Router::send(const std::string& connection, zmq::message_t frame, Lane lane) {
  Queue& queue = queues_[connection];
  Sent outcome = Sent::yes;
  const auto transmit = [&](zmq::message_t& each) {
    const Sent sent = send_now(connection, each);
    if (sent == Sent::gone) outcome = sent;
    return sent != Sent::full;
  };
  if (!queue.send(frame, lane, std::chrono::steady_clock::now(), transmit)) {
    if (lane.worth == Worth::vital) {
      if (queue.vital_bytes() >= max_vital_backlog) return Sent::full;
    } else if (!make_room(queue, frame.size() <= small_frame ? small_frame_reserve : 0)) {
      count_dropped(lane.worth);
      return Sent::full;
    }
    const std::size_t before = queue.bytes();
    queue.push(std::move(frame), lane);
    total_backlog_ += queue.bytes() - before;
  }
  if (queue.waits_for_socket() && behind_.insert(connection).second) socket_.revisit();
  return outcome;
}

void Router::take_pong(const std::string& connection, const wire::Pong& pong) {
  Queue& queue = queues_[connection];
  queue.take_pong(pong, std::chrono::steady_clock::now());
  drain(connection, queue);
  if (queue.waits_for_socket()) behind_.insert(connection);
}

void Router::flush(const std::string& connection) {
  Queue& queue = queues_[connection];
  queue.drop_window();
  drain(connection, queue);
}

// A few connections that have stalled must not use up the room of those that are only busy.
bool Router::make_room(const Queue& queue, std::size_t reserve) {
  if (queue.bytes() >= max_backlog + reserve) return false;
  if (total_backlog_.get() < max_total_backlog + reserve) return true;
  Queue& largest = std::ranges::max_element(queues_, {}, [](const auto& each) { return each.second.bytes(); })->second;
  if (largest.bytes() <= 2 * queue.bytes()) return false;
  total_backlog_ -= largest.bytes();
  largest.shed([this](Worth worth) { count_dropped(worth); });
  return true;
}

std::size_t Router::vital_backlog(const std::string& connection) const {
  const auto queue = queues_.find(connection);
  return queue == queues_.end() ? 0 : queue->second.vital_bytes();
}

void Router::forget(const std::string& connection) {
  behind_.erase(connection);
  if (const auto queue = queues_.extract(connection)) total_backlog_ -= queue.mapped().bytes();
}

void Router::linger() { socket_->set(zmq::sockopt::linger, 200); }

void Router::on_event(int event, int descriptor) {
  if (event == ZMQ_EVENT_ACCEPTED) return reaper_.accepted(descriptor);
  reaper_.disconnected(descriptor);
  events_.on_hang_up(descriptor);
}

bool Router::read() {
  constexpr int frames_a_turn = 256;
  zmq::message_t connection;
  zmq::message_t frame;
  int count = 0;
  for (; count < frames_a_turn && socket_.receive(connection); ++count) {
    if (!socket_.receive(frame) || socket_.drop_rest(frame)) continue;
    meter_.received(frame.size());
    events_.on_frame(connection.to_string(), frame);
  }
  if (count < frames_a_turn) events_.on_drained();
  if (!behind()) return count == frames_a_turn;
  catch_up();
  return socket_.readable();
}

void Router::catch_up() {
  std::erase_if(behind_, [this](const std::string& connection) {
    Queue& queue = queues_.at(connection);
    drain(connection, queue);
    return !queue.waits_for_socket();
  });
}

void Router::drain(const std::string& connection, Queue& queue) {
  const std::size_t before = queue.bytes();
  queue.drain(std::chrono::steady_clock::now(),
              [&](zmq::message_t& frame) { return send_now(connection, frame) != Sent::full; });
  total_backlog_ -= before - queue.bytes();
}

Sent Router::send_now(const std::string& connection, zmq::message_t& frame) {
  const std::size_t size = frame.size();
  const Sent sent = socket_.send_to(connection, frame);
  if (sent == Sent::yes) meter_.sent(size);
  return sent;
}

}  // namespace askbus::net
