#include "net/router.hpp"

namespace askbus::net {
namespace {

using Sent = Socket::Sent;

constexpr std::size_t small_frame = 8 * kib;

/// What a queued frame costs. A small one that is being forwarded can keep libzmq's whole read buffer alive.
std::size_t weight(const zmq::message_t& frame, Router::Worth worth) {
  return std::max(frame.size(), worth == Router::Worth::vital ? 256 : small_frame);
}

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

Sent Router::send(const std::string& connection, zmq::message_t frame, Worth worth) {
  if (!backlogs_.contains(connection)) {
    if (const Sent sent = send_now(connection, frame); sent != Sent::full) return sent;
    socket_.revisit();
  }
  Backlog& backlog = backlogs_[connection];
  const std::size_t bytes = weight(frame, worth);
  if (worth == Worth::vital) {
    if (backlog.vital_bytes >= max_vital_backlog) return Sent::full;
    backlog.vital_bytes += bytes;
  } else {
    if (!make_room(backlog, frame.size() <= small_frame ? small_frame_reserve : 0)) {
      count_dropped(worth);
      return Sent::full;
    }
    backlog.bytes += bytes;
    total_backlog_ += bytes;
  }
  backlog.frames.push_back({std::move(frame), bytes, worth});
  return Sent::yes;
}

// A few connections that have stalled must not use up the room of those that are only busy.
bool Router::make_room(const Backlog& backlog, std::size_t reserve) {
  if (backlog.bytes >= max_backlog + reserve) return false;
  if (total_backlog_.get() < max_total_backlog + reserve) return true;
  Backlog& largest =
      std::ranges::max_element(backlogs_, {}, [](const auto& each) { return each.second.bytes; })->second;
  if (largest.bytes <= 2 * backlog.bytes) return false;
  std::erase_if(largest.frames,
                [this](const Queued& each) { return each.worth != Worth::vital && (count_dropped(each.worth), true); });
  total_backlog_ -= std::exchange(largest.bytes, 0);
  return true;
}

std::size_t Router::vital_backlog(const std::string& connection) const {
  const auto backlog = backlogs_.find(connection);
  return backlog == backlogs_.end() ? 0 : backlog->second.vital_bytes;
}

void Router::forget(const std::string& connection) {
  if (const auto backlog = backlogs_.extract(connection)) total_backlog_ -= backlog.mapped().bytes;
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
  for (auto each = backlogs_.begin(); each != backlogs_.end();) {
    auto& [connection, backlog] = *each;
    while (!backlog.frames.empty()) {
      auto& [frame, bytes, worth] = backlog.frames.front();
      if (send_now(connection, frame) == Sent::full) break;
      (worth == Worth::vital ? backlog.vital_bytes : backlog.bytes) -= bytes;
      if (worth != Worth::vital) total_backlog_ -= bytes;
      backlog.frames.pop_front();
    }
    each = backlog.frames.empty() ? backlogs_.erase(each) : std::next(each);
  }
}

Sent Router::send_now(const std::string& connection, zmq::message_t& frame) {
  zmq::message_t address(connection.data(), connection.size());
  if (const Sent sent = socket_.send(address, true); sent != Sent::yes) return sent;
  meter_.sent(frame.size());
  return socket_.send(frame);
}

}  // namespace askbus::net
