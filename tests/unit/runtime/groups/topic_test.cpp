#include <askbus/testkit.hpp>

#include <gmock/gmock.h>

#include <latch>
#include <numeric>

#include "support/bus.hpp"
#include "support/full.hpp"

namespace askbus::test::topic_test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct Tick {
  int number = 0;
  std::string padding = {};
  ASKBUS_MESSAGE("test.Tick", number, padding);
};

struct Diary {
  std::vector<int> numbers;
  std::vector<std::string> topics;
  RpcEndpointRef sender;
  std::uint64_t missed = 0;
  bool exact = true;
  std::vector<std::size_t> gaps_at;  ///< How many numbers had come before each Missed.
};

struct Reader;

struct Do {
  std::function<Future<void>(Reader&)> action;
  using Reply = Diary;
};

struct Reader : RpcEndpoint {
  using Handles = Messages<Tick, Missed, Do>;

  explicit Reader(std::vector<std::string> patterns, Duration slowness = {})
      : patterns(std::move(patterns)), slowness(slowness) {}

  Task<> on_start() {
    for (const std::string& pattern : patterns) co_await subscribe(pattern);
  }

  Task<> receive(const Tick& tick) {
    if (slowness.count() > 0) co_await delay(slowness);
    diary.numbers.push_back(tick.number);
    diary.topics.emplace_back(topic());
    diary.sender = sender();
  }

  void receive(const Missed& missed) {
    EXPECT_EQ(missed.topic, topic());
    diary.exact = diary.exact && missed.exact;
    diary.missed += missed.count;
    diary.gaps_at.push_back(diary.numbers.size());
  }

  Task<Diary> receive_and_reply(const Do& request) {
    if (request.action) {
      const Future<void> done = request.action(*this);
      co_await done;
    }
    co_return diary;
  }

  std::vector<std::string> patterns;
  Duration slowness;
  Diary diary;
};

Diary diary_of(const RpcEndpointRef& reader) { return reader.with_timeout(1h).ask(Do{}).get(); }

void in_turn(const RpcEndpointRef& reader, const std::function<void(Reader&)>& action) {
  reader.ask(Do{[&](Reader& self) { return action(self), self.delay({}); }}).get();
}

/// Returns once it has subscribed, since mail waits for on_start().
RpcEndpointRef add_reader(RpcEnv& env, EndpointOptions options, std::vector<std::string> patterns,
                          Duration slowness = {}) {
  auto reader = env.setup_endpoint<Reader>(std::move(options), std::move(patterns), slowness);
  diary_of(reader);
  return reader;
}

std::vector<int> up_to(std::size_t count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

TEST(Topic, EachSubscriberGetsEachPublicationOnceAndInOrderAcrossTopics) {
  const Bus bus;
  const auto publisher = bus.env();
  const auto a = bus.env();
  const auto b = bus.env();
  const std::vector everything{add_reader(*publisher, {.name = "near"}, {"price.*"}),
                               add_reader(*a, {.name = "far"}, {"price.*"}),
                               add_reader(*a, {.name = "twice"}, {"price.*", "*", "price.7", "price.*"}),
                               add_reader(*b, {.name = "far"}, {"price.?", "price.??"})};
  const auto one = add_reader(*b, {.name = "one"}, {"price.7"});
  const auto none = add_reader(*b, {.name = "none"}, {"price", "*.70"});

  // Each new topic waits for its list, while the older ones have theirs.
  for (int i = 0; i < 3000; ++i) publisher->publish("price." + std::to_string(i % 2 == 0 ? 0 : i / 100), Tick{i});
  EXPECT_EQ(publisher->flush().get(), 0);

  for (const auto& reader : everything) EXPECT_EQ(diary_of(reader).numbers, up_to(3000));
  EXPECT_EQ(diary_of(one).topics, std::vector<std::string>(50, "price.7"));
  EXPECT_THAT(diary_of(none).numbers, IsEmpty());
}

TEST(Topic, WithNoSubscriberNothingIsADeadLetter) {
  const Bus bus;
  const auto publisher = bus.env();
  publisher->publish("news", Tick{});
  EXPECT_EQ(publisher->flush().get(), 0);
}

TEST(Topic, WhatIsPublishedOnceSubscribingHasCompletedArrives) {
  const Bus bus;
  const auto publisher = bus.env();
  const auto env = bus.env();
  const auto reader = add_reader(*env, {.name = "r"}, {});
  for (int i = 0; i < 50; ++i) {
    const std::string topic = "t" + std::to_string(i);
    publisher->publish(topic, Tick{-1});  // So that it has a list, and one that lacks the reader.
    publisher->flush().get();
    reader.ask(Do{[&](Reader& self) { return self.subscribe(topic); }}).get();
    publisher->publish(topic, Tick{i});
  }
  publisher->flush().get();
  EXPECT_EQ(diary_of(reader).numbers, up_to(50));
}

TEST(Topic, AnEndpointThatPublishesIsTheSender) {
  const Bus bus;
  const auto here = bus.env();
  const auto there = bus.env();
  const auto far = add_reader(*there, {.name = "far"}, {"news"});
  const auto publisher = add_reader(*here, {.name = "near"}, {"news"});
  in_turn(publisher, [](Reader& self) {
    EXPECT_THAT(self.topic(), IsEmpty());
    self.publish("news", Tick{});
  });
  here->flush().get();
  EXPECT_EQ(diary_of(far).sender, publisher);
  EXPECT_EQ(diary_of(publisher).sender, publisher);
}

TEST(Topic, UnsubscribingOrStoppingEndsOnlyThatSubscription) {
  const Bus bus;
  const auto publisher = bus.env();
  const auto env = bus.env();
  const auto stays = add_reader(*env, {.name = "stays"}, {"news", "n*"});
  const auto leaves = add_reader(*env, {.name = "leaves"}, {"news"});
  const auto stops = add_reader(*env, {.name = "stops"}, {"news"});
  publisher->publish("news", Tick{0});
  publisher->flush().get();

  in_turn(stays, [](Reader& self) { self.unsubscribe("n*"); });
  in_turn(leaves, [](Reader& self) { self.unsubscribe("news"); });
  env->graceful_stop(stops, 60s).get();
  publisher->publish("news", Tick{1});
  EXPECT_EQ(publisher->flush().get(), 0);
  EXPECT_THAT(diary_of(stays).numbers, ElementsAre(0, 1));
  EXPECT_THAT(diary_of(leaves).numbers, ElementsAre(0));
  EXPECT_EQ(env->stats().dead_letters, 0);
}

TEST(Topic, SubscriptionsSurviveABrokerRestartForOldPublishersAndNew) {
  Bus bus({.reconnect_grace = 2s});
  const auto env = bus.env();
  const auto reader = add_reader(*env, {.name = "r"}, {"news"});
  const auto veteran = bus.env();
  veteran->publish("news", Tick{0});
  veteran->flush().get();

  bus.stop();
  veteran->publish("news", Tick{1});
  const auto newcomer = bus.env({.connect_in_background = true});
  bus.start();
  EXPECT_EQ(veteran->flush().get(), 0);
  newcomer->publish("news", Tick{2});
  EXPECT_EQ(newcomer->flush().get(), 0);
  EXPECT_THAT(diary_of(reader).numbers, ElementsAre(0, 1, 2));
  EXPECT_THAT(diary_of(reader).gaps_at, IsEmpty());
}

TEST(Topic, WithNoBrokerToBeHadAPublicationIsADeadLetterAndSubscribingSaysWhy) {
  Bus bus;
  const auto env = bus.env({.connect_timeout = 2s});
  bus.stop();
  testkit::Probe<> probe(*env);
  probe.watch_dead_letters();
  env->publish("news", Tick{7});
  const auto reader = add_reader(*env, {.name = "r"}, {});
  const auto subscribed = reader.ask(Do{[](Reader& self) { return self.subscribe("news"); }}).result();
  EXPECT_EQ(subscribed.error().code(), ErrorCode::unreachable);

  const DeadLetter letter = probe.expect_dead_letter(60s);
  EXPECT_EQ(letter.target, "topic news");
  EXPECT_EQ(letter.reason, ErrorCode::unreachable);
  EXPECT_EQ(letter.message, RawMessage::from(Tick{7}));
  EXPECT_THAT(letter.text, HasSubstr(bus.address()));

  // What follows waits afresh, and the subscriber hears that it has lost something.
  env->publish("news", Tick{8});
  EXPECT_EQ(env->stats().dead_letters, 1);
  bus.start();
  EXPECT_EQ(env->flush().get(), 1);
}

TEST(Topic, InAnEnvThatConnectsInTheBackgroundSubscribingOutlastsConnectTimeout) {
  Bus bus;
  bus.stop();
  std::latch complained(2);
  const auto count_complaints = [&complained, left = 2](LogLevel, std::string_view line) mutable {
    if (line.find("still waiting to join") != std::string_view::npos && left-- > 0) complained.count_down();
  };
  const auto env = bus.env({.connect_in_background = true, .connect_timeout = 50ms, .log = count_complaints});
  const auto reader = env->setup_endpoint<Reader>("r", std::vector<std::string>{"news"});
  complained.wait();
  bus.start();
  const Diary diary = diary_of(reader);
  EXPECT_THAT(diary.gaps_at, IsEmpty());
  env->publish("news", Tick{1});
  EXPECT_THAT(diary_of(reader).numbers, ElementsAre(1));
}

TEST(Topic, ASubscriberThatIsNotBackInTimeForARestartedBrokerIsWarned) {
  Bus bus({.reconnect_grace = {}});
  const auto env = bus.env();
  const auto reader = add_reader(*env, {.name = "r"}, {"news"});
  bus.stop();
  bus.start();
  Diary diary = diary_of(reader);
  while (diary.gaps_at.empty()) diary = diary_of(reader);
  EXPECT_FALSE(diary.exact);
}

TEST(Topic, OneThatIsTooLargeForASubscribersEnvIsADeadLetterAndIsMissed) {
  const Bus bus;
  const auto env = bus.env({.max_message_size = kib});
  const auto reader = add_reader(*env, {.name = "r"}, {"news"});
  const auto publisher = bus.env();
  for (const std::size_t size : {2 * kib, mib}) {  // The second does not even fit in a frame.
    publisher->publish("news", Tick{0, std::string(size, 'x')});
    EXPECT_EQ(publisher->flush().get(), 1);
  }
  publisher->publish("news", Tick{1});
  EXPECT_EQ(publisher->flush().get(), 0);
  const Diary diary = diary_of(reader);
  EXPECT_THAT(diary.numbers, ElementsAre(1));
  EXPECT_EQ(diary.missed, 2);
  EXPECT_TRUE(diary.exact);
}

TEST(Topic, PatternsThatFitTensOfThousandsOfTopicsCostThePublisherNeitherItsLinkNorAMessage) {
  const int topics = sanitized ? 2'000 : 30'000;
  const Bus bus;
  const auto publisher = bus.env();
  for (int i = 0; i < topics; ++i) publisher->publish("t" + std::to_string(i), Tick{-1});
  publisher->flush().get();

  const auto env = bus.env();
  std::vector<RpcEndpointRef> readers;
  for (const std::string pattern : {"*", "t*", "?*", "t?*", "*?", "t*?"})
    readers.push_back(env->setup_endpoint<Reader>(std::to_string(readers.size()), std::vector{pattern}));
  for (const auto& reader : readers) diary_of(reader);
  for (int i = 0; i < topics; ++i) publisher->publish("t" + std::to_string(i), Tick{i});
  EXPECT_EQ(publisher->flush().get(), 0);
  for (const auto& reader : readers) EXPECT_EQ(diary_of(reader).numbers, up_to(topics));
  EXPECT_EQ(publisher->stats().links.lost, 0);
}

TEST(Topic, WhatIsPublishedJustBeforeTheEnvEndsArrives) {
  const Bus bus;
  const auto env = bus.env();
  const auto reader = add_reader(*env, {.name = "r"}, {"news"});
  for (int i = 0; i < 5; ++i) bus.env()->publish("news", Tick{i});
  EXPECT_EQ(diary_of(reader).numbers, up_to(5));
}

TEST(Topic, BadNamesAndMessagesAreRefused) {
  testkit::TestEnv env({.max_message_size = kib, .log = no_log});
  for (const char* topic : {"", "a*", "a/b"}) EXPECT_THROW(env.publish(topic, Tick{}), Error);
  EXPECT_THAT([&] { env.publish("news", Tick{0, std::string(kib, 'x')}); },
              testing::ThrowsMessage<Error>(HasSubstr("max_message_size")));
  EXPECT_THAT([&] { env.publish("news", Do{}); }, testing::ThrowsMessage<Error>(HasSubstr("ASKBUS_MESSAGE")));
}

TEST(Topic, ASlowSubscriberSlowsThePublisherAndMissesNothing) {
  testkit::TestEnv env({.inbox_limit = {.messages = 10, .bytes = mib}});
  const auto slow = add_reader(env, {.name = "slow"}, {"news"}, 1s);
  const auto quick = add_reader(env, {.name = "quick"}, {"news"});
  const TimePoint began = env.now();
  for (int i = 0; i < 100; ++i) env.publish("news", Tick{i});
  EXPECT_GE(env.now() - began, 89s);
  EXPECT_EQ(diary_of(slow).numbers, up_to(100));
  EXPECT_EQ(diary_of(quick).numbers, up_to(100));
}

TEST(Topic, AStalledSubscriberHoldsTheOthersUpOnlyForTheStallTimeoutAndIsToldWhatItMissed) {
  testkit::TestEnv env({.inbox_limit = {.messages = 10, .bytes = mib}, .log = no_log});
  const auto stalled = add_reader(env, {.name = "stalled"}, {"news"});
  const auto quick = add_reader(env, {.name = "quick"}, {"news"});
  const auto stall = stalled.with_timeout(2h).ask(Do{[](Reader& self) { return self.delay(1h); }});
  env.run();

  const TimePoint began = env.now();
  for (int i = 0; i < 100; ++i) env.publish("news", Tick{i});
  EXPECT_THAT(env.now() - began, testing::AllOf(testing::Ge(2s), testing::Le(3s)));
  EXPECT_EQ(diary_of(quick).numbers, up_to(100));
  EXPECT_EQ(env.stats().dead_letters, 90);

  stall.get();
  env.run();
  env.publish("news", Tick{100});
  const Diary diary = diary_of(stalled);
  EXPECT_THAT(diary.numbers, ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 100));
  EXPECT_EQ(diary.missed, 90);
  EXPECT_TRUE(diary.exact);
  EXPECT_THAT(diary.gaps_at, ElementsAre(10));
}

TEST(Topic, ASubscriberThatStandsStillWithRoomLeftMissesNothing) {
  testkit::TestEnv env({.inbox_limit = {.messages = 10, .bytes = mib}});
  const auto reader = add_reader(env, {.name = "r"}, {"news"});
  for (int i = 0; i < 2; ++i) env.publish("news", Tick{i});
  const auto pause = reader.ask(Do{[](Reader& self) { return self.delay(10s); }});
  for (int i = 2; i < 9; ++i) env.publish("news", Tick{i});
  env.advance(5s);
  env.publish("news", Tick{9});
  EXPECT_EQ(diary_of(reader).numbers, up_to(10));
}

TEST(Topic, WhatAStalledSubscriberOfAnotherEnvMissesIsADeadLetterOnBothSides) {
  const Bus bus;
  const auto publisher = bus.env();
  const auto env = bus.env({.stall_timeout = 100ms, .inbox_limit = {.messages = 100, .bytes = mib}});
  const auto elsewhere = bus.env();
  const auto stalled = add_reader(*env, {.name = "stalled", .own_thread = true}, {"news"});
  const auto quick = add_reader(*elsewhere, {.name = "quick"}, {"news"});
  std::latch blocked(1);
  std::latch release(1);
  const auto stall = stalled.with_timeout(1h).ask(
      Do{[&](Reader& self) { return blocked.count_down(), release.wait(), self.delay({}); }});
  blocked.wait();

  int count = 0;  // No fixed number will do: all that is on its way before the stall is noticed is accepted.
  while (env->stats().dead_letters == 0 && count < 100'000)
    publisher->publish("news", Tick{count++, std::string(2 * kib, 'x')});
  const std::size_t given_up = publisher->flush().get();
  EXPECT_GT(given_up, 0);
  EXPECT_EQ(diary_of(quick).numbers, up_to(count));

  release.count_down();
  stall.get();
  Diary diary = diary_of(stalled);
  while (diary.missed < given_up) diary = diary_of(stalled);
  EXPECT_EQ(diary.numbers, up_to(count - diary.missed));
  EXPECT_EQ(given_up, diary.missed);
  EXPECT_EQ(env->stats().dead_letters, diary.missed);
}

TEST(Topic, MoreTopicsThanAnEnvMayFollowCanBePublishedToInTurn) {
  testkit::TestEnv env;
  const auto reader = add_reader(env, {.name = "r"}, {"*9999"});
  for (int i = 0; i < 40'000; ++i) env.publish(std::to_string(i), Tick{i});
  EXPECT_THAT(diary_of(reader).numbers, ElementsAre(9999, 19'999, 29'999, 39'999));
}

}  // namespace
}  // namespace askbus::test::topic_test
