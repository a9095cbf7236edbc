#pragma once

#include "net/listener.hpp"
#include "remote/session/session_manager.hpp"
#include "remote/zmq/broker_dialers.hpp"

namespace askbus::detail {

/// An env's ZeroMQ links: those that it dials, and those that come in. It belongs to the poll loop.
class ZmqDriver final : public LinkDriver, Dialer::Handler, net::Listener::Handler {
 public:
  /// Binds, if the env listens. Throws an Error with the cause.
  ZmqDriver(const Runtime& runtime, net::EventLoop& loop)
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

  /// Before the first poll().
  void report_to(SessionManager& sessions) { sessions_ = &sessions; }
  [[nodiscard]] const net::Listener* listener() const { return listener_.get(); }

  /// Reads the sockets, and does what is due.
  void poll(TimePoint now) {
    if (listener_) listener_->tick(now);
    loop_.poller.read();
    loop_.heap_pin.expire(now);
    if (now >= next_dialer_tick_) tick_dialers(now);
    next_listener_tick_ = listener_ ? listener_->tick(now) : never;
  }

  [[nodiscard]] TimePoint next_poll() const { return std::min(next_dialer_tick_, next_listener_tick_); }

  void close() {
    if (listener_) listener_->say_bye();
    listener_ = nullptr;
    brokers_ = {};
    dialers_.clear();
  }

  LinkId dial(const std::string& address, wire::Role role) override {
    const DialSetup setup{.address = HostPort::parse(address),
                          .self = self_,
                          .far_role = role,
                          .insecure = options_.insecure,
                          .heartbeat = options_.heartbeat,
                          .timeout = options_.peer_timeout,
                          .longest_pause = std::min(options_.reconnect_grace / 8, options_.heartbeat / 4)};
    return add_dialer(setup);
  }

  void hang_up(LinkId link) override { dialers_.erase(link); }

  void send(LinkId link, const wire::Header& header, std::string_view payload) override {
    wire::Buffer bytes = wire::encode_frame(header, payload);
    if (listener_ && !payload.empty()) listener_->tap_point().record(bytes.view());
    zmq::message_t frame = hand_over(std::move(bytes));
    const Lane lane = Lane::to_receiver_of(header);
    if (const auto dialer = dialers_.find(link); dialer != dialers_.end())
      return dialer->second->send(std::move(frame), lane);
    if (listener_) listener_->send(link, std::move(frame), lane);
  }

 private:
  static TimePoint clock_now() { return std::chrono::steady_clock::now(); }

  /// A large frame is not copied, and its memory goes back to the pool.
  static zmq::message_t hand_over(wire::Buffer bytes) {
    if (bytes.size() < smallest_pooled_frame) return zmq::message_t(bytes.view());
    struct Loan {
      wire::Buffer bytes;
      std::atomic<bool> lent = false;  // Orders the hand-over to libzmq's I/O thread where ThreadSanitizer can see it.
    };
    const auto give_back = [](void* /*data*/, void* loan) {
      std::unique_ptr<Loan>(static_cast<Loan*>(loan))->lent.exchange(false);
    };
    auto loan = std::make_unique<Loan>();
    loan->bytes = std::move(bytes);
    // NOLINTNEXTLINE(*-const-cast): libzmq only reads it
    zmq::message_t frame(const_cast<char*>(loan->bytes.view().data()), loan->bytes.size(), give_back, loan.get());
    loan.release()->lent = true;
    return frame;
  }

  LinkId add_dialer(const DialSetup& setup) {
    auto dialer = std::make_unique<Dialer>(loop_, setup, static_cast<Dialer::Handler&>(*this));
    if (setup.far_role == wire::Role::broker) brokers_.add(*dialer);
    on_tick_due();
    const LinkId id = dialer->id();
    dialers_[id] = std::move(dialer);
    return id;
  }

  void tick_dialers(TimePoint now) {
    next_dialer_tick_ = never;
    for (const auto& [id, dialer] : dialers_) {
      const TimePoint next = dialer->tick(now);  // First, since it may call on_tick_due().
      next_dialer_tick_ = std::min(next_dialer_tick_, next);
    }
  }

  // Dialer::Handler
  void on_up(LinkId link, const LinkInfo& far_end) override {
    if (const auto found = dialers_.find(link); found != dialers_.end() && far_end.role == wire::Role::broker) {
      const Dialer& dialer = *found->second;
      if (spares_.erase(link) > 0) sessions_->add_broker(link, dialer.setup().address.to_string());
      if (brokers_.came_up(dialer, far_end.incarnation)) spares_[add_dialer(dialer.setup())] = false;
    }
    sessions_->on_up(*this, link, far_end, clock_now());
  }

  [[nodiscard]] bool may_use(const Dialer& dialer, const net::IpAddress& address) const override {
    return dialer.setup().far_role != wire::Role::broker ||
           brokers_.may_use(dialer, address, spares_.contains(dialer.id()));
  }
  void on_frame(LinkId link, const wire::Frame& frame) override {
    if (listener_ && frame.as<wire::SessionHeader>() != nullptr && !frame.payload.empty())
      listener_->tap_point().record(frame);
    sessions_->on_frame(link, frame, clock_now());
  }
  void on_down(LinkId link, const Error& why, bool on_purpose) override {
    const auto spare = spares_.find(link);
    if (spare == spares_.end()) return sessions_->on_down(link, why, on_purpose, clock_now());
    if (why.code() != ErrorCode::unreachable && !std::exchange(spare->second, true)) loop_.log.warning(why.what());
  }
  void on_silent(LinkId link, Duration silence) override { sessions_->on_silent(link, silence, clock_now()); }
  void on_tick_due() override { next_dialer_tick_ = {}; }

  // Listener::Handler
  void on_hello(LinkId link, const LinkInfo& env) override {
    listener_->admit(link);
    on_up(link, env);
  }

  void on_frame(LinkId link, const wire::Frame& frame, zmq::message_t& /*whole*/) override { on_frame(link, frame); }

  void on_closed(LinkId link, const LinkInfo& env, bool on_purpose) override {
    on_down(link, {ErrorCode::unreachable, concat("the connection from env ", quote(env.name), " closed")}, on_purpose);
  }

  const EnvOptions& options_;
  const LinkInfo self_;
  net::EventLoop& loop_;
  SessionManager* sessions_ = nullptr;
  std::unique_ptr<net::Listener> listener_;
  std::unordered_map<LinkId, std::unique_ptr<Dialer>> dialers_;
  BrokerDialers brokers_;
  std::map<LinkId, bool> spares_;  // They have yet to find a broker. Each with whether it has logged a refusal.
  TimePoint next_dialer_tick_;
  TimePoint next_listener_tick_;
};

}  // namespace askbus::detail
