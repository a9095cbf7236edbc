// Addresses that change, go dark, or stand for several brokers.
#include <askbus/askbus.hpp>

#include <sys/stat.h>
#include <zmq.hpp>

#include <csignal>

#include "support/bus.hpp"
#include "support/proxy.hpp"
#include "support/scratch.hpp"
#include "system/programs.hpp"
#include "wire/frame.hpp"

namespace askbus::test::addresses_test {
namespace {

using namespace std::chrono_literals;

struct Tally : RpcEndpoint {
  using Handles = Messages<std::string>;
  void receive(const std::string& text) { all += text; }
  [[nodiscard]] std::string receive_and_reply(const std::string& /*question*/) const { return all; }
  std::string all;
};

struct Echo : RpcEndpoint {
  using Handles = Messages<std::string>;
  static std::string receive_and_reply(std::string text) { return text; }
};

TEST(AConnection, ThatGoesDarkIsReplacedAndNothingIsLost) {
  const Bus bus;
  const auto server = bus.env({.name = "server"});
  server->setup_endpoint<Tally>("tally");
  Proxy proxy;
  proxy.forward_to(bus.address());
  RpcEnv client({.brokers = {proxy.address()}, .log = no_log});
  const RpcEndpointRef tally = client.setup_endpoint_ref("askbus://server/user/tally");

  tally.send("a");
  proxy.go_dark();
  tally.send("b");
  tally.send("c");
  EXPECT_EQ(tally.ask("?").get(), "abc");
  EXPECT_EQ(client.flush().get(), 0);
  EXPECT_EQ(proxy.connections_made(), 2);
}

TEST(AConnection, IsKeptWhileALongFrameIsOnItsWayInEitherDirection) {
  const Bus bus;
  const auto server = bus.env({.name = "server", .peer_timeout = 60s});
  server->setup_endpoint<Echo>("echo");
  Proxy proxy({.megabits = 2});
  proxy.forward_to(bus.address());
  RpcEnv client({.brokers = {proxy.address()}, .log = no_log});

  const std::string four_seconds(mib, 'x');
  EXPECT_EQ(client.select("askbus://server/user/echo").ask(four_seconds).get().size(), mib);
  EXPECT_EQ(client.stats().links.lost, 0);
}

TEST(ALink, OutlastsItsTimeoutWhileTheBytesOfAFrameArrive) {
  const Broker broker({.listen = "127.0.0.1:0", .log = no_log});
  Proxy proxy({.megabits = 2});
  proxy.forward_to(broker.address());
  zmq::context_t context;
  zmq::socket_t socket(context, zmq::socket_type::dealer);
  socket.set(zmq::sockopt::linger, 0);
  socket.connect("tcp://" + proxy.address());
  const auto send = [&](const wire::Header& header, std::string_view payload = {}) {
    socket.send(zmq::buffer(wire::encode_frame(header, payload).view()));
  };
  send(wire::Hello{.name = "slow", .incarnation = 1, .timeout_ms = 1500});
  send(wire::Locate{"slow"}, std::string(768 * kib, 'x'));

  for (zmq::message_t bytes; socket.recv(bytes);) {
    const wire::Frame frame = wire::decode_frame(bytes.to_string_view());
    ASSERT_EQ(frame.as<wire::Reject>(), nullptr);
    if (frame.as<wire::Presence>() != nullptr) break;
  }
}

TEST(TwoAddressesOfOneBroker, AreOneBroker) {
  const Bus bus;
  Proxy proxy;
  proxy.forward_to(bus.address());
  const auto server = bus.env({.name = "server", .brokers = {proxy.address()}, .heartbeat = 100ms});
  server->setup_endpoint<Echo>("echo");
  const auto client = bus.env();
  const RpcEndpointRef echo = client->wait_for_endpoint("askbus://server/user/echo", 30s);

  // Links that took each other's place would do so with every heartbeat.
  for (const TimePoint end = std::chrono::steady_clock::now() + 2s; std::chrono::steady_clock::now() < end;)
    ASSERT_EQ(echo.ask("hi").get(), "hi");
  EXPECT_LE(server->stats().links.opened, 4);
}

/// Runs askbus in a mount namespace in which `bus.test` has the addresses that the test gives it, and no name server is
/// asked.
class AName : public testing::Test {
 protected:
  void SetUp() override {
    files.write("nsswitch.conf", "hosts: files\n");
    files.write("hosts", "");
    if (run(with_own_names({"true"})).status != 0) GTEST_SKIP() << "this user can make no mount namespace";
  }

  [[nodiscard]] Words with_own_names(const Words& command) const {
    const std::string line =
        R"(mount --bind "$0/hosts" /etc/hosts && mount --bind "$0/nsswitch.conf" /etc/nsswitch.conf && exec "$@")";
    return Words{"env", "RESOLV_MULTI=on", "unshare", geteuid() == 0 ? "-m" : "-rm", "sh", "-c", line, files.path()} +
           command;
  }

  [[nodiscard]] Words askbus(const Words& arguments) const {
    return with_own_names(Words{program("askbus")} + arguments + Words{"--broker", "bus.test:" + port});
  }

  void stands_for(const Words& hosts) const {
    std::string text;
    for (const std::string& host : hosts) text += host + " bus.test\n";
    files.write("hosts", text);
  }

  /// They all have the port of the first.
  Process& start_broker(const std::string& host, const Words& options = {}) {
    Process& broker = brokers.emplace_back(
        merged(Words{program("askbus-broker"), "--no-shortcuts", "--listen", host + ":" + port} + options));
    const std::string ready = line_with(broker, "ready ");
    port = ready.substr(ready.rfind(':') + 1);
    return broker;
  }

  [[nodiscard]] Finished ask_through(const std::string& host) const {
    return run({program("askbus"), "ask", "--broker", host + ":" + port, "askbus://server/user/echo", "t", "1"});
  }

  Scratch files;
  std::string port = "0";
  std::list<Process> brokers;
};

TEST_F(AName, IsReachedAtItsLastAddressWhileTheOthersAreSilent) {
  start_broker("127.0.0.2").signal(SIGSTOP);
  start_broker("127.0.0.3").signal(SIGSTOP);
  start_broker("127.0.0.4");
  stands_for({"127.0.0.2", "127.0.0.3", "127.0.0.4"});
  EXPECT_EQ(run(askbus({"ls", "--connect-timeout", "9s"})).status, 0);  // A silent address alone takes 10 s.
}

TEST_F(AName, MeansEveryBrokerBehindItAndThoseThatComeLater) {
  Process& first = start_broker("127.0.0.2");
  Process& second = start_broker("127.0.0.3");
  stands_for({"127.0.0.2", "127.0.0.3"});
  Process server(askbus({"echo", "--name", "server"}));
  server.ready();
  line_with(first, R"(link of "server" opened)");
  line_with(second, R"(link of "server" opened)");

  Process& third = start_broker("127.0.0.4");
  stands_for({"127.0.0.2", "127.0.0.3", "127.0.0.4"});
  line_with(third, R"(link of "server" opened)");
  for (const char* const host : {"127.0.0.2", "127.0.0.3", "127.0.0.4"}) EXPECT_EQ(ask_through(host), printed("1\n"));
}

TEST_F(AName, IsFollowedToAnotherAddressWhenItsBrokerGoesSilent) {
  Process& first = start_broker("127.0.0.2");
  stands_for({"127.0.0.2"});
  Process server(askbus({"echo", "--name", "server"}));
  server.ready();
  Process sender(askbus({"send", "askbus://server/user/echo", "t", "-"}));
  sender.write("1\n");
  EXPECT_EQ(server.next_line(), "1");

  start_broker("127.0.0.3");
  first.signal(SIGSTOP);
  stands_for({"127.0.0.3"});
  sender.write("2\n3\n");
  EXPECT_EQ(sender.wait(), 0) << sender.err();
  EXPECT_EQ(server.next_line(), "2");
  EXPECT_EQ(server.next_line(), "3");
}

TEST_F(AName, HasItsRefusalReportedAlthoughAnotherAddressIsClosed) {
  ASSERT_EQ(run({program("askbus"), "keygen", files / "key"}).status, 0);
  start_broker("127.0.0.2");
  stands_for({"127.0.0.3", "127.0.0.2", "127.0.0.4"});
  EXPECT_THAT(run(askbus({"ls", "--key", files / "key.key", "--server-key", files / "key.pub"})), fails(1, "keys"));
}

TEST_F(AName, HasAFailedHandshakeReportedAlthoughAnotherAddressIsClosed) {
  for (const char* const key : {"broker", "other"})
    ASSERT_EQ(run({program("askbus"), "keygen", files / key}).status, 0);
  start_broker("127.0.0.2", {"--key", files / "broker.key", "--allow", files / "other.pub"});
  stands_for({"127.0.0.3", "127.0.0.2", "127.0.0.4"});
  EXPECT_THAT(
      run(askbus({"ls", "--key", files / "other.key", "--server-key", files / "other.pub", "--connect-timeout", "1s"})),
      fails(1, "public key"));
}

TEST_F(AName, HasTheTapAttachToEachOfItsBrokers) {
  Process& first = start_broker("127.0.0.2");
  Process& second = start_broker("127.0.0.3");
  stands_for({"127.0.0.2", "127.0.0.3"});
  Process tap(askbus({"tap"}));
  tap.ready();
  for (Process* const broker : {&first, &second})
    EXPECT_THAT(line_with(*broker, "opened"), testing::HasSubstr("to tap"));
}

TEST_F(AName, ThatNeverResolvesDelaysNeitherTheTimeoutNorTheExit) {
  std::filesystem::remove(files / "hosts");
  ASSERT_EQ(mkfifo((files / "hosts").c_str(), 0600), 0);  // Opening it waits for a writer.
  port = "7450";
  EXPECT_THAT(run(askbus({"ls", "--connect-timeout", "200ms"})), fails(1, "connect_timeout"));
}

}  // namespace
}  // namespace askbus::test::addresses_test
