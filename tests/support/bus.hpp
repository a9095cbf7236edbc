#pragma once

#include <askbus/askbus.hpp>
#include <askbus/broker.hpp>

#include "support/routes.hpp"

namespace askbus::test {

/// A broker in this process that can be stopped and started again on its port, and envs on it. Unless
/// it is told otherwise it allows no shortcuts, which would hide what becomes of it.
class Bus {
 public:
  explicit Bus(BrokerOptions options = {.reconnect_grace = {}, .shortcuts = false}) : options_(std::move(options)) {
    options_.listen = "127.0.0.1:0";
    options_.log = no_log;
    start();
    options_.listen = broker_->address();
  }

  [[nodiscard]] const std::string& address() const { return options_.listen; }
  void stop() { broker_.reset(); }
  void start() { broker_.emplace(options_); }

  [[nodiscard]] std::unique_ptr<RpcEnv> env(EnvOptions options = {}) const {
    options.brokers.push_back(address());
    options.threads = 2;
    if (!options.log) options.log = no_log;
    return std::make_unique<RpcEnv>(std::move(options));
  }

 private:
  BrokerOptions options_;
  std::optional<Broker> broker_;
};

}  // namespace askbus::test
