#pragma once

#include <askbus/rpc_env.hpp>

#include "api/env_parts.hpp"
#include "manual_engine.hpp"
#include "net/guest_list.hpp"
#include "process.hpp"
#include "remote/session/session_manager.hpp"

namespace askbus::simulation {

/// A real RpcEnv and its real SessionManager, on a stepped engine and simulated links.
class EnvProcess : public Process, DiallingDriver, detail::ShortcutDriver {
 public:
  EnvProcess(FakeNetwork& network, Machine& machine, EnvOptions options)
      : Process(network, machine, wire::Role::env, !options.listen.empty()) {
    options.log = [this](LogLevel, std::string_view line) { world().trace(self().name, " logs: ", line); };
    engine_->set_clock(world().now());
    const auto make_transport = [this](const std::shared_ptr<detail::Runtime>& runtime,
                                       std::shared_ptr<const detail::Mounts> mounts) {
      runtime_ = runtime.get();
      runtime->set_advertised_address(runtime->options().listen);
      sessions_.emplace(runtime, std::move(mounts), static_cast<DiallingDriver&>(*this),
                        static_cast<ShortcutDriver*>(this), [this] { woken_ = true; });
      return sessions_->transport();
    };
    env_.emplace(std::move(options), detail::EnvParts{engine_, make_transport, self().incarnation});
  }

  RpcEnv& env() { return *env_; }
  detail::Runtime& runtime() { return *runtime_; }

 protected:
  /// Ends the env with no network. What it held shows up as handled or as dead letters, so the books still balance.
  void end_env() {
    engine_->set_clock(world().now());
    sessions_.reset();
    env_.reset();
  }

  /// A broker has confirmed the env's lists up to that time.
  virtual void on_synced(TimePoint time) = 0;

 private:
  void begin_turn() override { engine_->set_clock(world().now()); }

  TimePoint end_turn() override {
    TimePoint next = never;
    for (bool busy = true; busy;) {
      woken_ = false;
      next = sessions_->work(world().now());
      busy = woken_;
      while (engine_->step()) busy = true;
    }
    if (sessions_->closed()) exit(Exit::bye);
    return std::min(std::max(next, world().now() + 50us), engine_->next_timer());
  }

  void on_hello(LinkId link, const LinkInfo& env) override {
    if (env.ticket != 0 && !(is_ring(link) ? ring_guests_ : guests_).admits(env, ""))
      return reject(link, {ErrorCode::denied, "it expects no such shortcut"});
    admit(link);
    on_welcome(link, env);
  }

  void on_welcome(LinkId link, const LinkInfo& far_end) override {
    if (far_end.ticket == 0) return sessions_->on_up(*this, link, far_end, world().now());
    LinkInfo info = far_end;
    if (is_ring(link)) info.features = 0;
    unused_shortcuts_.insert(link);
    sessions_->on_shortcut_up(*this, link, info, is_ring(link) ? ShortcutKind::ring : ShortcutKind::direct,
                              world().now());
  }

  void on_frame(LinkId link, const wire::Frame& frame, std::string_view /*whole*/) override {
    if (const auto* echo = frame.as<wire::Sync>()) on_synced(TimePoint(Duration(echo->number)));
    if (!frame.payload.empty()) network().shortcuts_used += unused_shortcuts_.erase(link);
    sessions_->on_frame(link, frame, world().now());
  }

  void on_silent(LinkId link, Duration silence) override { sessions_->on_silent(link, silence, world().now()); }

  void on_down(LinkId link, const Error& why, bool on_purpose) override {
    sessions_->on_down(link, why, on_purpose, world().now());
  }

  // DiallingDriver
  LinkId dial(const std::string& address, wire::Role /*role*/) override { return start_dialling(address); }
  void hang_up(LinkId link) override { close_link(link); }

  using Process::send;
  void send(LinkId link, const wire::Header& header, std::string_view payload) override {
    send(link, wire::encode_frame(header, payload).view(), Lane::to_receiver_of(header));
  }

  // ShortcutDriver
  [[nodiscard]] std::uint64_t host() const override { return machine().host; }
  [[nodiscard]] std::string_view public_key() const override { return {}; }
  std::uint64_t new_secret() override { return world().new_incarnation(); }
  void expect_call(const Ticket& ticket) override { guests_.add(ticket); }

  std::uint64_t expect_ring(const Ticket& ticket) override {
    if (!world().one_in(10)) ring_guests_.add(ticket);
    return 1;
  }

  void forget(const Ticket& ticket) override {
    guests_.remove(ticket);
    ring_guests_.remove(ticket);
  }

  Attempt join_ring(const Ticket& ticket, std::uint64_t /*number*/) override {
    if (world().one_in(10)) throw std::runtime_error("there is no shared memory");
    return {this, start_dialling(Machine{ticket.env}.address(), ticket.secret, true)};
  }

  Attempt call(const Ticket& ticket, const std::string& address, bool /*same_host*/) override {
    return {this, start_dialling(address, ticket.secret)};
  }

  net::GuestList guests_;
  net::GuestList ring_guests_;
  std::set<LinkId> unused_shortcuts_;
  bool woken_ = false;
  std::shared_ptr<testkit::ManualEngine> engine_ = std::make_shared<testkit::ManualEngine>();
  detail::Runtime* runtime_ = nullptr;
  std::optional<RpcEnv> env_;
  std::optional<detail::SessionManager> sessions_;
};

}  // namespace askbus::simulation
