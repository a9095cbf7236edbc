#pragma once

#include <askbus/rpc_env.hpp>

#include "api/env_parts.hpp"
#include "manual_engine.hpp"
#include "process.hpp"
#include "remote/session/session_manager.hpp"

namespace askbus::simulation {

/// A real RpcEnv and its real SessionManager, on a stepped engine and simulated links.
class EnvProcess : public Process, DiallingDriver {
 public:
  EnvProcess(FakeNetwork& network, Machine& machine, EnvOptions options)
      : Process(network, machine, wire::Role::env, !options.listen.empty()) {
    options.log = [this](LogLevel, std::string_view line) { world().trace(self().name, " logs: ", line); };
    engine_->set_clock(world().now());
    const auto make_transport = [this](const std::shared_ptr<detail::Runtime>& runtime,
                                       std::shared_ptr<const detail::Mounts> mounts) {
      runtime_ = runtime.get();
      runtime->set_advertised_address(runtime->options().listen);
      sessions_.emplace(runtime, std::move(mounts), static_cast<DiallingDriver&>(*this), nullptr,
                        [this] { woken_ = true; });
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
    admit(link);
    on_welcome(link, env);
  }

  void on_welcome(LinkId link, const LinkInfo& far_end) override {
    sessions_->on_up(*this, link, far_end, world().now());
  }

  void on_frame(LinkId link, const wire::Frame& frame, std::string_view /*whole*/) override {
    if (const auto* echo = frame.as<wire::Sync>()) on_synced(TimePoint(Duration(echo->number)));
    sessions_->on_frame(link, frame, world().now());
  }

  void on_silent(LinkId link, Duration silence) override { sessions_->on_silent(link, silence, world().now()); }

  void on_down(LinkId link, const Error& why, bool on_purpose) override {
    sessions_->on_down(link, why, on_purpose, world().now());
  }

  // LinkDriver
  LinkId dial(const std::string& address, wire::Role /*role*/) override { return start_dialling(address); }
  void hang_up(LinkId link) override { stop_dialling(link); }

  using Process::send;
  void send(LinkId link, const wire::Header& header, std::string_view payload) override {
    send(link, wire::encode_frame(header, payload).view(), Lane::to_receiver_of(header));
  }

  bool woken_ = false;
  std::shared_ptr<testkit::ManualEngine> engine_ = std::make_shared<testkit::ManualEngine>();
  detail::Runtime* runtime_ = nullptr;
  std::optional<RpcEnv> env_;
  std::optional<detail::SessionManager> sessions_;
};

}  // namespace askbus::simulation
