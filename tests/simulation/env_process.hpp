#pragma once

#include <askbus/rpc_env.hpp>

#include "manual_engine.hpp"
#include "process.hpp"
#include "remote/exchange.hpp"
#include "runtime/runtime.hpp"

namespace askbus::simulation {

/// A real RpcEnv and its real Exchange, on a stepped engine and simulated links.
class EnvProcess : public Process, remote::Network {
 public:
  EnvProcess(FakeNetwork& network, Machine& machine, EnvOptions options)
      : Process(network, machine, wire::Role::env, !options.listen.empty()) {
    options.log = [this](LogLevel, std::string_view line) { world().trace(self().name, " logs: ", line); };
    engine_->set_clock(world().now());
    const auto make_transport = [this](const std::shared_ptr<detail::Runtime>& runtime) {
      runtime_ = runtime.get();
      runtime->set_advertised_address(runtime->options().listen);
      exchange_.emplace(runtime, static_cast<remote::Network&>(*this), [this] { woken_ = true; });
      return exchange_->transport();
    };
    env_.emplace(std::move(options), detail::EnvParts{engine_, make_transport, self().incarnation});
  }

  RpcEnv& env() { return *env_; }
  detail::Runtime& runtime() { return *runtime_; }

 protected:
  /// Ends the env with no network. What it held shows up as handled or as dead letters, so the books still balance.
  void end_env() {
    engine_->set_clock(world().now());
    exchange_.reset();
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
      next = exchange_->work(world().now());
      busy = woken_;
      while (engine_->step()) busy = true;
    }
    if (exchange_->closed()) exit(Exit::bye);
    return std::min(std::max(next, world().now() + 50us), engine_->next_timer());
  }

  void on_hello(LinkId link, const LinkInfo& env) override {
    admit(link);
    on_welcome(link, env);
  }

  void on_welcome(LinkId link, const LinkInfo& far_end) override { exchange_->on_up(link, far_end, world().now()); }

  void on_frame(LinkId link, const wire::Frame& frame, std::string_view /*whole*/) override {
    if (const auto* echo = frame.as<wire::Sync>()) on_synced(TimePoint(Duration(echo->number)));
    exchange_->on_frame(link, frame, world().now());
  }

  void on_down(LinkId link, const Error& why, bool on_purpose) override {
    exchange_->on_down(link, why, on_purpose, world().now());
  }

  // Network
  LinkId dial(const std::string& address, wire::Role /*role*/) override { return start_dialling(address); }
  void hang_up(LinkId link) override { stop_dialling(link); }

  using Process::send;
  void send(LinkId link, const wire::Header& header, std::string_view payload) override {
    send(link, wire::encode_frame(header, payload).view());
  }

  bool woken_ = false;
  std::shared_ptr<testkit::ManualEngine> engine_ = std::make_shared<testkit::ManualEngine>();
  detail::Runtime* runtime_ = nullptr;
  std::optional<RpcEnv> env_;
  std::optional<remote::Exchange> exchange_;
};

}  // namespace askbus::simulation
