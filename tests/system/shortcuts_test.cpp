// Sessions that leave their broker for shared memory or a direct link, and come back.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <csignal>
#include <fstream>
#include <future>

#include "programs.hpp"
#include "raw_link.hpp"
#include "support/full.hpp"
#include "support/overload.hpp"
#include "support/own_address.hpp"
#include "support/scratch.hpp"
#include "text.hpp"

namespace askbus::test::shortcuts_test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

/// It takes the numbers from 0 on, and answers any ask with how many have come in order, or with who asks.
struct Server : RpcEndpoint {
  using Handles = Messages<std::string>;
  void receive(const std::string& text) { is_in_order = is_in_order && std::stoull(text) == count++; }
  [[nodiscard]] std::string receive_and_reply(const std::string& question) const {
    if (question == "who?") return std::string(principal());
    return is_in_order ? std::to_string(count) : "out of order";
  }

  std::uint64_t count = 0;
  bool is_in_order = true;
};

/// The lines that envs log.
class Lines {
 public:
  LogSink sink() {
    return [this](LogLevel level, std::string_view line) {
      const std::scoped_lock lock(mutex_);
      (level >= LogLevel::warning ? noise_ : all_).append(line).append("\n");
    };
  }

  [[nodiscard]] bool has(std::string_view text) const {
    const std::scoped_lock lock(mutex_);
    return all_.find(text) != std::string::npos;
  }

  [[nodiscard]] std::string noise() const {
    const std::scoped_lock lock(mutex_);
    return noise_;
  }

 private:
  mutable std::mutex mutex_;
  std::string all_;
  std::string noise_;
};

/// The addresses at which this process has rings.
std::vector<std::pair<std::uint64_t, std::uint64_t>> mapped_rings() {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> found;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("askbus-ring") != std::string::npos)
      found.emplace_back(std::stoull(line, nullptr, 16), std::stoull(line.substr(line.find('-') + 1), nullptr, 16));
  }
  return found;
}

template <class Condition>
bool comes_true(const Condition& condition) {
  const TimePoint limit = std::chrono::steady_clock::now() + Process::patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > limit) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

class Shortcuts : public testing::Test {
 protected:
  Shortcuts() {
    overload::never_give_up(options);
    options.heartbeat = 100ms;
    options.threads = 2;
    options.log = lines.sink();
  }

  void start_broker() {
    broker.emplace(broker_options);
    options.brokers = {broker_options.listen = broker->address()};
  }

  RpcEnv& start(const std::string& name, const std::function<void(EnvOptions&)>& change = {}) {
    if (options.brokers.empty()) start_broker();
    EnvOptions own = options;
    own.name = name;
    if (!broker_options.key.empty()) own.keys = {.secret = files / (name + ".key"), .brokers = {files / "broker.pub"}};
    if (change) change(own);
    RpcEnv& env = envs.emplace_back(own);
    env.setup_endpoint<Server>("server");
    return env;
  }

  static Selection server_of(const RpcEnv& from, const std::string& env = "server") {
    return from.select("askbus://" + env + "/user/server");
  }

  /// Talks until an env has logged why there is no shortcut.
  void expect_to_stay_on_the_broker(const RpcEnv& client, std::string_view why, const std::string& env = "server") {
    const Selection lookup = client.select("askbus://" + env + "/system/lookup");
    EXPECT_TRUE(comes_true([&] { return !lookup.identify().get().empty() && lines.has(why); }));
    EXPECT_TRUE(comes_true([&] { return route_between(client, env) == SessionRoute::broker; }));
    EXPECT_THAT(lines.noise(), IsEmpty());
  }

  /// For when no env has a reason to log anything: all of many asks cross the broker.
  void expect_the_broker_to_carry(const RpcEnv& client, const std::string& env = "server") {
    constexpr std::uint64_t count = 500;
    const std::uint64_t before = broker->stats().frames_received;
    for (std::uint64_t asked = 0; asked < count; ++asked) server_of(client, env).ask("?").get();
    EXPECT_GE(broker->stats().frames_received - before, 2 * count);
    EXPECT_THAT(lines.noise(), IsEmpty());
  }

  Lines lines;
  Scratch files;
  BrokerOptions broker_options{.listen = own_address(), .log = no_log};
  std::optional<Broker> broker;
  EnvOptions options;
  std::list<RpcEnv> envs;
};

TEST_F(Shortcuts, ABusyPairOnOneHostLeavesTheBrokerForLittleSharedMemory) {
  options.heartbeat = EnvOptions().heartbeat;
  start("server");
  const RpcEnv& client = start("client");
  EXPECT_EQ(server_of(client).ask("?").get(), "0");
  EXPECT_EQ(route_between(client, "server"), SessionRoute::broker);

  talk_until(SessionRoute::shared_memory, client, "server");
  const std::uint64_t before = broker->stats().bytes_received;
  const std::string large(mib, ' ');
  for (int count = 0; count < 20; ++count) server_of(client).send(std::to_string(count) + large);
  EXPECT_EQ(server_of(client).ask("?").get(), "20");
  EXPECT_LT(broker->stats().bytes_received - before, mib);
  ASSERT_THAT(mapped_rings(), testing::SizeIs(2));  // One file, at each end.
  EXPECT_LE(mapped_rings().front().second - mapped_rings().front().first, 2 * mib);
}

TEST_F(Shortcuts, APairWithADirectLinkTakesTheRingToo) {
  const RpcEnv& server = start("server", [](EnvOptions& own) { own.brokers.clear(), own.listen = "127.0.0.1:0"; });
  const RpcEnv& client = start("client", [](EnvOptions& own) { own.brokers.clear(); });
  EXPECT_NO_THROW(talk_until(SessionRoute::shared_memory, client, "server", server.address()));
}

TEST_F(Shortcuts, EitherEnvCanSayNo) {
  const RpcEnv& server = start("server", [](EnvOptions& own) { own.shortcuts = false; });
  const RpcEnv& client = start("client");
  expect_the_broker_to_carry(client);
  expect_the_broker_to_carry(server, "client");
}

TEST_F(Shortcuts, TheBrokerCanSayNo) {
  broker_options.shortcuts = false;
  start("server");
  expect_the_broker_to_carry(start("client"));
}

TEST_F(Shortcuts, PairsPastAnEnvsLimitStayOnTheBroker) {
  start("server", [](EnvOptions& own) { own.max_shortcuts = 1; });
  talk_until(SessionRoute::shared_memory, start("first"), "server");
  expect_the_broker_to_carry(start("second"));
}

TEST_F(Shortcuts, OneThatIsIdleClosesAndItsSessionGoesOn) {
  options.heartbeat = 30ms;
  start("server");
  const RpcEnv& client = start("client");
  talk_until(SessionRoute::shared_memory, client, "server");
  EXPECT_TRUE(comes_true([] { return mapped_rings().empty(); }));
  EXPECT_EQ(server_of(client).ask("?").get(), "0");
  EXPECT_FALSE(lines.has("has ended"));
}

TEST_F(Shortcuts, OneThatIsIdleIsKeptWhileItsBrokerIsFrozen) {
  options.heartbeat = 20ms;
  Process frozen({program("askbus-broker"), "--listen", own_address()});
  options.brokers = {frozen.ready()};
  start("server");
  const RpcEnv& client = start("client");
  talk_until(SessionRoute::shared_memory, client, "server");
  frozen.signal(SIGSTOP);
  std::this_thread::sleep_for(60 * options.heartbeat);
  EXPECT_EQ(server_of(client).ask("?").get(), "0");
  envs.clear();
}

TEST_F(Shortcuts, KeepTheBrokersLimitOnMessages) {
  broker_options.max_message_size = 64 * kib;
  start("server");
  const RpcEnv& client = start("client");
  talk_until(SessionRoute::shared_memory, client, "server");
  EXPECT_EQ(server_of(client).ask(std::string(mib, '.')).result().error().code(), ErrorCode::too_large);
}

// Which of the two leads is a matter of chance.
TEST_F(Shortcuts, ADirectLinkIsMadeWhicheverEnvLeads) {
  options.shared_memory = false;
  std::set<bool> leaders;
  for (int pair = 0; leaders.size() < 2; ++pair) {
    const RpcEnv& server = start(concat("server-", pair), [](EnvOptions& own) { own.listen = "127.0.0.1:0"; });
    const RpcEnv& client = start(concat("client-", pair));
    talk_until(SessionRoute::direct, client, server.name());
    leaders.insert(server.id().incarnation < client.id().incarnation);
    envs.clear();
  }
  EXPECT_THAT(lines.noise(), IsEmpty());
}

class WithoutRings : public Shortcuts {
 protected:
  WithoutRings() { options.shared_memory = false; }

  RpcEnv& start_server_at(const std::string& advertised) {
    return start("server", [&](EnvOptions& own) { own.listen = "127.0.0.1:0", own.advertise = advertised; });
  }
};

TEST_F(WithoutRings, EnvsThatDoNotListenStayOnTheBroker) {
  start("server");
  expect_to_stay_on_the_broker(start("client"), "there is no way to its env");
}

TEST_F(WithoutRings, AnAddressThatDoesNotAnswerHoldsNothingUp) {
  const Proxy silent;
  start_server_at(silent.address());
  expect_to_stay_on_the_broker(start("client"), "no shortcut to env");
}

TEST_F(WithoutRings, AnAddressThatLeadsToAnotherEnvIsLeft) {
  const RpcEnv& stranger = start("stranger", [](EnvOptions& own) { own.listen = "127.0.0.1:0"; });
  start_server_at(stranger.address());
  expect_to_stay_on_the_broker(start("client"), "it expects no such shortcut");
}

TEST_F(WithoutRings, AnAddressBeyondLoopbackIsNotDialledWithoutKeys) {
  start_server_at("192.0.2.1:7450");
  expect_to_stay_on_the_broker(start("client"), "will not dial 192.0.2.1:7450");
}

TEST_F(WithoutRings, ALinkThatIsSlowerThanTheBrokerIsLeft) {
  options.heartbeat = 2s;
  Proxy long_way({.delay = 500ms});
  long_way.forward_to(start_server_at(long_way.address()).address());
  expect_to_stay_on_the_broker(start("client"), "slower than the broker");
}

TEST_F(WithoutRings, ALinkWhoseHelloAloneWasSlowIsTaken) {
  options.heartbeat = 20s;
  start_broker();
  Proxy to_broker({.delay = 25ms});
  to_broker.forward_to(broker->address());
  options.brokers = {to_broker.address()};
  Proxy way({.delay = 150ms});
  way.record();
  way.forward_to(start_server_at(way.address()).address());
  const RpcEnv& client = start("client");

  const auto talking = std::async(std::launch::async, [&] { talk_until(SessionRoute::direct, client, "server"); });
  EXPECT_TRUE(comes_true([&] { return way.recording().find("server") != std::string::npos; })) << "no welcome";
  way.reshape({});
  talking.wait();
  EXPECT_EQ(route_between(client, "server"), SessionRoute::direct);
  EXPECT_EQ(way.connections_made(), 1U);
  envs.clear();
}

TEST_F(WithoutRings, ALinkThatGoesDarkLosesNothing) {
  Proxy way;
  way.forward_to(start_server_at(way.address()).address());
  const RpcEnv& client = start("client");
  talk_until(SessionRoute::direct, client, "server");
  way.refuse(true);
  way.go_dark();
  for (const char* const number : {"0", "1", "2"}) server_of(client).send(number);
  EXPECT_EQ(server_of(client).ask("?").get(), "3");
  EXPECT_TRUE(comes_true([&] { return route_between(client, "server") == SessionRoute::broker; }));
}

/// For this thread, and those that it starts.
void forbid_memfd_create() {
  std::array<sock_filter, 4> rules{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                    {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_memfd_create},
                                    {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
                                    {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog filter{.len = rules.size(), .filter = rules.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

TEST_F(Shortcuts, AFilterOnSystemCallsLeavesThePairOnTheBroker) {
  std::async(std::launch::async, [this] {
    forbid_memfd_create();
    start("server");
    expect_to_stay_on_the_broker(start("client"), "memfd_create");
  }).get();
}

TEST_F(Shortcuts, AnotherUsersProcessGetsNoRing) {
  const Words as_nobody{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", program("askbus")};
  if (run(as_nobody + Words{"--version"}).status != 0) GTEST_SKIP() << "this user cannot run it as another";
  start_broker();
  Process server(as_nobody + Words{"echo", "--name", "server", "--broker", broker->address()});
  server.ready();
  expect_to_stay_on_the_broker(start("client"), "no shortcut to env");
  EXPECT_THAT(mapped_rings(), IsEmpty());
  envs.clear();
  EXPECT_EQ(server.err(), "ready server\n");
}

TEST_F(Shortcuts, RubbishInARingEndsThatSessionAndNoOther) {
  const RpcEnv& server = start("server");
  const RpcEnv& client = start("client");
  talk_until(SessionRoute::shared_memory, client, "server");
  const std::uint64_t begin = mapped_rings().front().first;
  const RpcEnv& bystander = start("bystander");
  talk_until(SessionRoute::shared_memory, bystander, "server");

  // By the kernel, as it would come from another process.
  const net::Descriptor memory(open("/proc/self/mem", O_WRONLY | O_CLOEXEC), "open");
  const std::string rubbish = noise(4 * kib);
  ASSERT_EQ(pwrite(memory.get(), rubbish.data(), rubbish.size(), static_cast<off_t>(begin)), std::ssize(rubbish));
  EXPECT_TRUE(comes_true([&] { return server.sessions().size() == 1 && client.sessions().empty(); }));
  EXPECT_TRUE(comes_true([&] { return lines.has("has ended: its env has written rubbish"); }));

  EXPECT_EQ(server_of(bystander).ask("?").get(), "0");
  EXPECT_FALSE(lines.has(R"(session with env "bystander" has ended)"));
  EXPECT_EQ(server_of(client).ask("?").get(), "0");
}

/// On a ring, and on a direct link.
class EitherShortcut : public Shortcuts, public testing::WithParamInterface<Route> {
 protected:
  EitherShortcut() { keep_to(GetParam(), options); }

  const RpcEnv& start_pair() {
    start("server", [this](EnvOptions& own) {
      own.listen = "127.0.0.1:0";
      if (!own.keys.secret.empty()) own.keys.permits = {{.key = files / "broker.pub"}};  // And none for the client.
    });
    const RpcEnv& client = start("client");
    move_to(GetParam(), client, "server");
    return client;
  }

  void use_keys() {
    for (const char* const name : {"broker", "server", "client"}) generate_keys(files / name);
    broker_options.key = files / "broker.key";
    broker_options.permits = {{.key = files / "server.pub", .envs = {"server"}},
                              {.key = files / "client.pub", .envs = {"client"}, .talk_to = {"server"}}};
  }

  static void expect_to_be_cut_off(const RpcEnv& client) {
    const Selection server = server_of(client).with_timeout(1s);
    EXPECT_TRUE(comes_true([&] { return !server.ask("?").result().has_value() && mapped_rings().empty(); }));
    EXPECT_FALSE(server.ask("?").result().has_value());
  }
};

ON_ROUTES(EitherShortcut, Route::ring, Route::introduced);

TEST_P(EitherShortcut, CarriesThePrincipalThatTheBrokerVouchedFor) {
  use_keys();
  const RpcEnv& client = start_pair();
  EXPECT_EQ(server_of(client).ask("who?").get(), "client");
  EXPECT_EQ(server_of(envs.front(), "client").ask("who?").get(), "server");
  EXPECT_THAT(lines.noise(), IsEmpty());
}

TEST_P(EitherShortcut, EndsWhenItsRightIsRevoked) {
  use_keys();
  const RpcEnv& client = start_pair();
  broker_options.permits.back().talk_to.clear();
  broker->set_permits(broker_options.permits);
  expect_to_be_cut_off(client);
}

TEST_P(EitherShortcut, EndsWhenAKeyIsRemoved) {
  use_keys();
  options.shutdown_timeout = 100ms;
  const RpcEnv& client = start_pair();
  broker->set_permits({broker_options.permits.front()});
  expect_to_be_cut_off(client);
}

TEST_P(EitherShortcut, EndsWhenTheBrokerComesBackWithoutItsRight) {
  use_keys();
  options.shutdown_timeout = 100ms;
  const RpcEnv& client = start_pair();
  broker.reset();
  EXPECT_EQ(server_of(client).ask("?").get(), "0");
  broker_options.permits.back().talk_to.clear();
  start_broker();
  expect_to_be_cut_off(client);
}

TEST_P(EitherShortcut, GoesOnWhileTheBrokerIsFrozenOrDead) {
  Process own_broker({program("askbus-broker"), "--listen", own_address()});
  options.brokers = {own_broker.ready()};
  const RpcEnv& client = start_pair();
  for (const int signal : {SIGSTOP, SIGKILL}) {
    own_broker.signal(signal);
    for (const TimePoint end = std::chrono::steady_clock::now() + 1s; std::chrono::steady_clock::now() < end;)
      ASSERT_EQ(server_of(client).ask("?").get(), "0");
  }
  EXPECT_FALSE(lines.has("has ended"));
}

TEST_P(EitherShortcut, MovesOnAndOffUnderLoadAndLosesNothing) {
  options.heartbeat = 20ms;
  const RpcEnv& client = start_pair();
  std::uint64_t sent = 0;
  std::jthread load([&, server = server_of(client)](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++sent)
      server.send(std::to_string(sent) + std::string(sent % 1000 == 0 ? 200'000 : 1, ' '));
  });
  for (int moves = short_or_full(sanitized ? 10 : 60, 4000); moves > 0; moves -= 2) {
    {
      RawLink tap(broker->address());
      ASSERT_EQ(
          tap.verdict_on(wire::Hello{.role = wire::Role::tap, .name = "tap", .incarnation = 1, .timeout_ms = 60'000}),
          "welcome");
      talk_until(SessionRoute::broker, client, "server");
    }
    move_to(GetParam(), client, "server");
  }
  load = {};
  EXPECT_EQ(server_of(client).ask("?").get(), std::to_string(sent));
  EXPECT_FALSE(lines.has("has ended"));
}

TEST_P(EitherShortcut, ShowsInATapFromItsReadyOn) {
  const RpcEnv& client = start_pair();
  Process tap({program("askbus"), "tap", "--broker", broker->address(), "--kind", "send"});
  tap.ready();
  for (int count = 0; count < 100; ++count) server_of(client).send(concat(count, " seen"));
  for (int count = 0; count < 100; ++count) ASSERT_THAT(tap.next_line(), HasSubstr(concat("\"", count, " seen")));
  tap.signal(SIGTERM);
  EXPECT_NO_THROW(move_to(GetParam(), client, "server"));
}

TEST_P(EitherShortcut, IsNamedByLsTopAndPing) {
  options.heartbeat = EnvOptions().heartbeat;  // So that it is not closed for being idle.
  start_pair();
  const std::string route = GetParam() == Route::ring ? "shared memory" : "direct";
  const auto output_of = [this](const Words& words) {
    return run(Words{program("askbus")} + words + Words{"--broker", broker->address()}).out;
  };
  EXPECT_THAT(output_of({"ls"}), HasSubstr("  session with server: " + route + "\n"));
  EXPECT_THAT(output_of({"ls", "--json"}), HasSubstr(R"("sessions":[{"env":"client","route":")" + route + R"("}])"));
  EXPECT_THAT(output_of({"top", "--count", "1"}), HasSubstr("\nclient - server  " + route + "\n"));

  Process ping(
      {program("askbus"), "ping", "server", "--interval", "1ms", "--count", "1000000", "--broker", broker->address()});
  EXPECT_THAT(ping.next_line(), HasSubstr("(broker)"));
  line_with(ping, "(" + route + ")");
  ping.signal(SIGINT);
  EXPECT_EQ(ping.wait(), 0);
}

TEST_F(Shortcuts, APeerThatIsKilledIsNoticedWithNoGrace) {
  start_broker();
  Process server({program("askbus"), "echo", "--name", "server", "--broker", broker->address()});
  server.ready();
  options.reconnect_grace = options.peer_timeout = 1h;
  const RpcEnv& client = start("client");
  talk_until(SessionRoute::shared_memory, client, "server");

  server.signal(SIGKILL);
  EXPECT_TRUE(comes_true([&] { return lines.has("has ended: its env's process has ended"); }));
  EXPECT_THAT(client.sessions(), IsEmpty());
}

TEST(NoShortcuts, IsAFlagOfBothProgramsAndASettingInTheBrokersFile) {
  const Scratch files;
  const std::string config = files.write("broker.toml", "shortcuts = false\n");
  const std::array<std::pair<Words, Words>, 3> ways{
      {{{"--no-shortcuts"}, {}}, {{"--config", config}, {}}, {{}, {"--no-shortcuts"}}}};
  for (const auto& [of_broker, of_env] : ways) {
    Process broker(Words{program("askbus-broker"), "--listen", "127.0.0.1:0"} + of_broker);
    const Words askbus{"env", "ASKBUS_BROKER=" + broker.ready(), program("askbus")};
    Process server(askbus + Words{"echo", "--name", "server"} + of_env);
    server.ready();
    const Finished pings = run(askbus + Words{"ping", "server", "--interval", "1ms", "--count", "200"});
    EXPECT_THAT(pings.out, testing::AllOf(HasSubstr("(broker)"), Not(HasSubstr("shared memory"))));
  }
}

}  // namespace
}  // namespace askbus::test::shortcuts_test
