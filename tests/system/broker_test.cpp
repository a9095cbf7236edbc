#include <askbus/askbus.hpp>
#include <askbus/broker.hpp>

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <latch>
#include <list>

#include "support/scratch.hpp"
#include "system/programs.hpp"
#include "system/raw_link.hpp"
#include "text.hpp"

namespace askbus::test::broker_test {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;

Words broker_with(const Words& arguments) { return Words{program("askbus-broker")} + arguments; }

std::string after_word(Process& process, const std::string& word) {
  return line_with(process, word).substr(word.size());
}

TEST(BrokerProgram, SaysWhereItListensAndExitsCleanlyOnSigterm) {
  Process broker(broker_with({"--listen", "127.0.0.1:0"}));
  EXPECT_THAT(broker.ready(), MatchesRegex("127\\.0\\.0\\.1:[1-9][0-9]*"));
  broker.signal(SIGTERM);
  EXPECT_EQ(broker.wait(), 0);
  EXPECT_EQ(broker.out(), "");
}

class BrokerConfig : public testing::Test {
 protected:
  [[nodiscard]] Finished check(std::string_view text, const Words& flags = {}) const {
    return run(broker_with({"--check", "--config", scratch.write("broker.toml", text)}) + flags);
  }

  static testing::Matcher<Finished> passes() { return FieldsAre(0, "", HasSubstr("are good")); }

  Scratch scratch;
};

TEST_F(BrokerConfig, CheckNamesTheLineOfAnUnknownKeyOrABadValue) {
  EXPECT_THAT(check("\nlisen = '127.0.0.1:1'"), fails(1, R"(line 2: there is no setting "lisen")"));
  EXPECT_THAT(check("# a\n\nhttp = 9100"), fails(1, "line 3: http: it must be text"));
  EXPECT_THAT(check("log_level = 'loud'"), fails(1, "line 1: log_level: it must be debug, info, warning or error"));
  EXPECT_THAT(check("log_format = 'xml'"), fails(1, "line 1: log_format: it must be text or json"));
  EXPECT_THAT(check("listen = '0.0.0.0:1'"), fails(1, "line 1: listen: will not listen on 0.0.0.0:1"));
  EXPECT_THAT(check("http = '0.0.0.0:1'"), fails(1, "will not serve HTTP on 0.0.0.0:1"));
  EXPECT_THAT(check("key = 'none.key'"), fails(1, "line 1: key: "));
  generate_keys(scratch / "broker");
  EXPECT_THAT(check("key = 'broker.key'\n\n[permits.a]"), AllOf(fails(1, "line 3: "), fails(1, "No such file")));
  EXPECT_THAT(run(broker_with({"--check", "--config", ""})), fails(2, "has no name"));
}

TEST_F(BrokerConfig, CheckPassesBesideTheBrokerThatHasThePort) {
  Process broker(broker_with({"--listen", "127.0.0.1:0"}));
  EXPECT_THAT(check(concat("listen = '", broker.ready(), "'")), passes());
}

TEST_F(BrokerConfig, FlagsCountOverTheFile) {
  EXPECT_THAT(check("listen = '0.0.0.0:1'\nhttp = '0.0.0.0:2'", {"--listen", "127.0.0.1:1", "--http", "127.0.0.1:2"}),
              passes());
}

TEST_F(BrokerConfig, IsReadAsPeopleSaveIt) {
  for (const char* text : {"listen = '127.0.0.1:0'\r\nlog_format = 'json'\r\n",
                           "\xef\xbb\xbflisten = '127.0.0.1:0'\nlog_format = 'json'\n",
                           "\n \n\tlisten = '127.0.0.1:0' \n\n\nlog_format = 'json'"}) {
    Process broker(merged(broker_with({"--config", scratch.write("broker.toml", text)})));
    const RpcEnv env({.brokers = {after_word(broker, "ready ")}});
    EXPECT_THAT(broker.next_line(), HasSubstr(R"("level":"info")"));
  }
  EXPECT_THAT(check(std::string_view("\xff\xfe#\0\n\0", 6)), fails(1, "UTF-16"));
}

TEST(BrokerLog, GivesTheReasonForEachLinkThatEnds) {
  Process broker(merged(broker_with({"--listen", "127.0.0.1:0"})));
  const std::string address = after_word(broker, "ready ");
  const auto echo = [&](const char* name) {
    return Words{program("askbus"), "echo", "--name", name, "--broker", address};
  };
  for (const auto& [signal, reason] : {std::pair(SIGTERM, "it said bye"), {SIGKILL, "its connection closed"}}) {
    Process env(echo("a"));
    env.ready();
    EXPECT_THAT(broker.next_line(), MatchesRegex(R"([0-9T:.-]+Z info +link of "a" opened from 127\.0\.0\.1)"));
    env.signal(signal);
    EXPECT_THAT(broker.next_line(), EndsWith(concat(R"(link of "a" ended: )", reason)));
  }
  Process last(echo("b"));
  last.ready();
  run(echo("b"));
  EXPECT_THAT(line_with(broker, "refused"), EndsWith(R"(a live env is named "b")"));
  broker.signal(SIGTERM);
  EXPECT_THAT(broker.next_line(), EndsWith(R"(link of "b" ended: this side is shutting down)"));
}

TEST(BrokerLog, AsJsonKeepsAPeersTextAsText) {
  Process broker(merged(broker_with({"--listen", "127.0.0.1:0", "--log-format", "json"})));
  RawLink link(after_word(broker, "ready "));
  link.say(RawLink::hello("\",\"level\":\"\\\n\xff{}%v"));
  Process parser({"jq", "-r", ".level, .message"});
  parser.write(broker.next_line());
  EXPECT_THAT(finish(parser).out, testing::StartsWith("info\n"
                                                      R"(link of "","level":"\\x0a\xff{}%v" refused)"));
}

TEST(BrokerLog, ThatNobodyReadsStopsNoTraffic) {
  Process broker(in_shell(R"(exec "$@" 2> >(head -n 1 >&2; exec tail --pid $$ -f /dev/null))",
                          broker_with({"--listen", "127.0.0.1:0"})));
  const std::string address = broker.ready();
  const std::string name(max_name_length, '/');
  for (int count = 0; count < 300; ++count) {  // Three times what a pipe holds.
    RawLink link(address);
    link.say(RawLink::hello(name));
    ASSERT_NE(link.next().as<wire::Reject>(), nullptr);
  }
}

class BrokerHttp : public testing::Test {
 protected:
  /// The broker runs under the command `launcher`.
  explicit BrokerHttp(const Words& launcher = {})
      : broker(merged(launcher +
                      broker_with({"--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--cluster", R"(a"\b)"}))) {}

  /// All that comes back, until the connection closes.
  [[nodiscard]] std::string exchange(std::string_view request) const {
    const net::Descriptor connection(connect_to(http), "connect");
    send(connection.get(), request.data(), request.size(), MSG_NOSIGNAL);
    std::string response;
    for (char byte = 0; recv(connection.get(), &byte, 1, 0) > 0;) response += byte;
    return response;
  }

  [[nodiscard]] std::string get(const std::string& path, const std::string& headers = "") const {
    return exchange(concat("GET ", path, " HTTP/1.1\r\n", headers, "\r\n"));
  }

  [[nodiscard]] std::uint64_t metric(const std::string& name) const {
    const std::string page = get("/metrics");
    return std::stoull(page.substr(page.find(concat("\naskbus_", name, " "))).substr(name.size() + 8));
  }

  Process broker;
  const std::string address = after_word(broker, "ready ");
  const std::string http = after_word(broker, "http ");
};

TEST_F(BrokerHttp, ServesItsHealthAndNothingElseButMetrics) {
  EXPECT_THAT(get("/healthz"), AllOf(HasSubstr(" 200 "), EndsWith("\r\n\r\nok\n")));
  EXPECT_THAT(get("/healthz?from=probe"), HasSubstr(" 200 "));
  EXPECT_THAT(exchange("HEAD /healthz HTTP/1.0\r\n\r\n"), AllOf(HasSubstr(" 200 "), EndsWith("\r\n\r\n")));
  EXPECT_THAT(get("/"), HasSubstr(" 404 "));
  EXPECT_THAT(exchange("POST /healthz HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n"), HasSubstr(" 404 "));
  EXPECT_THAT(run(broker_with({"--listen", "127.0.0.1:0", "--http", http})), fails(1, "already in use"));
  broker.signal(SIGTERM);
  EXPECT_EQ(broker.wait(), 0);
}

TEST_F(BrokerHttp, ServesMetricsThatPromtoolAccepts) {
  const std::string response = get("/metrics");
  EXPECT_THAT(response, HasSubstr(R"(cluster="a\"\\b"} 1)"));
  Process promtool(in_shell(R"(PATH=build/tools:$PATH "$@")", {"promtool", "check", "metrics"}));
  promtool.write(response.substr(response.find("\r\n\r\n") + 4));
  EXPECT_EQ(finish(promtool), printed(""));
}

TEST_F(BrokerHttp, CountsLinksAndFramesAsItsEnvsDo) {
  Process echo({program("askbus"), "echo", "--name", "demo", "--broker", address});
  echo.ready();
  Process tap({program("askbus"), "tap", "--no-bodies", address});
  tap.ready();
  {
    RpcEnv env({.brokers = {address}});
    env.select("askbus://demo/user/echo").ask(std::string(100 * kib, 'x')).get();
    EXPECT_THROW(RpcEnv({.name = "demo", .brokers = {address}}), Error);
    const LinkStats own = env.stats().links;
    EXPECT_THAT((std::array{own.up, own.opened, own.lost}), testing::ElementsAre(1, 1, 0));
    EXPECT_THAT((std::array{own.bytes_sent / kib, own.bytes_received / kib}),
                testing::Each(AllOf(testing::Ge(100), testing::Lt(150))));
    EXPECT_THAT(metric("received_bytes_total") / kib, AllOf(testing::Ge(200), testing::Lt(250)));
    EXPECT_THAT(metric("sent_bytes_total") / kib, AllOf(testing::Ge(400), testing::Lt(450)));  // The tap's too.
    EXPECT_THAT((std::array{metric("links"), metric("taps"), metric("links_refused_total")}),
                testing::ElementsAre(3, 1, 1));
  }
  line_with(broker, "it said bye");
  echo.signal(SIGKILL);
  line_with(broker, "its connection closed");
  EXPECT_THAT((std::array{metric("links"), metric("links_left_total"), metric("links_lost_total")}), testing::Each(1));
}

TEST_F(BrokerHttp, CountsTheFramesThatAFrozenTapMisses) {
  Process echo({program("askbus"), "echo", "--name", "demo", "--broker", address});
  echo.ready();
  Process tap({program("askbus"), "tap", address});
  tap.ready();
  EXPECT_EQ(metric("tap_frames_missed_total"), 0);
  tap.signal(SIGSTOP);
  ASSERT_EQ(waitpid(tap.id(), nullptr, WUNTRACED), tap.id());
  RpcEnv env({.brokers = {address}});
  for (int count = 0; count < 32; ++count) env.select("askbus://demo/user/echo").ask(std::string(mib, 'x')).get();
  EXPECT_GT(metric("tap_frames_missed_total"), 0);
  EXPECT_EQ(metric("frames_dropped_total"), 0);
}

TEST(BrokerHealth, IsBadWhileItsThreadStandsStillAndGoodAgainAfterwards) {
  std::latch released(1);
  const auto blocking_sink = [&](LogLevel /*level*/, std::string_view line) {
    if (line.starts_with("link of")) released.wait();
  };
  const Broker broker({.listen = "127.0.0.1:0", .log = blocking_sink});
  const auto becomes = [&](bool responsive) {
    const TimePoint deadline = std::chrono::steady_clock::now() + Process::patience;
    while (broker.responsive() != responsive && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return broker.responsive() == responsive;
  };
  EXPECT_TRUE(becomes(true));
  const Process visitor({program("askbus"), "echo", "--name", "demo", "--broker", broker.address()});
  EXPECT_TRUE(becomes(false));
  released.count_down();
  EXPECT_TRUE(becomes(true));
}

TEST_F(BrokerHttp, OutlivesRequestsThatAreMalformedEndlessOrNeverMade) {
  std::string ranges = "Range: bytes=0-";
  while (ranges.size() < 8000) ranges += ",9-";
  EXPECT_THAT(get("/healthz", ranges + "\r\n"), EndsWith("\r\n\r\nok\n"));
  EXPECT_THAT(get("/healthz", "Range: bytes=" + std::string(8000, '9') + "-\r\n"), Not(HasSubstr(" 500 ")));
  EXPECT_THAT(get("/healthz", std::string(mib, 'x')), Not(HasSubstr(" 200 ")));
  EXPECT_THAT(exchange(noise(4096)), Not(HasSubstr(" 200 ")));
  EXPECT_THAT(exchange("GET /healthz"), Not(HasSubstr(" 200 ")));
  std::list<net::Descriptor> silent;
  for (int count = 0; count < 200; ++count) silent.emplace_back(connect_to(http), "connect");
  EXPECT_THAT(get("/healthz"), HasSubstr(" 200 "));
}

TEST_F(BrokerHttp, RefusesARequestOfMoreThan16Kib) {
  const auto headers = [](int count) {
    std::string lines;
    for (int index = 0; index < count; ++index) lines += concat("X-", index, ": ", std::string(kib, 'x'), "\r\n");
    return lines;
  };
  EXPECT_THAT(get("/healthz", headers(12)), HasSubstr(" 200 "));
  EXPECT_THAT(get("/healthz", headers(16)), Not(HasSubstr(" 200 ")));
}

TEST_F(BrokerHttp, CutsARequestThatTricklesIn) {
  const net::Descriptor connection(connect_to(http), "connect");
  const std::string request = "GET /healthz HTTP/1.1\r\nX: " + std::string(300, 'x');  // Half a minute's worth.
  pollfd closed{.fd = connection.get(), .events = POLLRDHUP};
  EXPECT_TRUE(std::ranges::any_of(request, [&](char byte) {
    send(connection.get(), &byte, 1, MSG_NOSIGNAL);
    return poll(&closed, 1, 100) == 1;
  }));
}

TEST_F(BrokerHttp, KeepsANinthRequestWaitingUntilOneOfEightIsCut) {
  const TimePoint start = std::chrono::steady_clock::now();
  std::list<net::Descriptor> unfinished;
  for (int count = 0; count < 8; ++count) {
    send(unfinished.emplace_back(connect_to(http), "connect").get(), "GET", 3, MSG_NOSIGNAL);
  }
  EXPECT_THAT(get("/healthz"), HasSubstr(" 200 "));
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::seconds(1));
}

/// As after thousands of links, each descriptor that the broker opens is beyond the reach of select().
class BrokerHttpWithHighDescriptors : public BrokerHttp {
 protected:
  BrokerHttpWithHighDescriptors()
      : BrokerHttp(
            in_shell(R"(ulimit -Sn hard; for n in {3..1100}; do eval "exec $n</dev/null"; done; exec "$@")", {})) {}
};

TEST_F(BrokerHttpWithHighDescriptors, ServesBothPages) {
  for (int number = 3; number <= 1024; ++number) {
    ASSERT_EQ(std::filesystem::read_symlink(concat("/proc/", broker.id(), "/fd/", number)), "/dev/null") << number;
  }
  const RpcEnv env({.brokers = {address}});
  EXPECT_THAT(get("/healthz"), EndsWith("\r\n\r\nok\n"));
  EXPECT_EQ(metric("links"), 1);
}

}  // namespace
}  // namespace askbus::test::broker_test
