#pragma once

#include "net/listener.hpp"
#include "remote/session/session_manager.hpp"
#include "remote/zmq/broker_dialers.hpp"

namespace askbus::detail {

/// An env's ZeroMQ links: those that it dials, and those that come in. It belongs to the poll loop.
class ZmqDriver final : public DiallingDriver, Dialer::Handler, net::Listener::Handler {
 public:
  /// Binds, if the env listens. Throws an Error with the cause.
  ZmqDriver(const Runtime& runtime, net::EventLoop& loop);

  /// Before the first poll().
  void report_to(SessionManager& sessions) { sessions_ = &sessions; }
  [[nodiscard]] net::Listener* listener() const { return listener_.get(); }

  /// Reads the sockets, and does what is due.
  void poll(TimePoint now);

  [[nodiscard]] TimePoint next_poll() const { return std::min(next_dialer_tick_, next_listener_tick_); }

  void close();

  LinkId dial(const std::string& address, wire::Role role) override { return add_dialer(setup_for(address, role)); }

  /// As ShortcutDriver::call().
  LinkId dial(const Ticket& ticket, const std::string& address, bool same_host);

  void hang_up(LinkId link) override;
  void send(LinkId link, const wire::Header& header, std::string_view payload) override {
    send_shared(link, header, payload, {});
  }
  void send_shared(LinkId link, const wire::Header& header, std::string_view own,
                   const wire::SharedSpan& shared) override;

  /// For the env's own taps.
  void record(const wire::Frame& frame) const;

 private:
  [[nodiscard]] DialSetup setup_for(const std::string& address, wire::Role role) const;
  LinkId add_dialer(const DialSetup& setup);
  void tick_dialers(TimePoint now);

  // Dialer::Handler
  void on_up(LinkId link, const LinkInfo& far_end) override;
  [[nodiscard]] bool may_use(const Dialer& dialer, const net::IpAddress& address) const override;
  void on_frame(LinkId link, const wire::Frame& frame) override;
  void on_down(LinkId link, const Error& why, bool on_purpose) override;
  void on_silent(LinkId link, Duration silence) override;
  void on_tick_due() override { next_dialer_tick_ = {}; }

  // Listener::Handler
  void on_hello(LinkId link, const LinkInfo& env) override;
  void on_frame(LinkId link, const wire::Frame& frame, zmq::message_t& /*whole*/) override { on_frame(link, frame); }
  void on_closed(LinkId link, const LinkInfo& env, bool on_purpose) override;

  const EnvOptions& options_;
  const LinkInfo self_;
  net::EventLoop& loop_;
  SessionManager* sessions_ = nullptr;
  std::unique_ptr<net::Listener> listener_;
  std::map<LinkId, std::unique_ptr<Dialer>> dialers_;  // One may be added while another is being ticked.
  BrokerDialers brokers_;
  std::map<LinkId, bool> spares_;  // They have yet to find a broker. Each with whether it has logged a refusal.
  std::set<LinkId> hung_up_;       // Until the next tick, since a frame of theirs may be in hand.
  TimePoint next_dialer_tick_;
  TimePoint next_listener_tick_;
};

}  // namespace askbus::detail
