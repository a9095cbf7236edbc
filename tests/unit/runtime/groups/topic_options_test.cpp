// Retained values, and subscribers that drop the oldest.
#include <gmock/gmock.h>

#include "support/errors.hpp"
#include "support/routes.hpp"
#include "text.hpp"

namespace askbus::test::topic_options_test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using Lines = std::vector<std::string>;

struct Reading {
  int number = 0;
  std::string padding = {};
  ASKBUS_MESSAGE("test.Reading", number, padding);
};

struct Log {
  Lines lines;
  std::uint64_t accounted_for = 0;  ///< Handled, or missed.
  int last = -1;
  bool is_in_order = true;
  bool stalls = false;
};

struct Reader : RpcEndpoint {
  using Handles = Messages<Reading, Missed, std::string>;

  Reader(std::string its_pattern, Overflow its_overflow, Log* its_log)
      : pattern(std::move(its_pattern)), overflow(its_overflow), log(*its_log) {}

  Task<> on_start() { co_await subscribe(pattern, {.overflow = overflow}); }

  Task<> receive(Reading reading) {
    log.lines.push_back(concat(topic(), "=", reading.number));
    log.is_in_order = log.is_in_order && std::exchange(log.last, reading.number) < reading.number;
    ++log.accounted_for;
    while (log.stalls) co_await delay(100ms);
  }

  void receive(const Missed& missed) { log.accounted_for += missed.count; }

  Task<> receive(std::string more) { co_await subscribe(more); }

  std::string pattern;
  Overflow overflow;
  Log& log;
};

struct Sensor : RpcEndpoint {
  using Handles = Messages<Reading>;
  void receive(Reading reading) { publish("room.a", std::move(reading), {.retain = true}); }
};

/// By whether the subscribers are in the publisher's env.
class TopicOptions : public testing::TestWithParam<bool> {
 protected:
  RpcEnv& add_env(const std::string& name) { return cluster.add({.name = name, .log = no_log}); }

  Log& subscribe(const std::string& pattern, Overflow overflow = Overflow::wait) {
    Log& log = logs.emplace_back();
    last_reader = readers.setup_endpoint<Reader>(concat("reader-", logs.size()), pattern, overflow, &log);
    cluster.advance(2s);
    return log;
  }

  void retain(const std::string& topic, int number) { publisher.publish(topic, Reading{number}, {.retain = true}); }

  std::deque<Log> logs;
  testkit::TestCluster cluster;
  RpcEnv& publisher = add_env("publisher");
  RpcEnv& readers = GetParam() ? publisher : add_env("readers");
  RpcEndpointRef last_reader;
};

INSTANTIATE_TEST_SUITE_P(, TopicOptions, testing::Bool(),
                         [](const auto& test) { return test.param ? "local" : "remote"; });

TEST_P(TopicOptions, EachLaterSubscriberFirstGetsTheLastRetainedValueOnce) {
  retain("room.a", 1);
  retain("room.a", 2);
  publisher.publish("room.a", Reading{3});
  retain("room.b", 4);
  cluster.advance(5min);

  const Log& first = subscribe("room.a");
  const Log& second = subscribe("room.a");
  const Log& all = subscribe("room.*");
  last_reader.send("room.?");  // It has these topics already.
  cluster.advance(2s);
  retain("room.a", 5);
  cluster.run();
  const Log& last = subscribe("room.a");
  EXPECT_THAT(first.lines, ElementsAre("room.a=2", "room.a=5"));
  EXPECT_EQ(second.lines, first.lines);
  EXPECT_THAT(all.lines, UnorderedElementsAre("room.a=2", "room.b=4", "room.a=5"));
  EXPECT_THAT(last.lines, ElementsAre("room.a=5"));
}

TEST_P(TopicOptions, ASubscriberThatWasThereGetsEveryValue) {
  const Log& log = subscribe("room.a");
  for (const int number : {1, 2, 3}) retain("room.a", number);
  cluster.advance(2s);
  EXPECT_THAT(log.lines, ElementsAre("room.a=1", "room.a=2", "room.a=3"));
}

TEST_P(TopicOptions, AValueIsNeverStaleAfterATimeWithNoSubscriber) {
  retain("room.a", 1);
  subscribe("room.a");
  readers.graceful_stop(last_reader, 1s).get();
  EXPECT_THAT(subscribe("room.a").lines, ElementsAre("room.a=1"));
  readers.graceful_stop(last_reader, 1s).get();
  cluster.advance(2s);
  retain("room.a", 2);
  cluster.advance(2s);
  EXPECT_THAT(subscribe("room.a").lines, ElementsAre("room.a=2"));
}

TEST_P(TopicOptions, EachPublisherHasItsOwnValueForAsLongAsItLives) {
  RpcEnv& doomed = add_env("doomed");
  RpcEnv& leaving = add_env("leaving");
  doomed.publish("room.a", Reading{1}, {.retain = true});
  leaving.publish("room.a", Reading{2}, {.retain = true});
  const RpcEndpointRef sensor = publisher.setup_endpoint<Sensor>("sensor");
  sensor.send(Reading{3});
  publisher.setup_endpoint<Sensor>("lasting").send(Reading{4});
  cluster.advance(2s);
  EXPECT_THAT(subscribe("room.a").lines, UnorderedElementsAre("room.a=1", "room.a=2", "room.a=3", "room.a=4"));

  cluster.crash(doomed);
  leaving.shutdown();
  publisher.stop(sensor);
  cluster.advance(5s);
  EXPECT_THAT(subscribe("room.a").lines, ElementsAre("room.a=4"));
  Log elsewhere;
  add_env("new").setup_endpoint<Reader>("reader", "room.a", Overflow::wait, &elsewhere);
  cluster.advance(2s);
  EXPECT_THAT(elsewhere.lines, ElementsAre("room.a=4"));
}

TEST_P(TopicOptions, ASubscriberThatCameWhileItsPublisherWasCutOffGetsTheValueAfterwards) {
  RpcEnv& far = add_env("far");
  far.publish("room.a", Reading{1}, {.retain = true});
  const Log& before = subscribe("room.a");
  cluster.partition(far, readers);
  cluster.advance(15s);
  const Log& during = subscribe("room.a");
  EXPECT_THAT(during.lines, IsEmpty());
  cluster.heal();
  cluster.advance(30s);
  EXPECT_THAT(before.lines, ElementsAre("room.a=1"));
  EXPECT_THAT(during.lines, ElementsAre("room.a=1"));
}

TEST_P(TopicOptions, TheValueComesBeforeWhatWasPublishedWhileItsPublisherHadNoBroker) {
  RpcEnv& far = add_env("far");
  far.publish("room.a", Reading{1}, {.retain = true});
  cluster.advance(3s);
  cluster.partition(far);
  const Log& log = subscribe("room.a");
  far.publish("room.a", Reading{2});
  cluster.heal();
  cluster.advance(10s);
  EXPECT_THAT(log.lines, ElementsAre("room.a=1", "room.a=2"));
}

TEST_P(TopicOptions, OneThatDropsTheOldestSlowsNobodyAndIsToldExactlyWhatItMissed) {
  constexpr int count = 30'000;
  Log& slow = subscribe("ticks", Overflow::drop_oldest);
  const Log& whole = subscribe("ticks");
  slow.stalls = true;
  const TimePoint began = cluster.now();
  for (int number = 0; number < count; ++number) publisher.publish("ticks", Reading{number});
  cluster.run();
  EXPECT_LT(cluster.now() - began, 200ms);
  EXPECT_TRUE(last_reader.try_send("room"));

  slow.stalls = false;
  cluster.advance(1s);
  EXPECT_EQ(whole.lines.size(), count);
  EXPECT_LE(slow.lines.size(), 10'001);
  EXPECT_EQ(std::tuple(slow.accounted_for, slow.last, slow.is_in_order), std::tuple(count, count - 1, true));
  EXPECT_EQ(publisher.stats().dead_letters + readers.stats().dead_letters, 0);
}

TEST_P(TopicOptions, NorDoesItSlowAPublisherThatCannotReachIt) {
  constexpr int count = 20'000;
  const Log& log = subscribe("ticks", Overflow::drop_oldest);
  RpcEnv& far = add_env("far");
  far.publish("ticks", Reading{0});
  cluster.advance(1s);
  cluster.partition(far, readers);
  const TimePoint began = cluster.now();
  for (int number = 1; number < count; ++number) far.publish("ticks", Reading{number, std::string(kib, '.')});
  EXPECT_EQ(cluster.now(), began);
  cluster.advance(3s);
  cluster.heal();
  cluster.advance(10s);
  EXPECT_LT(log.lines.size(), count / 4);
  EXPECT_EQ(std::tuple(log.accounted_for, log.last, log.is_in_order), std::tuple(count, count - 1, true));
}

TEST_P(TopicOptions, AValueThatItsEnvMissedDoesNotLeaveAnOlderOneForLaterSubscribers) {
  subscribe("*", Overflow::drop_oldest);
  RpcEnv& far = add_env("far");
  far.publish("room.a", Reading{1}, {.retain = true});
  cluster.advance(1s);
  cluster.partition(far, readers);
  for (int count = 0; count < 6000; ++count) {
    far.publish("ticks", Reading{count, std::string(kib, '.')});
    if (count == 2000) far.publish("room.a", Reading{2}, {.retain = true});
  }
  cluster.heal();
  cluster.advance(10s);
  EXPECT_THAT(subscribe("*", Overflow::drop_oldest).lines, ElementsAre("room.a=2"));
}

TEST(RetainedValues, AreBounded) {
  testkit::TestEnv env(
      {.inbox_limit = {.messages = 10, .bytes = mib}, .hard_limit = {.messages = 10, .bytes = mib}, .log = no_log});
  const auto retain = [&](const char* topic) {
    env.publish(topic, Reading{0, std::string(600 * kib, '.')}, {.retain = true});
  };
  for (const char* topic : {"a", "b", "a"}) retain(topic);
  EXPECT_TRUE(throws([&] { retain("c"); }, ErrorCode::overloaded, {"retained values"}));
}

}  // namespace
}  // namespace askbus::test::topic_options_test
