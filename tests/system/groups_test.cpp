#include <askbus/askbus.hpp>

#include <csignal>
#include <future>

#include "support/routes.hpp"
#include "system/programs.hpp"

namespace askbus::test::groups_test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

struct Listener : RpcEndpoint {
  using Handles = Messages<std::string>;
  Task<> on_start() { co_await subscribe("news"); }
  void receive(const std::string& /*news*/) { ++heard; }
  [[nodiscard]] std::string receive_and_reply(const std::string& /*question*/) const { return std::to_string(heard); }
  int heard = 0;
};

using Groups = WithBroker;

TEST_F(Groups, EchoJoinsAServiceThatAskAndSendCanReach) {
  EXPECT_THAT(run(askbus({"ask", "cluster://default/work", "t"})), fails(1, "the service has no member"));
  EXPECT_THAT(run(askbus({"ask", "cluster://west/work", "t"})), fails(1, R"(cluster is "default")"));

  Process first(askbus({"echo", "--name", "first", "--join", "work"}));
  Process second(askbus({"echo", "--name", "second", "--join", "rest", "--join", "work"}));
  first.ready();
  second.ready();
  EXPECT_EQ(run(askbus({"ask", "cluster://default/rest", "t", "[1]"})), printed("[1]\n"));
  EXPECT_EQ(run(in_shell(R"(printf '1\n2\n' | "$@")", askbus({"send", "cluster://default/work", "t", "-"}))),
            printed(""));
  EXPECT_THAT((std::array{first.next_line(), second.next_line()}), testing::UnorderedElementsAre("1", "2"));
}

TEST_F(Groups, SubscribePrintsWhatIsPublishedToItsPatterns) {
  Process subscriber(askbus({"subscribe", "--count", "2", "price.*", "*.gold"}));
  subscriber.ready();
  EXPECT_EQ(run(askbus({"publish", "weather", "t"})), printed(""));
  EXPECT_EQ(run(askbus({"publish", "price.gold", "demo.Price", R"({"cents":12})"})), printed(""));
  EXPECT_EQ(run(in_shell(R"(echo 7 | "$@")", askbus({"publish", "old.gold", "t", "-"}))), printed(""));
  EXPECT_EQ(subscriber.wait(), 0);
  EXPECT_EQ(subscriber.out(), R"({"topic":"price.gold","type":"demo.Price","body":{"cents":12}}
{"topic":"old.gold","type":"t","body":7}
)");
}

TEST_F(Groups, MalformedNamesAreWrongUsage) {
  EXPECT_THAT(run(askbus({"publish", "price.*", "t"})), fails(2, "not a valid topic name"));
  EXPECT_THAT(run(askbus({"subscribe", "a/b"})), fails(2, "not a valid topic name"));
  EXPECT_THAT(run(askbus({"echo", "--name", "e", "--join", "w?"})), fails(2, "not a valid service name"));
}

TEST_F(Groups, APublicationCrossesTheWireOnceForEachSubscribingEnv) {
  RpcEnv env({.name = "readers", .brokers = {address}});
  std::vector<RpcEndpointRef> listeners;
  for (const char* name : {"a", "b", "c"}) listeners.push_back(env.setup_endpoint<Listener>(name));
  for (const auto& listener : listeners) listener.ask("ready?").get();
  Process tap(askbus({"tap", "--json"}));
  tap.ready();

  RpcEnv publisher({.brokers = {address}});
  publisher.publish("news", "extra");
  publisher.flush().get();
  EXPECT_EQ(publisher.select("askbus://readers/user/c").ask("the end").get(), "1");
  int crossings = 0;
  for (std::string line; line.find("the end") == std::string::npos; line = tap.next_line()) {
    crossings += line.find("extra") != std::string::npos ? 1 : 0;
  }
  EXPECT_EQ(crossings, 1);
  for (const auto& listener : listeners) EXPECT_EQ(listener.ask("how many?").get(), "1");
}

TEST_F(Groups, WhenAMemberCrashesOnlyTheAsksThatMayHaveRunFail) {
  Process doomed(askbus({"echo", "--name", "doomed", "--join", "work"}));
  doomed.ready();
  using Asks = std::array<Future<std::string>, 2>;
  std::promise<Asks> asked;
  std::future<Asks> when_asked = asked.get_future();
  RpcEnv caller({.brokers = {address}, .log = no_log});
  const Selection service = caller.select("cluster://default/work").with_timeout(100s);
  EXPECT_EQ(service.ask("hello").get(), "hello");

  // The first ask fills the window, so the second has yet to leave when the member dies.
  doomed.signal(SIGSTOP);
  struct Caller : RpcEndpoint {  // Since a thread would wait for room.
    Caller(const Selection& service, std::promise<Asks>* asked) {
      asked->set_value({service.ask(std::string(2 * mib, 'x')), service.ask("waiting")});
    }
  };
  caller.setup_endpoint<Caller>("caller", service, &asked);
  const Asks asks = when_asked.get();

  Process survivor(askbus({"echo", "--name", "survivor", "--join", "work"}));
  survivor.ready();
  doomed.signal(SIGKILL);

  const Error error = asks.front().result().error();
  EXPECT_EQ(error.code(), ErrorCode::unreachable);
  EXPECT_THAT(error.what(), HasSubstr("reconnect_grace"));
  EXPECT_TRUE(error.may_have_run());
  EXPECT_EQ(asks.back().get(), "waiting");
  for (int i = 0; i < 10; ++i) EXPECT_EQ(service.ask("after").get(), "after");
}

TEST_F(Groups, AFrozenSubscriberIsDroppedAndOnceThawedIsToldWhatItMissed) {
  constexpr int count = 1000;
  Process frozen(merged(askbus({"subscribe", "news"})));
  line_with(frozen, "ready");
  RpcEnv readers({.brokers = {address}});
  const auto listener = readers.setup_endpoint<Listener>("listener");
  listener.ask("ready?").get();
  RpcEnv publisher({.brokers = {address}, .heartbeat = 200ms, .peer_timeout = 4s, .log = no_log});
  publisher.publish("news", "first");
  publisher.flush().get();
  EXPECT_THAT(frozen.next_line(), HasSubstr("first"));

  frozen.signal(SIGSTOP);
  for (int i = 0; i < count; ++i) publisher.publish("news", std::string(10 * kib, 'x'));
  while (listener.ask("how many?").get() != std::to_string(1 + count)) std::this_thread::yield();
  EXPECT_GT(publisher.stats().dead_letters, 0);

  // It gets some from what was on its way, and those that were dead letters count as missed even so.
  frozen.signal(SIGCONT);
  int arrived = 0;
  std::string line = frozen.next_line();
  for (; line.starts_with('{'); line = frozen.next_line()) ++arrived;
  ASSERT_THAT(line, testing::MatchesRegex("askbus: missed [0-9]+ publications to news"));
  const int missed = std::stoi(line.substr(line.find_first_of("0123456789")));
  EXPECT_GE(arrived + missed, count);
  EXPECT_LE(missed, count);
  EXPECT_EQ(publisher.stats().dead_letters, missed);

  publisher.publish("news", "last");
  EXPECT_THAT(frozen.next_line(), HasSubstr("last"));
}

}  // namespace
}  // namespace askbus::test::groups_test
