// Runs one test in one env, direct, brokered, and on both kinds of shortcut.
#pragma once

#include <askbus/askbus.hpp>
#include <askbus/broker.hpp>

#include <gtest/gtest.h>

#include "support/route.hpp"

namespace askbus::test {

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
      if (client_ && on_shortcut_at_once) move_to(GetParam(), *client_, server_->name());
    }
    return *server_;
  }

  RpcEnv& client() {
    if (!is_local() && !client_) client_ = start(client_options);
    return is_local() ? server() : *client_;
  }

  /// One more env, with the same way to the server as the client has.
  std::unique_ptr<RpcEnv> start(EnvOptions options) {
    keep_to(GetParam(), options);
    // So that the server has no address, and its URIs look as they do through a broker.
    if (GetParam() == Route::introduced && options.name != server_options.name) options.listen = "127.0.0.1:0";
    if (GetParam() >= Route::brokered) {
      if (!broker_) broker_ = std::make_unique<Broker>(BrokerOptions{.listen = "127.0.0.1:0", .reconnect_grace = {}});
      options.brokers = {broker_->address()};
    }
    auto env = std::make_unique<RpcEnv>(std::move(options));
    if (server_ && on_shortcut_at_once) move_to(GetParam(), *env, server_->name());
    return env;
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

  /// False for a test that must see the first contact.
  bool on_shortcut_at_once = true;

 private:
  std::unique_ptr<Broker> broker_;
  std::unique_ptr<RpcEnv> server_;
  std::unique_ptr<RpcEnv> client_;
};

}  // namespace askbus::test

#define ON_ROUTES(Suite, ...) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(__VA_ARGS__), testing::PrintToStringParamName())

/// These run a suite on all routes, on those between two envs, or on the two kinds of listener.
#define ON_EVERY_ROUTE(Suite) \
  ON_ROUTES(Suite, Route::local, Route::direct, Route::brokered, Route::ring, Route::introduced)
#define ON_REMOTE_ROUTES(Suite) ON_ROUTES(Suite, Route::direct, Route::brokered, Route::ring, Route::introduced)
#define ON_ENV_AND_BROKER(Suite) ON_ROUTES(Suite, Route::direct, Route::brokered)
