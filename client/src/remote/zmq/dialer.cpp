#include "remote/zmq/dialer.hpp"

#include "thread.hpp"

namespace askbus::detail {
namespace {

using namespace std::chrono_literals;

constexpr Duration shortest_pause = 5ms;
constexpr Duration pause_after_refusal = 1s;
constexpr int failed_handshakes =
    ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL;

}  // namespace

Dialer::Dialer(net::EventLoop& loop, Setup setup, Handler& handler)
    : loop_(loop), setup_(std::move(setup)), handler_(handler), id_(loop.link_ids.next()) {
  if (!loop.keyring) return;
  if (setup_.far_role != wire::Role::env) {
    for (const std::string& key : loop.keyring->broker_keys) candidates_.push_back({key, {}});
  }
  if (setup_.far_role != wire::Role::broker) {
    for (const auto& [key, permit] : loop.keyring->rules.by_key()) candidates_.push_back({key, Rights(permit)});
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
Dialer::~Dialer() {
  if (up_) loop_.meter.link_ended(broken_ ? loop_.meter.lost : loop_.meter.left);
  if (!up_ || broken_) return;
  say(wire::Bye{});
  constexpr int linger_ms = 200;
  zmq_setsockopt((*socket_)->handle(), ZMQ_LINGER, &linger_ms, sizeof linger_ms);
}

void Dialer::send(zmq::message_t frame) {
  if (up_) transmit(frame);
}

TimePoint Dialer::tick(TimePoint now) {
  if (std::exchange(heard_since_tick_, false)) heard_ = now;
  if (socket_ && now - heard_ >= setup_.timeout) {
    break_off(ErrorCode::unreachable,
              concat(up_ ? "it was silent for " : "it did not answer within ", format_duration(setup_.timeout)));
  }
  if (broken_) start_over(*std::exchange(broken_, std::nullopt), now);
  if (!socket_ && now >= next_attempt_) attempt(now);
  if (!socket_) return next_attempt_;
  if (now >= next_ping_) {
    next_ping_ = now + (up_ ? setup_.heartbeat : longest_pause());
    say(wire::Ping{});
  }
  return next_ping_;
}

bool Dialer::resolving() const { return addresses_.valid() && addresses_.wait_for(0s) == std::future_status::timeout; }

Duration Dialer::longest_pause() const { return std::max(shortest_pause, setup_.longest_pause); }

void Dialer::attempt(TimePoint now) {
  try {
    if (loop_.keyring && candidates_.empty()) {
      throw Error(ErrorCode::denied,
                  concat("will not dial ", setup_.address.to_string(),
                         " without its public key. Pass --server-key (in code, set `",
                         setup_.far_role == wire::Role::broker ? "keys.brokers" : "keys.permits", "`)"));
    }
    if (!addresses_.valid()) {
      const auto policy = net::is_literal(setup_.address) ? std::launch::deferred : std::launch::async;
      const SignalsBlocked inherited;  // A thread of the application may be serving the sockets.
      addresses_ = std::async(policy, net::resolve, setup_.address, setup_.insecure || loop_.keyring, "dial");
    }
    if (resolving()) return void(next_attempt_ = now + 1ms);
    const std::vector<net::IpAddress> addresses = addresses_.get();
    connect(addresses[attempts_ % addresses.size()], now);
  } catch (const Error& why) {
    start_over({.why = why}, now);
  } catch (const std::exception& why) {
    start_over({.why = {ErrorCode::unreachable, concat("cannot dial ", setup_.address.to_string(), ": ", why.what())}},
               now);
  }
}

void Dialer::connect(const net::IpAddress& address, TimePoint now) {
  socket_ = std::make_unique<net::Socket>(
      loop_, net::Socket::Setup{.type = zmq::socket_type::dealer,
                                .max_message_size = setup_.self.max_message_size,
                                .ipv6 = address.ipv6,
                                .read = [this] { return read(); },
                                .events = ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_DISCONNECTED | failed_handshakes,
                                .on_event = [this](int event, int value) { on_event(event, value); }});
  if (loop_.keyring) offer_key();
  // Turning redialling off outright would destroy frames that have arrived and are not yet read.
  (*socket_)->set(zmq::sockopt::reconnect_ivl, static_cast<int>(std::chrono::milliseconds(1h).count()));
  (*socket_)->set(zmq::sockopt::sndhwm, 100'000);  // The sessions' windows bound the bytes.
  (*socket_)->connect(address.for_zmq());
  heard_ = now;
  next_ping_ = now + longest_pause();  // A listener that dies before its welcome must not use up a peer's grace.
  const LinkInfo& self = setup_.self;
  say(wire::Hello{.role = self.role,
                  .name = self.name,
                  .incarnation = self.incarnation,
                  .max_message_size = self.max_message_size,
                  .timeout_ms = wire::to_milliseconds(setup_.timeout)});
}

void Dialer::offer_key() {
  (*socket_)->set(zmq::sockopt::curve_serverkey, candidates_[candidate_].key);
  (*socket_)->set(zmq::sockopt::curve_publickey, loop_.keyring->public_key);
  (*socket_)->set(zmq::sockopt::curve_secretkey, loop_.keyring->secret_key);
}

bool Dialer::read() {
  constexpr int frames_a_turn = 256;
  zmq::message_t bytes;
  for (int count = 0; count < frames_a_turn; ++count) {
    if (!socket_->receive(bytes)) return false;
    if (socket_->drop_rest(bytes)) continue;
    heard_since_tick_ = true;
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

void Dialer::take(const wire::Frame& frame) {
  if (const auto* welcome = frame.as<wire::Welcome>()) {
    take_welcome(*welcome);
  } else if (const auto* rejection = frame.as<wire::Reject>()) {
    break_off(parse_error_code(rejection->code).value_or(ErrorCode::denied), printable(rejection->text.substr(0, kib)));
  } else if (frame.as<wire::Bye>() != nullptr) {
    break_off(ErrorCode::unreachable, "it is shutting down", true);
  } else if (frame.as<wire::Hello>() != nullptr) {
    break_off(ErrorCode::unreachable, "nothing listens there");  // TCP has connected the socket to itself.
  } else if (frame.as<wire::Ping>() != nullptr) {
    say(wire::Pong{});
  } else if (up_ && frame.as<wire::Pong>() == nullptr) {
    handler_.on_frame(id_, frame);
  }
}

void Dialer::take_welcome(const wire::Welcome& welcome) {
  if (up_ || broken_) return;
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
  LinkInfo far_end = LinkInfo::from(welcome, loop_.keyring ? candidates_[candidate_].rights : Rights());
  far_end.knows_us_as = welcome.principal.substr(0, max_name_length);
  if (welcome.role == wire::Role::env && !far_end.rights.may_be(welcome.name)) {
    return break_off(ErrorCode::denied,
                     far_end.rights.denial(concat("take the env name ", quote(welcome.name)), "envs").what());
  }
  up_ = true;
  loop_.meter.link_opened();
  pause_ = {};
  candidates_tried_ = 0;
  handler_.on_up(id_, far_end);
}

void Dialer::on_event(int event, int value) {
  while (read()) {  // What came before the break comes first, and may be the reason.
  }
  if ((event & failed_handshakes) != 0) return on_failed_handshake(event, value);
  if (event == ZMQ_EVENT_CONNECT_RETRIED)
    return break_off(ErrorCode::unreachable, "the connection was refused, or there is no way there");
  break_off(ErrorCode::unreachable,
            up_ ? "the connection closed" : "it closed the connection without a welcome; is it askbus?");
}

// A listener that cannot decrypt the first command only closes the connection, as one that is dying does. So a wrong
// public key cannot be told for certain, and is tried again like any outage.
void Dialer::on_failed_handshake(int event, int value) {
  if (broken_ || up_) return break_off(ErrorCode::unreachable, "what it sent could not be decrypted");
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
  if (candidates_.empty()) return;
  candidate_ = (candidate_ + 1) % candidates_.size();
  broken_->try_next_key = ++candidates_tried_ < candidates_.size();
}

void Dialer::say(const wire::Header& header) {
  zmq::message_t frame(wire::encode_frame(header).view());
  transmit(frame);
}

void Dialer::transmit(zmq::message_t& frame) {
  const std::size_t size = frame.size();
  if (socket_->send(frame) != net::Socket::Sent::full) return loop_.meter.sent(size);
  ++loop_.meter.frames_dropped;
  socket_->revisit();
}

// The socket cannot be closed from inside its own callback, so that waits for tick().
void Dialer::break_off(ErrorCode code, std::string_view why, bool on_purpose) {
  if (broken_) return;
  const std::string_view what = setup_.far_role == wire::Role::broker ? "the broker at " : "";
  broken_ = {.why = {code, concat(up_ ? "lost " : "cannot connect to ", what, setup_.address.to_string(), ": ", why)},
             .on_purpose = on_purpose};
  handler_.on_tick_due();
}

void Dialer::start_over(const Break& cause, TimePoint now) {
  socket_ = nullptr;
  if (cause.try_next_key) return;
  candidates_tried_ = 0;
  if (up_) loop_.meter.link_ended(cause.on_purpose ? loop_.meter.left : loop_.meter.lost);
  attempts_ = up_ ? 0 : attempts_ + 1;
  up_ = heard_since_tick_ = false;
  pause_ = std::clamp(2 * pause_, shortest_pause, longest_pause());
  next_attempt_ =
      now + (cause.why.code() == ErrorCode::unreachable ? pause_ : std::min(pause_after_refusal, setup_.heartbeat));
  handler_.on_down(id_, cause.why, cause.on_purpose);
}

}  // namespace askbus::detail
