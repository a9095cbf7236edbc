// How an env joins a broker or another env, whose name it gets, and what its endpoints hear of that.
#include <gmock/gmock.h>
#include <zmq.hpp>

#include <future>
#include <latch>

#include "support/errors.hpp"
#include "support/greetings.hpp"
#include "support/own_address.hpp"
#include "support/proxy.hpp"
#include "support/routes.hpp"
#include "wire/frame.hpp"

namespace askbus::test::connecting_test {
namespace {

using namespace greetings;
using namespace std::chrono_literals;
using testkit::Probe;
using enum ErrorCode;

struct Connected {
  EnvId peer;
};

struct Disconnected {
  EnvId peer;
};

/// Passes each network event on to a probe.
struct Lookout : RpcEndpoint {
  explicit Lookout(RpcEndpointRef probe) : probe(std::move(probe)) {}
  void on_connected(const EnvId& peer) const { probe.send(Connected{peer}); }
  void on_disconnected(const EnvId& peer) const { probe.send(Disconnected{peer}); }
  void on_network_error(const Error& error) const { probe.send(error); }
  RpcEndpointRef probe;
};

struct Events : Probe<Connected, Disconnected, Error> {
  explicit Events(RpcEnv& env) : Probe(env), lookout(env.setup_endpoint<Lookout>("lookout", ref())) {}

  /// Nothing is left to take, of all that the env has reported so far.
  void expect_no_more() {
    EXPECT_TRUE(fails(lookout.ask("this queues behind the events"), unhandled));
    ref().send(Error(cancelled, "the end"));
    EXPECT_STREQ(expect<Error>().what(), "the end");
  }

  RpcEndpointRef lookout;
};

/// A loopback address at which nothing listens yet.
std::string vacant_address() { return Broker({.listen = own_address()}).address(); }

std::string greet(RpcEnv& from, const std::string& uri) {
  return from.wait_for_endpoint(uri, 1min).ask<Greet>("leo").get();
}

class EnvNames : public testing::Test {
 protected:
  EnvOptions named(std::string name) const {
    return {.name = std::move(name), .brokers = {address_}, .heartbeat = 50ms, .log = no_log};
  }

  /// Takes the name as an env would, and then does nothing: it answers no ping and says no goodbye.
  zmq::socket_t register_and_hang(std::string_view name, Duration timeout) {
    zmq::socket_t socket(context_, zmq::socket_type::dealer);
    socket.set(zmq::sockopt::linger, 0);
    socket.connect("tcp://" + address_);
    const wire::Hello hello{.name = name, .incarnation = 1, .timeout_ms = wire::to_milliseconds(timeout)};
    socket.send(zmq::buffer(wire::encode_frame(hello).view()), zmq::send_flags::none);
    zmq::message_t answer;
    EXPECT_TRUE(socket.recv(answer) && wire::decode_frame(answer.to_string_view()).as<wire::Welcome>() != nullptr);
    return socket;
  }

  void expect_name_to_be_free() {
    RpcEnv shop(named("shop"));
    shop.setup_endpoint<Greeter>("greeter");
    RpcEnv customer(named(""));
    EXPECT_EQ(greet(customer, "askbus://shop/user/greeter"), "Hello, leo");
  }

  std::optional<Broker> broker_{std::in_place, BrokerOptions{.listen = own_address(), .log = no_log}};
  const std::string address_ = broker_->address();
  zmq::context_t context_;
};

TEST_F(EnvNames, AreGeneratedIfEmptyAndCheckedIfNot) {
  EXPECT_NE(RpcEnv(named("")).name(), RpcEnv(named("")).name());
  EXPECT_TRUE(throws([&] { RpcEnv env(named("a@b")); }, invalid_argument, {"\"a@b\" is not a valid env name"}));
}

TEST_F(EnvNames, StayWithALiveEnvAndAreFreeOnceItHasShutDown) {
  {
    RpcEnv shop(named("shop"));
    shop.setup_endpoint<Greeter>("greeter");
    EXPECT_TRUE(throws([&] { RpcEnv second(named("shop")); }, name_taken, {"\"shop\"", address_}));
    RpcEnv customer(named(""));
    EXPECT_EQ(customer.setup_endpoint_ref("askbus://shop/user/greeter").env_id(), shop.id());
  }
  expect_name_to_be_free();
}

TEST_F(EnvNames, GoBackToAnEnvWhoseProcessCrashed) {
  register_and_hang("shop", 1h).close();
  expect_name_to_be_free();
}

TEST_F(EnvNames, GoBackToAnEnvWhoseMachineCrashedOnceTheOldLinkTimesOut) {
  const zmq::socket_t never_closed = register_and_hang("shop", 200ms);
  expect_name_to_be_free();
}

TEST_F(EnvNames, ThatWereTakenDuringAnOutageAreReportedAndTriedForAgain) {
  Proxy way;
  way.forward_to(address_);
  EnvOptions options = named("shop");
  options.brokers = {way.address()};
  RpcEnv shop(options);
  shop.setup_endpoint<Greeter>("greeter");
  Events events(shop);
  way.refuse(true);
  broker_.reset();
  EXPECT_TRUE(is_error(events.expect<Error>(), unreachable, {way.address()}));
  broker_.emplace(BrokerOptions{.listen = address_, .log = no_log});
  {
    const RpcEnv usurper(named("shop"));
    way.refuse(false);
    EXPECT_TRUE(is_error(events.expect<Error>(), name_taken, {"\"shop\""}));
  }
  RpcEnv customer(named(""));
  EXPECT_EQ(greet(customer, "askbus://shop/user/greeter"), "Hello, leo");
}

using NetworkHooks = Routes;
ON_REMOTE_ROUTES(NetworkHooks);

TEST_P(NetworkHooks, RunOnceASessionOnBothSidesWhenTheClientLeaves) {
  on_shortcut_at_once = false;
  Events at_server(server());
  server().setup_endpoint<Greeter>("greeter");
  for (int session = 0; session < 2; ++session) {
    auto visitor = start(client_options);
    const EnvId id = visitor->id();
    {
      Events at_visitor(*visitor);
      for (int i = 0; i < 3; ++i) greet(*visitor, uri("/user/greeter"));
      move_to(GetParam(), *visitor, server().name());
      EXPECT_EQ(at_visitor.expect<Connected>().peer, server().id());
      at_visitor.expect_no_more();
    }
    EXPECT_EQ(at_server.expect<Connected>().peer, id);
    at_server.expect_no_more();
    visitor = nullptr;
    EXPECT_EQ(at_server.expect<Disconnected>().peer, id);
  }
  at_server.expect_no_more();
}

TEST_P(NetworkHooks, RunOnceInClientModeWhenTheServerLeaves) {
  Events at_client(client());
  serve<Greeter>({.name = "greeter"});
  server().shutdown();
  server().await_termination();
  EXPECT_EQ(at_client.expect<Connected>().peer, server().id());
  EXPECT_EQ(at_client.expect<Disconnected>().peer, server().id());
  at_client.expect_no_more();
}

TEST(NetworkHooksOfTwoServers, RunOnceThoughEachDialsTheOther) {
  RpcEnv left({.name = "left", .listen = "127.0.0.1:0", .log = no_log});
  RpcEnv right({.name = "right", .listen = "127.0.0.1:0", .log = no_log});
  Events at_left(left);
  Events at_right(right);
  when_all(left.async_setup_endpoint_ref(right.address(), "lookout"),
           right.async_setup_endpoint_ref(left.address(), "lookout"))
      .get();
  EXPECT_EQ(at_left.expect<Connected>().peer, right.id());
  EXPECT_EQ(at_right.expect<Connected>().peer, left.id());
  at_left.expect_no_more();
  at_right.expect_no_more();
}

TEST(StartOrder, LetsTheConstructorWaitForItsBrokerAndReturnRegistered) {
  const std::string address = vacant_address();
  auto starting = std::async(std::launch::async, [&] {
    return std::make_unique<RpcEnv>(EnvOptions{.name = "early", .brokers = {address}, .connect_timeout = 10min});
  });
  EXPECT_EQ(starting.wait_for(50ms), std::future_status::timeout);
  const Broker broker({.listen = address, .reconnect_grace = {}});
  const std::unique_ptr<RpcEnv> early = starting.get();
  const RpcEndpointRef greeter = early->setup_endpoint<Greeter>("greeter");
  EXPECT_EQ(RpcEnv({.brokers = {address}}).setup_endpoint_ref(greeter.uri()), greeter);
}

TEST(StartOrder, LetsAnEnvConnectInTheBackgroundAndAskMeanwhile) {
  const std::string address = vacant_address();
  RpcEnv early({.brokers = {address}, .connect_in_background = true, .connect_timeout = 10min, .log = no_log});
  const auto found = early.async_wait_for_endpoint("askbus://late/user/greeter", 10min);
  EXPECT_EQ(early.setup_endpoint<Greeter>("own").ask<Greet>("me").get(), "Hello, me");
  const Broker broker({.listen = address});
  RpcEnv late({.name = "late", .brokers = {address}});
  late.setup_endpoint<Greeter>("greeter");
  EXPECT_EQ(found.get().ask<Greet>("leo").get(), "Hello, leo");
}

TEST(StartOrder, LetsAClientStartBeforeItsServer) {
  const std::string address = vacant_address();
  RpcEnv early({.log = no_log});
  Events events(early);
  const auto found = early.async_wait_for_endpoint(Uri{"late", address, "/user/greeter"}.to_string(), 10min);
  EXPECT_TRUE(is_error(events.expect<Error>(), unreachable, {address, "refused"}));
  RpcEnv late({.name = "late", .listen = address});
  late.setup_endpoint<Greeter>("greeter");
  EXPECT_EQ(found.get().ask<Greet>("leo").get(), "Hello, leo");
}

TEST(StartOrder, NeedsOnlyOneOfTheBrokersToBeUp) {
  const Broker broker({.listen = "127.0.0.1:0"});
  EXPECT_NO_THROW(RpcEnv({.brokers = {vacant_address(), broker.address()}, .log = no_log}));
}

TEST(FailedStart, NamesTheBrokerAndTheSettingOnceConnectTimeoutHasPassed) {
  const std::string address = vacant_address();
  const auto began = std::chrono::steady_clock::now();
  EXPECT_TRUE(throws([&] { RpcEnv env({.name = "lonely", .brokers = {address}, .connect_timeout = 100ms}); },
                     unreachable, {"\"lonely\"", "the broker at " + address, "100 ms, connect_timeout"}));
  EXPECT_GE(std::chrono::steady_clock::now() - began, 100ms);
}

TEST(FailedStart, NamesAPortInUse) {
  const RpcEnv first({.listen = "127.0.0.1:0"});
  try {
    const RpcEnv second({.listen = first.address()});
    ADD_FAILURE() << "two envs listen at one address";
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::AllOf(testing::HasSubstr(first.address()), testing::HasSubstr("in use")));
  }
}

TEST(FailedStart, SaysAtOnceIfAnEnvWasTakenForABrokerOrABrokerForAnEnv) {
  const Broker broker({.listen = "127.0.0.1:0"});
  RpcEnv server({.listen = "127.0.0.1:0", .connect_timeout = forever, .log = no_log});
  EXPECT_TRUE(throws([&] { RpcEnv env({.brokers = {server.address()}, .connect_timeout = forever}); }, invalid_argument,
                     {"it is an env"}));
  EXPECT_TRUE(fails(server.async_setup_endpoint_ref(broker.address(), "a"), invalid_argument, {"it is a broker"}));
}

struct Stuck : RpcEndpoint {
  using Handles = Messages<Greet>;
  explicit Stuck(std::latch* entered, std::shared_future<void> released)
      : entered(entered), released(std::move(released)) {}
  std::string receive_and_reply(const Greet& greet) const {
    entered->count_down();
    released.wait();
    return greet.name;
  }
  std::latch* entered;
  std::shared_future<void> released;
};

using BlockedWorkers = Routes;
ON_REMOTE_ROUTES(BlockedWorkers);

TEST_P(BlockedWorkers, DoNotKeepAnEnvFromAnsweringHeartbeats) {
  server_options.threads = 2;
  server_options.heartbeat = client_options.heartbeat = 50ms;
  client_options.peer_timeout = 1500ms;
  Events at_client(client());
  std::latch entered(2);
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future().share();
  const auto replies = when_all(serve<Stuck>({.name = "one"}, &entered, released).ask<Greet>("1"),
                                serve<Stuck>({.name = "two"}, &entered, released).ask<Greet>("2"));
  entered.wait();
  EXPECT_FALSE(replies.wait_for(client_options.peer_timeout + 4 * client_options.heartbeat));
  EXPECT_EQ(client().setup_endpoint_ref(uri("/user/one")).name(), "one");
  release.set_value();
  EXPECT_EQ(replies.get(), std::tuple("1", "2"));
  at_client.expect<Connected>();
  at_client.expect_no_more();
}

}  // namespace
}  // namespace askbus::test::connecting_test
