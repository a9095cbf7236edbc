// Parsing addresses and URIs, and looking endpoints up by them.
#include <fstream>

#include "support/errors.hpp"
#include "support/greetings.hpp"
#include "support/routes.hpp"

namespace askbus::test::address_test {
namespace {

using namespace greetings;
using namespace std::chrono_literals;
using enum ErrorCode;
using Refusals = std::initializer_list<std::pair<std::string, std::string_view>>;

std::string in_quotes(const std::string& text) { return '"' + text + '"'; }

TEST(Addresses, AreAHostNameOrAnIpAddressAndAPort) {
  EXPECT_EQ(HostPort::parse("[::1]:7450"), (HostPort{"::1", 7450}));
  EXPECT_EQ(HostPort::parse("node-1.example:65535"), (HostPort{"node-1.example", 65535}));
  for (const char* text : {"127.0.0.1:0", "localhost:1", "[fe80::1%eth0]:80", "*:7450"})
    EXPECT_EQ(HostPort::parse(text).to_string(), text);
}

TEST(Addresses, ThatAreMalformedAreQuotedBackWithTheCause) {
  for (const auto& [text, cause] : Refusals{{"", "HOST:PORT"},
                                            {"localhost", "HOST:PORT"},
                                            {"[::1]", "HOST:PORT"},
                                            {"::1:7450", "[IPV6]:PORT"},
                                            {"[::1:7450", "[IPV6]:PORT"},
                                            {":7450", "the host is missing"},
                                            {"[]:7450", "the host is missing"},
                                            {"a b:7450", "not a name or an IP address"},
                                            {"localhost:", "0 to 65535"},
                                            {"localhost:65536", "0 to 65535"},
                                            {"localhost:4294967297", "0 to 65535"},
                                            {"localhost:-1", "0 to 65535"},
                                            {"localhost:80 ", "0 to 65535"}}) {
    EXPECT_TRUE(throws([&] { return HostPort::parse(text); }, invalid_argument, {in_quotes(text), cause}));
  }
}

TEST(Addresses, ThatAreMalformedStopAnEnvFromStarting) {
  const std::string bad = "127.0.0.1:70000";
  for (const EnvOptions& options : {EnvOptions{.listen = bad}, EnvOptions{.brokers = {bad}},
                                    EnvOptions{.listen = "127.0.0.1:0", .advertise = bad}}) {
    EXPECT_TRUE(throws([&] { RpcEnv env(options); }, invalid_argument, {in_quotes(bad), "65535"}));
  }
}

TEST(Uris, HaveThreeFormsThatPrintAsTheyWereWritten) {
  const std::initializer_list<std::pair<const char*, Uri>> forms{
      {"/user/a/b", {"", "", "/user/a/b"}},
      {"askbus://shop/user/é ü:@", {"shop", "", "/user/é ü:@"}},
      {"askbus.tcp://shop@[::1]:7450/user/worker-*", {"shop", "[::1]:7450", "/user/worker-*"}}};
  for (const auto& [text, uri] : forms) {
    EXPECT_EQ(Uri::parse(text), uri);
    EXPECT_EQ(uri.to_string(), text);
  }
}

TEST(Uris, ResolveDotsAndStartFromABaseOnlyIfRelative) {
  EXPECT_EQ(Uri::parse("../b/./c", "/user/a").path, "/user/b/c");
  EXPECT_EQ(Uri::parse("/user/b", "/user/a").path, "/user/b");
  EXPECT_EQ(Uri::parse("askbus://shop/user/a/../b", "/user/c").to_string(), "askbus://shop/user/b");
}

TEST(Uris, AreTheSameWithAFinalSlash) {
  for (const std::string text : {"/user", "/user/a/*", "b", ".", "..", "../b", "askbus://shop/user/a",
                                 "askbus.tcp://shop@[::1]:7450/user/a", "cluster://default/work"}) {
    EXPECT_EQ(Uri::parse(text + "/", "/user/a"), Uri::parse(text, "/user/a")) << text;
  }
}

TEST(Uris, ThatAreMalformedAreQuotedBackWithTheCause) {
  RpcEnv env;
  for (const auto& [text, cause] : Refusals{{"", "the path is missing"},
                                            {"greeter", "only in a selection"},
                                            {"http://shop/user/a", "must start with askbus://"},
                                            {"askbus://shop", "the path is missing"},
                                            {"askbus:///user/a", "not a valid env name"},
                                            {"askbus://shop@localhost:1/user/a", "askbus.tcp://ENV@HOST:PORT"},
                                            {"askbus.tcp://localhost:1/user/a", "askbus.tcp://ENV@HOST:PORT"},
                                            {"askbus.tcp://shop@localhost/user/a", "HOST:PORT"},
                                            {"askbus.tcp://shop@localhost:65536/user/a", "0 to 65535"},
                                            {"/user//a", "empty segment"},
                                            {"/user/a//", "empty segment"},
                                            {"askbus://shop/", "the path is missing"},
                                            {"cluster://default/", "CLUSTER/SERVICE"},
                                            {"cluster://default/work//", "not a valid service name"},
                                            {"/user/a#1", "not a valid endpoint name"},
                                            {"/user/../..", "above the root"},
                                            {"/user/..", "the root is not an endpoint"},
                                            {"/user/" + std::string(256, 'a'), "longer than 255"},
                                            {"/user/a*", "use select()"}}) {
    EXPECT_TRUE(throws([&] { return env.setup_endpoint_ref(text); }, invalid_argument, {in_quotes(text), cause}));
  }
  EXPECT_TRUE(throws([] { return Uri::parse("/user/a\n"); }, invalid_argument, {R"("/user/a\x0a")"}));
}

using Lookup = Routes;
ON_EVERY_ROUTE(Lookup);

TEST_P(Lookup, GivesTheRefThatSettingUpGave) {
  const RpcEndpointRef greeter = server().setup_endpoint<Greeter>("greeter");
  const RpcEndpointRef found = client().async_setup_endpoint_ref(uri("/user/greeter")).get();
  EXPECT_EQ(found, greeter);
  EXPECT_EQ(found.uri(), greeter.uri());
  EXPECT_EQ(found.name(), "greeter");
  EXPECT_EQ(found.env_id(), server().id());
}

TEST_P(Lookup, IgnoresAFinalSlash) {
  const RpcEndpointRef greeter = server().setup_endpoint<Greeter>("greeter");
  const std::string slashed = uri("/user/greeter") + "/";
  EXPECT_EQ(client().setup_endpoint_ref(slashed).uri(), greeter.uri());
  EXPECT_EQ(client().wait_for_endpoint(slashed, forever), greeter);
  EXPECT_EQ(client().select(slashed).ask<Greet>("leo").get(), "Hello, leo");
}

TEST_P(Lookup, OfAMissingNameFailsWithTheWholeUri) {
  const std::string missing = uri("/user/no/such");
  EXPECT_TRUE(throws([&] { return client().setup_endpoint_ref(missing); }, not_found, {missing}));
  EXPECT_TRUE(fails(client().async_setup_endpoint_ref(missing), not_found, {missing}));
  EXPECT_EQ(client().stats().dead_letters, 0);
}

TEST_P(Lookup, CanWaitForTheEndpointToAppear) {
  const auto found = client().async_wait_for_endpoint(uri("/user/late"), forever);
  EXPECT_TRUE(throws([&] { return client().wait_for_endpoint(uri("/user/late"), 20ms); }, timeout,
                     {uri("/user/late"), "within 20 ms"}));
  EXPECT_FALSE(found.ready());
  const RpcEndpointRef late = server().setup_endpoint<Greeter>("late");
  EXPECT_EQ(found.get(), late);
}

TEST_P(Lookup, OfAMissingEnvSaysWhatIsMissing) {
  const std::string missing = Uri{"absent", server().address(), "/user/a"}.to_string();
  const auto found = client().async_setup_endpoint_ref(missing);
  EXPECT_TRUE(is_local() ? fails(found, unreachable, {missing, "no brokers"})
                         : fails(found, not_found, {missing, "\"absent\""}));
}

/// Greets an env that listens on `host`, and a broker that does.
void expect_to_reach(const std::string& host) {
  const Broker broker({.listen = host + ":0"});
  RpcEnv server({.name = "server", .listen = host + ":0", .log = no_log});
  const auto by_host = [&](const std::string& bound) { return host + bound.substr(bound.rfind(':')); };
  server.setup_endpoint<Greeter>("greeter");

  RpcEnv client({.brokers = {by_host(broker.address())}, .log = no_log});
  const std::string address = by_host(server.address());
  const RpcEndpointRef greeter = client.setup_endpoint_ref("askbus.tcp://server@" + address + "/user/greeter");
  EXPECT_EQ(greeter.ask<Greet>("leo").get(), "Hello, leo");
  EXPECT_EQ(client.setup_endpoint_ref(address, "greeter"), greeter);
  EXPECT_TRUE(fails(client.async_setup_endpoint_ref(address, "nobody"), not_found, {address + "/user/nobody"}));
}

TEST(Hosts, CanBeGivenByName) { expect_to_reach("localhost"); }

TEST(Hosts, CanBeIpv6InBrackets) {
  const std::string interfaces = (std::ostringstream() << std::ifstream("/proc/net/if_inet6").rdbuf()).str();
  if (interfaces.find(std::string(31, '0') + "1") == std::string::npos) GTEST_SKIP() << "this machine has no ::1";
  expect_to_reach("[::1]");
}

class AdvertisedAddress : public testing::Test {
 protected:
  RpcEnv server_{{.name = "server", .listen = "127.0.0.1:0", .advertise = "localhost:0", .log = no_log}};
  RpcEndpointRef greeter_ = server_.setup_endpoint<Greeter>("greeter");
};

TEST_F(AdvertisedAddress, IsWhatRefsCarryAndOthersCanDial) {
  const HostPort bound = HostPort::parse(server_.address());
  EXPECT_EQ(bound.host, "127.0.0.1");
  RpcEnv client({.log = no_log});
  const RpcEndpointRef found = client.setup_endpoint_ref(server_.address(), "greeter");
  EXPECT_EQ(found.uri(), "askbus.tcp://server@localhost:" + std::to_string(bound.port) + "/user/greeter");

  RpcEnv third({.log = no_log});
  EXPECT_EQ(third.select(found.uri()).ask<Greet>("leo").get(), "Hello, leo");
}

TEST_F(AdvertisedAddress, IsNotTheOnlyOneByWhichAnEnvReachesItself) {
  const std::string by_bound_address = Uri{"server", server_.address(), "/user/greeter"}.to_string();
  EXPECT_EQ(server_.setup_endpoint_ref(greeter_.uri()), greeter_);
  EXPECT_EQ(server_.setup_endpoint_ref(by_bound_address), greeter_);
  EXPECT_EQ(server_.select(by_bound_address).ask<Greet>("leo").get(), "Hello, leo");
  server_.shutdown();
  EXPECT_EQ(server_.await_termination(), 0);
}

}  // namespace
}  // namespace askbus::test::address_test
