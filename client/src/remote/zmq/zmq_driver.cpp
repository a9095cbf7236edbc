#include "remote/zmq/zmq_driver.hpp"
#include "net/message.hpp"

namespace askbus::detail {
namespace {

TimePoint steady_now() { return std::chrono::steady_clock::now(); }

}  // namespace

ZmqDriver::ZmqDriver(const Runtime& runtime, net::EventLoop& loop)
    : options_(runtime.options()),
      self_{.name = runtime.id().name,
            .incarnation = runtime.id().incarnation,
            .max_message_size = options_.max_message_size,
            .features = wire::env_features},
      loop_(loop) {
  if (options_.listen.empty()) return;
  listener_ = std::make_unique<net::Listener>(loop, options_.listen, options_.insecure, self_,
                                              static_cast<net::Listener::Handler&>(*this));
}

void ZmqDriver::poll(TimePoint now) {
  if (listener_) listener_->tick(now);
  loop_.poller.read();
  loop_.heap_pin.expire(now);
  if (now >= next_dialer_tick_) tick_dialers(now);
  if (listener_) listener_->admit_taps();
  next_listener_tick_ = listener_ ? listener_->tick(now) : never;
}

void ZmqDriver::close() {
  if (listener_) listener_->say_bye();
  listener_ = nullptr;
  brokers_ = {};
  dialers_.clear();
}

LinkId ZmqDriver::dial(const Ticket& ticket, const std::string& address, bool same_host) {
  DialSetup setup = setup_for(address, wire::Role::env);
  setup.self.ticket = ticket.secret;
  setup.server_key = ticket.key;
  setup.loopback_too = same_host;
  return add_dialer(setup);
}

void ZmqDriver::hang_up(LinkId link) {
  hung_up_.insert(link);
  on_tick_due();
}

void ZmqDriver::send_shared(LinkId link, const wire::Header& header, std::string_view own,
                            const wire::SharedSpan& shared) {
  const Lane lane = Lane::to_receiver_of(header);
  const auto dialer = dialers_.find(link);
  const bool is_dialled = dialer != dialers_.end();
  const bool is_tapped = listener_ && listener_->has_taps();
  if (is_dialled && !shared.empty() && !is_tapped)
    return dialer->second->send({wire::encode_frame(header, own).view(), shared}, lane);

  wire::Buffer bytes = wire::encode_frame(header, own, shared.bytes);
  if (listener_ && own.size() + shared.size() > 0) listener_->tap_point().record(bytes.view());
  zmq::message_t frame = net::to_message(std::move(bytes));
  if (is_dialled) return dialer->second->send(OutgoingFrame(std::move(frame)), lane);
  if (listener_) listener_->send(link, std::move(frame), lane);
}

void ZmqDriver::record(const wire::Frame& frame) const {
  if (listener_ && frame.as<wire::SessionHeader>() != nullptr && !frame.payload.empty())
    listener_->tap_point().record(frame);
}

DialSetup ZmqDriver::setup_for(const std::string& address, wire::Role role) const {
  return {.address = HostPort::parse(address),
          .self = self_,
          .far_role = role,
          .insecure = options_.insecure,
          .heartbeat = options_.heartbeat,
          .timeout = options_.peer_timeout,
          .longest_pause = std::min(options_.reconnect_grace / 8, options_.heartbeat / 4)};
}

LinkId ZmqDriver::add_dialer(const DialSetup& setup) {
  auto dialer = std::make_unique<Dialer>(loop_, setup, static_cast<Dialer::Handler&>(*this));
  if (setup.far_role == wire::Role::broker) brokers_.add(*dialer);
  on_tick_due();
  const LinkId id = dialer->id();
  dialers_[id] = std::move(dialer);
  return id;
}

void ZmqDriver::tick_dialers(TimePoint now) {
  next_dialer_tick_ = never;
  for (const LinkId link : std::exchange(hung_up_, {})) {
    if (dialers_.erase(link) == 0 && listener_) listener_->dismiss(link);
  }
  for (const auto& [id, dialer] : dialers_) {
    const TimePoint next = dialer->tick(now);  // First, since it may call on_tick_due().
    next_dialer_tick_ = std::min(next_dialer_tick_, next);
  }
}

void ZmqDriver::on_up(LinkId link, const LinkInfo& far_end) {
  if (hung_up_.contains(link)) return;
  if (far_end.ticket != 0) return sessions_->on_shortcut_up(*this, link, far_end, ShortcutKind::direct, steady_now());
  if (const auto found = dialers_.find(link); found != dialers_.end() && far_end.role == wire::Role::broker) {
    const Dialer& dialer = *found->second;
    if (spares_.erase(link) > 0) sessions_->add_broker(link, dialer.setup().address.to_string());
    if (brokers_.came_up(dialer, far_end.incarnation)) spares_[add_dialer(dialer.setup())] = false;
  }
  sessions_->on_up(*this, link, far_end, steady_now());
}

bool ZmqDriver::may_use(const Dialer& dialer, const net::IpAddress& address) const {
  if (dialer.setup().far_role == wire::Role::broker)
    return brokers_.may_use(dialer, address, spares_.contains(dialer.id()));
  return dialer.setup().loopback_too || !(address.loopback || address.wildcard);
}

void ZmqDriver::on_frame(LinkId link, const wire::Frame& frame) {
  record(frame);
  sessions_->on_frame(link, frame, steady_now());
}

void ZmqDriver::on_down(LinkId link, const Error& why, bool on_purpose) {
  if (hung_up_.contains(link)) return;
  const auto spare = spares_.find(link);
  if (spare == spares_.end()) return sessions_->on_down(link, why, on_purpose, steady_now());
  if (why.code() != ErrorCode::unreachable && !std::exchange(spare->second, true)) loop_.log.warning(why.what());
}

void ZmqDriver::on_silent(LinkId link, Duration silence) { sessions_->on_silent(link, silence, steady_now()); }

void ZmqDriver::on_hello(LinkId link, const LinkInfo& env) {
  listener_->admit(link);
  on_up(link, env);
}

void ZmqDriver::on_closed(LinkId link, const LinkInfo& env, bool on_purpose) {
  on_down(link, {ErrorCode::unreachable, concat("the connection from env ", quote(env.name), " closed")}, on_purpose);
}

}  // namespace askbus::detail
