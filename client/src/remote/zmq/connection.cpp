#include "remote/zmq/connection.hpp"

#include "net/message.hpp"
#include "net/tcp_info.hpp"

namespace askbus::detail {
namespace {

/// The sessions' windows bound the bytes.
constexpr int most_waiting_frames = 100'000;

constexpr int failed_handshakes =
    ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL;
constexpr int events = ZMQ_EVENT_CONNECTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_CONNECT_RETRIED |
                       ZMQ_EVENT_DISCONNECTED | failed_handshakes;

}  // namespace

Connection::Connection(net::EventLoop& loop, const DialSetup& setup, net::IpAddress address, const ServerKey* key,
                       Owner& owner, TimePoint now)
    : loop_(loop),
      setup_(setup),
      address_(std::move(address)),
      key_(key),
      owner_(owner),
      socket_(loop, {.type = zmq::socket_type::dealer,
                     .max_message_size = setup.self.max_message_size,
                     .ipv6 = address_.ipv6,
                     .read = [this] { return read(); },
                     .events = events,
                     .on_event = [this](int event, int value) { on_event(event, value); }}),
      heard_(now) {
  if (key != nullptr) {
    socket_->set(zmq::sockopt::curve_serverkey, key->key);
    socket_->set(zmq::sockopt::curve_publickey, loop.keyring->public_key);
    socket_->set(zmq::sockopt::curve_secretkey, loop.keyring->secret_key);
  }
  // Turning redialling off outright would destroy frames that have arrived and are not yet read.
  socket_->set(zmq::sockopt::reconnect_ivl, static_cast<int>(std::chrono::hours(1) / std::chrono::milliseconds(1)));
  socket_->set(zmq::sockopt::sndhwm, most_waiting_frames);
  socket_->connect(address_.for_zmq());
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
Connection::~Connection() {
  const bool up = state_ == State::up;
  if (up) loop_.meter.link_ended(broken_ && !broken_->on_purpose ? loop_.meter.lost : loop_.meter.left);
  if (broken_ || !(up || timing_)) return;
  queue_.drop_window();
  drain(heard_);
  say(wire::Bye{});
  constexpr int linger_ms = 200;
  zmq_setsockopt(socket_->handle(), ZMQ_LINGER, &linger_ms, sizeof linger_ms);
}

void Connection::say_hello(TimePoint now) {
  state_ = State::greeting;
  heard_ = greeted_ = now;
  next_ping_ = now + setup_.longest_pause;  // A listener that dies before its welcome must not use up a peer's grace.
  const LinkInfo& self = setup_.self;
  say(wire::Hello{.role = self.role,
                  .name = self.name,
                  .incarnation = self.incarnation,
                  .max_message_size = self.max_message_size,
                  .timeout_ms = wire::to_milliseconds(setup_.timeout),
                  .features = self.features,
                  .heartbeat_ms = self.features != 0 ? wire::to_milliseconds(setup_.heartbeat) : 0,
                  .ticket = self.ticket});
}

TimePoint Connection::tick(TimePoint now) {
  const bool up = state_ == State::up;
  if (up && now - heard_ >= setup_.heartbeat + setup_.heartbeat / 2)
    heard_ = std::max(heard_, now - net::since_last_byte(descriptor_));
  if (now - heard_ >= setup_.timeout)
    break_off(ErrorCode::unreachable,
              concat(up ? "it was silent for " : "it did not answer within ", format_duration(setup_.timeout)));
  if (state_ < State::greeting || broken_) return after(heard_, setup_.timeout);
  drain(now);
  if (now >= next_ping_) {
    next_ping_ = now + (up ? setup_.heartbeat : setup_.longest_pause);
    say(wire::Ping{});
    if (const auto release = ledger_ ? ledger_->release() : std::nullopt) say(*release);
  }
  return next_ping_;
}

bool Connection::read() {
  constexpr int frames_a_turn = 256;
  zmq::message_t bytes;
  for (int count = 0; count < frames_a_turn; ++count) {
    if (!socket_.receive(bytes)) return false;
    if (socket_.drop_rest(bytes)) continue;
    heard_ = std::chrono::steady_clock::now();
    loop_.meter.received(bytes.size());
    wire::Frame frame;
    try {
      frame = wire::decode_frame(bytes.to_string_view());
    } catch (const Error& why) {
      break_off(ErrorCode::unreachable, concat("it sent a malformed frame: ", why.what()));
      continue;
    }
    take(frame);
  }
  return true;
}

void Connection::take(const wire::Frame& frame) {
  if (const auto* welcome = frame.as<wire::Welcome>()) {
    take_welcome(*welcome);
  } else if (const auto* rejection = frame.as<wire::Reject>()) {
    break_off(parse_error_code(rejection->code).value_or(ErrorCode::denied), printable(rejection->text.substr(0, kib)));
  } else if (frame.as<wire::Bye>() != nullptr) {
    break_off(ErrorCode::unreachable, "it is shutting down", true);
  } else if (frame.as<wire::Hello>() != nullptr) {
    break_off(ErrorCode::unreachable, "nothing listens there");  // TCP has connected the socket to itself.
  } else if (const auto* ping = frame.as<wire::Ping>()) {
    say(wire::Pong{ping->number});
  } else if (const auto* pong = frame.as<wire::Pong>()) {
    if (timing_ && pong->number == timing_->pings) return time_path();
    queue_.take_pong(*pong, heard_);
    drain(heard_);
  } else if (frame.as<wire::Copy>() != nullptr) {
    if (ledger_) ledger_->back_off();
  } else if (state_ == State::up || timing_) {
    if (timing_) end_timing();
    if (!frame.payload.empty()) loop_.poller.note_traffic();
    owner_.on_frame(frame);
  }
}

void Connection::take_welcome(const wire::Welcome& welcome) {
  if (state_ != State::greeting || broken_ || timing_) return;
  if (welcome.version != wire::protocol_version) {
    return break_off(ErrorCode::invalid_argument,
                     concat("it speaks protocol version ", welcome.version, ", not ", wire::protocol_version));
  }
  if (setup_.far_role && welcome.role != setup_.far_role) {
    return break_off(ErrorCode::invalid_argument,
                     welcome.role == wire::Role::broker
                         ? "it is a broker. List it in `brokers`, and write askbus://ENV/..."
                         : "it is an env. Write askbus.tcp://ENV@HOST:PORT/...");
  }
  LinkInfo far_end = LinkInfo::from(welcome, key_ != nullptr ? key_->rights : Rights());
  far_end.knows_us_as = welcome.principal.substr(0, max_name_length);
  far_end.ticket = setup_.self.ticket;
  far_end.round_trip = heard_ - greeted_;
  if (welcome.role == wire::Role::env && !far_end.rights.may_be(welcome.name)) {
    return break_off(ErrorCode::denied,
                     far_end.rights.denial(concat("take the env name ", quote(welcome.name)), "envs").what());
  }
  if (far_end.ticket == 0 || !far_end.has(wire::numbered_pings)) return come_up(far_end);
  timing_ = {.far_end = std::move(far_end), .asked = greeted_};
  time_path();
}

// A shortcut is judged by its round trip, and any single one may have waited for a core.
void Connection::time_path() {
  constexpr std::uint64_t most_pings = 8;
  Duration& shortest = timing_->far_end.round_trip;
  shortest = std::min(shortest, heard_ - std::exchange(timing_->asked, heard_));
  if (timing_->pings == most_pings || heard_ - greeted_ >= setup_.heartbeat / 4) return end_timing();
  say(wire::Ping{++timing_->pings});
}

void Connection::end_timing() { come_up(std::exchange(timing_, std::nullopt)->far_end); }

void Connection::come_up(const LinkInfo& far_end) {
  state_ = State::up;
  if (far_end.has(wire::numbered_pings) && setup_.self.has(wire::numbered_pings)) queue_.use_window();
  if (far_end.has(wire::copies)) ledger_.emplace();
  loop_.meter.link_opened();
  owner_.on_welcome(far_end);
}

void Connection::on_event(int event, int value) {
  if (event == ZMQ_EVENT_CONNECTED) return void(descriptor_ = value);
  if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
    state_ = std::max(state_, State::ready);
    return owner_.on_change();
  }
  while (read()) {  // What came before the break comes first, and may be the reason.
  }
  if ((event & failed_handshakes) != 0) return on_failed_handshake(event, value);
  if (event == ZMQ_EVENT_CONNECT_RETRIED)
    return break_off(ErrorCode::unreachable, "the connection was refused, or there is no way there");
  break_off(ErrorCode::unreachable, state_ == State::up ? "the connection closed"
                                                        : "it closed the connection without a welcome; is it askbus?");
}

// A listener that cannot decrypt the first command only closes the connection, as one that is dying does. So a wrong
// public key cannot be told for certain, and is tried again like any outage.
void Connection::on_failed_handshake(int event, int value) {
  if (broken_ || state_ == State::up) return break_off(ErrorCode::unreachable, "what it sent could not be decrypted");
  if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)
    return break_off(ErrorCode::denied, "it has no permit for this side's key");
  if (event == ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL && value == ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH) {
    return break_off(ErrorCode::denied,
                     loop_.keyring
                         ? "this side uses keys, and it does not"
                         : "it uses keys, and this side does not. Pass --key and --server-key (in code, set `keys`)");
  }
  break_off(ErrorCode::unreachable, loop_.keyring ? "it closed the connection in the handshake. Most likely its public "
                                                    "key is not the one given here, or it uses no keys"
                                                  : "it closed the connection without a welcome; is it askbus? If so, "
                                                    "it most likely uses keys, and this side does not");
  broken_->may_be_the_key = true;
}

void Connection::say(const wire::Header& header) { send(OutgoingFrame(wire::encode_frame(header).view()), {}); }

void Connection::send(OutgoingFrame frame, Lane lane) {
  const auto to_socket = [this](OutgoingFrame& each) { return transmit(each); };
  if (queue_.send(frame, lane, std::chrono::steady_clock::now(), to_socket)) return;
  if (queue_.frames() < most_waiting_frames) return queue_.push(std::move(frame), lane);
  ++loop_.meter.frames_dropped;
  if (lane.worth == Worth::vital) break_off(ErrorCode::unreachable, "it does not read");
}

void Connection::drain(TimePoint now) {
  queue_.drain(now, [this](OutgoingFrame& each) { return transmit(each); });
}

bool Connection::transmit(OutgoingFrame& frame) {
  frame.size_as_sent = frame.size();
  if (frame.shared.empty()) return transmit(frame.bytes);

  const std::optional<wire::Copy> copy = ledger_ ? ledger_->plan(frame.shared) : std::nullopt;
  const std::string_view start = frame.bytes.to_string_view();
  zmq::message_t message =
      net::to_message(copy ? wire::encode_frame(*copy, start, BlockLedger::fresh_bytes(*copy, frame.shared))
                           : wire::join(start, frame.shared.bytes));
  frame.size_as_sent = message.size();
  if (!transmit(message)) return false;
  if (copy) ledger_->note_sent(*copy);
  return true;
}

bool Connection::transmit(zmq::message_t& frame) {
  const std::size_t size = frame.size();
  if (socket_.send(frame) == net::Socket::Sent::full) {
    socket_.revisit();
    return false;
  }
  loop_.meter.sent(size);
  return true;
}

void Connection::break_off(ErrorCode code, std::string_view why, bool on_purpose) {
  if (broken_) return;
  timing_.reset();
  const std::string_view what = setup_.far_role == wire::Role::broker ? "the broker at " : "";
  broken_ = {.why = {code, concat(state_ == State::up ? "lost " : "cannot connect to ", what,
                                  setup_.address.to_string(), ": ", why)},
             .on_purpose = on_purpose,
             .was_answered = descriptor_ >= 0};
  owner_.on_change();
}

}  // namespace askbus::detail
