// Runs one test in one env, direct and brokered.
#pragma once

#include <askbus/askbus.hpp>
#include <askbus/broker.hpp>

#include <gtest/gtest.h>

namespace askbus::test {

enum class Route : std::uint8_t { local, direct, brokered };

inline std::ostream& operator<<(std::ostream& out, Route route) {
  return out << (route == Route::local ? "local" : route == Route::direct ? "direct" : "brokered");
}

inline void no_log(LogLevel /*level*/, std::string_view /*line*/) {}

/// A server env and a client env, which on the local route are the same. Each starts when it is first used, so a test
/// can change the options before that. Whatever its endpoints refer to must outlive the fixture, or stop() it first.
class Routes : public testing::TestWithParam<Route> {
 protected:
  [[nodiscard]] static bool is_local() { return GetParam() == Route::local; }

  RpcEnv& server() {
    if (!server_) {
      if (GetParam() == Route::direct) server_options.listen = "127.0.0.1:0";
      server_ = start(server_options);
    }
    return *server_;
  }

  RpcEnv& client() {
    if (!is_local() && !client_) client_ = start(client_options);
    return is_local() ? server() : *client_;
  }

  /// One more env, with the same way to the server as the client has.
  std::unique_ptr<RpcEnv> start(EnvOptions options) {
    if (GetParam() == Route::brokered) {
      if (!broker_) broker_ = std::make_unique<Broker>(BrokerOptions{.listen = "127.0.0.1:0", .reconnect_grace = {}});
      options.brokers = {broker_->address()};
    }
    return std::make_unique<RpcEnv>(std::move(options));
  }

  /// The URI by which the client reaches `path` in the server.
  std::string uri(const std::string& path) { return Uri{server().name(), server().address(), path}.to_string(); }

  /// Sets an endpoint up in the server, and returns the client's ref to it.
  template <class T, class... Arguments>
  RpcEndpointRef serve(EndpointOptions options, Arguments&&... arguments) {
    const auto ref = server().template setup_endpoint<T>(std::move(options), std::forward<Arguments>(arguments)...);
    return client().setup_endpoint_ref(uri(ref.path()));
  }

  void stop() {
    client_ = nullptr;
    server_ = nullptr;
  }

  EnvOptions server_options{.name = "server", .log = no_log};
  EnvOptions client_options{.name = "client", .log = no_log};

 private:
  std::unique_ptr<Broker> broker_;
  std::unique_ptr<RpcEnv> server_;
  std::unique_ptr<RpcEnv> client_;
};

}  // namespace askbus::test

/// Runs a suite that derives from Routes on all three routes, or on the two that cross the network.
#define ON_EVERY_ROUTE(Suite)                                                                      \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Route::local, Route::direct, Route::brokered), \
                           testing::PrintToStringParamName())
#define ON_REMOTE_ROUTES(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Route::direct, Route::brokered), testing::PrintToStringParamName())
