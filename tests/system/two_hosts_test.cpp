// Shortcuts between two network namespaces, which stand for two hosts or two containers.
#include "programs.hpp"

namespace askbus::test::two_hosts_test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// The broker and the caller are at 10.0.0.1, and the server at 10.0.0.2.
class TwoHosts : public testing::Test {
 protected:
  void SetUp() override {
    if (run({"unshare", "--net", "true"}).status != 0) GTEST_SKIP() << "this user can make no network namespace";
    for (std::optional<Process>* const host : {&near, &far})
      host->emplace(Words{"unshare", "--net", "sh", "-c", "echo ready now >&2 && exec cat"}).ready();
    const std::string link = "ip link add wire type veth peer name wire netns " + std::to_string(far->id());
    const std::string set_up = "ip link set lo up && ip link set wire up && ip address add dev wire 10.0.0.";
    ASSERT_EQ(run(on(*near, {"sh", "-c", link + " && " + set_up + "1/24"})), printed(""));
    ASSERT_EQ(run(on(*far, {"sh", "-c", set_up + "2/24"})), printed(""));
    broker.emplace(on(*near, {program("askbus-broker"), "--listen", "10.0.0.1:7450", "--insecure"})).ready();
  }

  static Words on(const Process& host, const Words& command) {
    return Words{"nsenter", "--net", "--target", std::to_string(host.id())} + command;
  }

  static Words askbus_on(const Process& host, const Words& arguments) {
    return on(host, Words{program("askbus")} + arguments + Words{"--broker", "10.0.0.1:7450", "--insecure"});
  }

  void start_server(const Words& flags) {
    server.emplace(askbus_on(*far, Words{"echo", "--name", "server"} + flags)).ready();
  }

  [[nodiscard]] Words pings(int count) const {
    return askbus_on(*near, {"ping", "server", "--interval", "1ms", "--count", std::to_string(count)});
  }

  void expect_the_broker_and_no_noise() const {
    EXPECT_THAT(
        run(pings(300)),
        testing::FieldsAre(0, AllOf(HasSubstr("(broker)"), Not(HasSubstr("(direct)")), Not(HasSubstr("memory"))), ""));
    EXPECT_EQ(server->err(), "ready server\n");
  }

  std::optional<Process> near;
  std::optional<Process> far;
  std::optional<Process> broker;
  std::optional<Process> server;
};

TEST_F(TwoHosts, APairThatDoesNotListenStaysOnTheBroker) {
  start_server({});
  expect_the_broker_and_no_noise();
}

TEST_F(TwoHosts, APairOfWhichOneListensTakesADirectLink) {
  start_server({"--listen", "10.0.0.2:7451"});
  Process caller(pings(100'000));
  EXPECT_NO_THROW(line_with(caller, "(direct)"));
}

TEST_F(TwoHosts, ThePeersLoopbackAddressIsNotDialled) {
  Process neighbour(on(*near, {program("askbus-broker"), "--listen", "127.0.0.1:7451"}));
  neighbour.ready();
  Process listener(askbus_on(*far, {"echo", "--name", "server", "--listen", "127.0.0.1:7451"}));
  listener.ready();
  EXPECT_THAT(run(pings(300)).out, AllOf(HasSubstr("(broker)"), Not(HasSubstr("(direct)"))));
  EXPECT_EQ(neighbour.err(), "ready 127.0.0.1:7451\n");
}

}  // namespace
}  // namespace askbus::test::two_hosts_test
