#pragma once

#include "cluster.hpp"
#include "counter.hpp"

namespace askbus::test::faults {

/// A server and its callers in the test's own process, with one shaped link that all the server's traffic crosses.
/// On the brokered route that is the server's link to the broker, so it is the broker that has to queue.
class ShapedCluster : public RoutedCluster {
 protected:
  /// Longer than anything takes on the slowest link.
  static constexpr Duration transfer_timeout = 10min;

  ShapedCluster() {
    // The short forms' fast heartbeats would be much of a slow link, and shorter than a long one's round trip.
    options.heartbeat = EnvOptions().heartbeat;
    options.inbox_limit = EnvOptions().inbox_limit;
    options.threads = 2;
  }

  /// Call it first.
  RpcEnv& start_server(const Shape& shape) {
    link_ = &start_proxy(shape);
    EnvOptions own = options;
    own.name = "server";
    if (GetParam() == Route::brokered) {
      link_->forward_to(options.brokers.front());
      own.brokers = {link_->address()};
      return start(own);
    }
    own.listen = "127.0.0.1:0";
    own.advertise = server_address_ = link_->address();
    RpcEnv& server = start(own);
    link_->forward_to(server.address());
    return server;
  }

  RpcEnv& start_caller() {
    EnvOptions own = options;
    own.name.clear();
    return start(own);
  }

  [[nodiscard]] Proxy& link() const { return *link_; }
  [[nodiscard]] std::string on_server(const std::string& path) const {
    return Uri{"server", server_address_, path}.to_string();
  }

  /// Expects that no session has ended, no link has been lost, and no message has been given up.
  void expect_no_break() {
    for (RpcEnv& env : envs_) {
      EXPECT_EQ(tally_of(env.setup_endpoint_ref("/user/counter")).sessions_ended, 0) << env.name();
      EXPECT_EQ(env.stats().links.lost, 0) << env.name();
      EXPECT_EQ(env.stats().dead_letters, 0) << env.name();
    }
  }

  void TearDown() override {
    if (link_ != nullptr) link_->reshape({});
    for (RpcEnv& env : envs_) env.shutdown();
  }

 private:
  /// Each env has a /user/counter.
  RpcEnv& start(const EnvOptions& own) {
    RpcEnv& env = envs_.emplace_back(own);
    env.setup_endpoint<Counter>("counter");
    return env;
  }

  Proxy* link_ = nullptr;
  std::string server_address_;
  std::list<RpcEnv> envs_;
};

}  // namespace askbus::test::faults
