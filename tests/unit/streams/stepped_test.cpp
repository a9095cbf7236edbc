// Streams on a fake clock: time, order within a turn, faults, and what they cost.
#include <malloc.h>

#include "fixture.hpp"
#include "support/full.hpp"

namespace askbus::test::streams::stepped_test {
namespace {

using testkit::TestCluster;
using testkit::TestEnv;

TEST(Stream, NeedsNoEnv) {
  EXPECT_EQ(count_of(numbers_up_to(10'000)), 10'000);

  auto [writer, items] = make_stream<std::unique_ptr<std::mutex>>();  // Nothing could encode these.
  EXPECT_TRUE(writer.write(std::make_unique<std::mutex>()));
  writer.close();
  EXPECT_FALSE(writer.write(nullptr));
  EXPECT_NE(*items.next().get(), nullptr);
  EXPECT_EQ(items.next().get(), std::nullopt);
  EXPECT_EQ(items.next().get(), std::nullopt);
  EXPECT_TRUE(throws([] { return Stream<int>().next(); }, ErrorCode::invalid_argument, {"empty"}));
}

TEST(Stream, AFullOneLeavesAnItemWithWhoeverOnlyTries) {
  auto [writer, items] = make_stream<std::string>();
  int count = 0;
  while (writer.try_write(std::string(kib, 'x'))) ++count;
  std::string item = "kept";
  EXPECT_FALSE(writer.try_write(std::move(item)));
  EXPECT_EQ(item, "kept");  // NOLINT(bugprone-use-after-move): that is the point
  const Future<void> room = writer.room();
  EXPECT_FALSE(room.ready());
  for (; count > 1; --count) items.next().get();
  EXPECT_TRUE(room.ready());
}

struct Tick {
  int count = 0;
  using Reply = Stream<std::string>;
  ASKBUS_MESSAGE("test.Tick", count);
};

struct Feed {
  using Reply = Stream<std::string>;
  ASKBUS_MESSAGE("test.Feed");
};

struct Ticker : RpcEndpoint {
  using Handles = Messages<Tick, Feed, std::string>;

  Stream<std::string> receive_and_reply(Tick tick) {
    for (int count = 0; count < tick.count; ++count) {
      co_await delay(1min);
      const std::string echo = co_await self().ask(std::string(header("name")));
      co_yield echo + (deadline() == never ? "" : " with a deadline");
    }
  }

  Stream<std::string> receive_and_reply(Feed /*feed*/) {
    auto [writer, items] = make_stream<std::string>();
    feed = writer;
    return std::move(items);
  }

  static std::string receive_and_reply(std::string text) {
    if (text == "crash") throw std::runtime_error("told to");
    return text;
  }

  void receive(const std::string& text) const { feed.write(text); }

  StreamWriter<std::string> feed;
};

TEST(Stream, TheAsksTimeoutCoversOnlyItsOpeningAndItsEndpointTakesMailMeanwhile) {
  TestEnv env;
  Stream<std::string> ticks =
      env.setup_endpoint<Ticker>("ticker").with_header("name", "tick").with_timeout(1s).ask<Tick>(2).get();
  EXPECT_TRUE(fails(ticks.next(10s), ErrorCode::timeout));
  const auto cancelled = ticks.next();
  cancelled.cancel();
  env.advance(5min);
  EXPECT_EQ(ticks.next().get(), "tick");

  const auto replaced = ticks.next();
  const auto last = ticks.next();
  EXPECT_TRUE(fails(replaced, ErrorCode::invalid_argument, {"later next()"}));
  EXPECT_EQ(last.get(), "tick");
  EXPECT_EQ(ticks.next().get(), std::nullopt);
}

TEST(Stream, ARestartEndsItInAnError) {
  TestEnv env({.log = no_log});
  const auto ticker =
      env.setup_endpoint<Ticker>({.name = "ticker", .supervision = Supervision{.directive = Directive::restart}});
  Stream<std::string> ticks = ticker.ask<Tick>(2).get();
  Stream<std::string> fed = ticker.ask<Feed>().get();
  ticker.ask("crash");
  EXPECT_TRUE(fails(ticks.next(), ErrorCode::cancelled, {"restarting"}));
  EXPECT_TRUE(fails(fed.next(), ErrorCode::handler_failed, {"dropped"}));
}

TEST(Stream, AGracefulStopWaitsForItsProducer) {
  TestEnv env;
  const auto ticker = env.setup_endpoint<Counter>("counter", std::make_shared<Production>());
  Stream<int> numbers = ticker.ask(Count{10'000}).get();
  const Future<void> stopped = env.graceful_stop(ticker, 1h);
  env.advance(1min);
  EXPECT_FALSE(stopped.ready());
  EXPECT_EQ(count_of(std::move(numbers)), 10'000);
  stopped.get();
}

TEST(Stream, AnEndpointThatWritesFarAheadOfItsReaderEndsItInAnError) {
  TestEnv env;
  const auto ticker = env.setup_endpoint<Ticker>("ticker");
  Stream<std::string> fed = ticker.ask<Feed>().get();
  for (int count = 0; count < 20; ++count) {
    ticker.send(std::string(mib, 'x'));
    env.run();
  }
  for (int count = 0; count < 16; ++count) ASSERT_TRUE(fed.next().get());
  EXPECT_TRUE(fails(fed.next(), ErrorCode::overloaded, {"16 MiB behind"}));
}

struct Blocker : RpcEndpoint {
  using Handles = Messages<Sum, std::string>;
  static long receive_and_reply(Sum sum) { return count_of(std::move(sum.numbers)); }
  static std::string receive_and_reply(const std::string& how) {
    return std::to_string(how == "by next" ? *numbers_up_to(3).next().get() : count_of(numbers_up_to(3)));
  }
};

TEST(Stream, BlockingForItIsRefusedWhereThatCouldDeadlock) {
  TestEnv env({.log = no_log});
  EXPECT_TRUE(
      fails(env.setup_endpoint<Blocker>("pooled").ask<Sum>(numbers_up_to(1)), ErrorCode::handler_failed, {"co_await"}));
  const auto own = env.setup_endpoint<Blocker>({.name = "own", .own_thread = true});
  EXPECT_EQ(own.ask<Sum>(numbers_up_to(1000)).get(), 1000);
  for (const char* how : {"by for", "by next"})
    EXPECT_TRUE(fails(own.ask(how), ErrorCode::handler_failed, {"co_await stream.next()"}));
}

TEST(Stream, HasOneReader) {
  TestEnv env({.log = no_log});
  EXPECT_TRUE(throws([&] { env.publish("news", Sum{numbers_up_to(1)}); }, ErrorCode::bad_message, {"one reader"}));
  const RawMessage raw = RawMessage::from(Sum{numbers_up_to(3)});
  EXPECT_EQ(count_of(raw.as<Sum>().numbers), 3);
  EXPECT_TRUE(breaks_off(raw.as<Sum>().numbers, 0, ErrorCode::invalid_argument, {"another has taken"}));
  EXPECT_TRUE(throws([&] { return RawMessage{raw.type, raw.bytes}.as<Sum>(); }, ErrorCode::bad_message,
                     {"has not come with it"}));
}

TEST(Stream, WhatIsLeftOfOneThatWasPassedOnCannotBeTakenForTheWhole) {
  const RawMessage raw = RawMessage::from(Sum{numbers_up_to(3)});
  Sum first = raw.as<Sum>();
  EXPECT_EQ(first.numbers.next().get(), 0);
  const RawMessage rest = RawMessage::from(std::move(first));
  EXPECT_TRUE(breaks_off(raw.as<Sum>().numbers, 0, ErrorCode::invalid_argument));
  EXPECT_EQ(count_of(rest.as<Sum>().numbers, 1), 3);
}

TEST(Stream, DroppingOneThatNoEndpointMakesCancelsWhatItAwaits) {
  auto [writer, numbers] = make_stream<int>();
  writer.write(1);
  Double request{std::move(numbers)};
  EXPECT_EQ(Counter::receive_and_reply(std::move(request)).next().get(), 2);
  EXPECT_TRUE(writer.cancelled());
}

struct Saver : RpcEndpoint {
  using Handles = Messages<Count>;

  explicit Saver(RpcEndpointRef its_store) : store(std::move(its_store)) {}

  Stream<int> receive_and_reply(Count /*count*/) const {
    co_yield 0;
    store.ask("save");
  }

  RpcEndpointRef store;
};

TEST(Stream, OneThatEndsNormallyLeavesItsProducersAsksAlone) {
  TestEnv env;
  testkit::Probe<std::string> store(env);
  EXPECT_EQ(count_of(env.setup_endpoint<Saver>("saver", store.ref()).ask(Count()).get()), 1);
  EXPECT_FALSE(store.expect_ask<std::string>().responder.cancelled());
}

class StreamsInACluster : public testing::Test {
 protected:
  TestCluster cluster;
  RpcEnv& server = cluster.add({.name = "server", .log = no_log});
  RpcEnv& client = cluster.add({.name = "client", .log = no_log});
  std::shared_ptr<Production> production = std::make_shared<Production>();
  RpcEndpointRef counter = client.setup_endpoint_ref(server.setup_endpoint<Counter>("counter", production).uri());
};

TEST_F(StreamsInACluster, OutlastAShortPartitionAndBreakOffInALongOne) {
  Stream<int> numbers = counter.ask(Count{100'000}).get();
  cluster.partition(client, server);
  EXPECT_EQ(numbers.next().get(), 0);
  cluster.advance(5s);
  cluster.heal();
  EXPECT_EQ(count_of(std::move(numbers), 1), 100'000);

  numbers = counter.ask(Count{endless}).get();
  cluster.partition(client, server);
  EXPECT_TRUE(breaks_off(std::move(numbers), std::nullopt, ErrorCode::unreachable));
  cluster.advance(5s);
  EXPECT_EQ(production->ended, 2);
}

TEST_F(StreamsInACluster, OneThatOpensAfterItsAskHasEndedIsCancelled) {
  testkit::Probe<Count> probe(server, "probe");
  const auto late = client.select("askbus://server/user/probe").ask(Count{});
  const auto asked = probe.expect_ask<Count>();
  late.cancel();
  auto [writer, numbers] = make_stream<int>();
  asked.responder.reply(std::move(numbers));
  counter.ask(Count{endless});  // Its future is dropped.
  cluster.run();
  EXPECT_TRUE(writer.cancelled());
  EXPECT_EQ(production->ended, 1);
}

struct Member : Counter {
  using Counter::Counter;
  Task<> on_start() { co_await join("sums"); }
};

struct DeafMember : RpcEndpoint {
  Task<> on_start() { co_await join("sums"); }
};

TEST_F(StreamsInACluster, OneThatAMemberTurnsAwayGoesWholeToTheNext) {
  cluster.add({.name = "deaf", .log = no_log}).setup_endpoint<DeafMember>("member");
  server.setup_endpoint<Member>("member", production);
  cluster.advance(1s);
  for (int round = 0; round < 4; ++round)
    EXPECT_EQ(client.select("cluster://default/sums").ask<Sum>(numbers_up_to(2000)).get(), 1'999'000);
}

TEST_F(StreamsInACluster, ManyWithLargeItemsTakeTurnsAndLeaveTheOutboxWithinItsLimit) {
  testkit::Probe<Pour> probe(server, "probe");
  std::vector<std::pair<StreamWriter<std::string>, Stream<std::string>>> ends;
  while (ends.size() < 150) {
    const auto opened = client.select("askbus://server/user/probe").ask(Pour());
    auto [writer, items] = make_stream<std::string>();
    probe.expect_ask<Pour>().responder.reply(std::move(items));
    ends.emplace_back(writer, opened.get());
  }
  const RpcEndpointRef back = server.setup_endpoint_ref(client.setup_endpoint<Counter>("counter", production).uri());
  for (auto& [writer, items] : ends) ASSERT_TRUE(writer.try_write(std::string(mib, 'x')));
  const Future<std::string> answer = back.ask("well");  // All of those together are over the hard limit.
  for (auto& [writer, items] : ends) EXPECT_EQ(items.next().get()->size(), mib);
  EXPECT_EQ(answer.get(), "well");
}

TEST_F(StreamsInACluster, AWriterOfTheTestsOwnStepsThemWhileItWaits) {
  auto [writer, numbers] = make_stream<int>();
  const auto total = server.setup_endpoint<Counter>("local", production).ask<Sum>(std::move(numbers));
  for (int number = 0; number < 20'000; ++number) ASSERT_TRUE(writer.write(number));
  writer.close();
  EXPECT_EQ(total.get(), 199'990'000);
}

TEST_F(StreamsInACluster, TenThousandThatNobodyReadsTakeUnder100Megabytes) {
  if (sanitized) GTEST_SKIP() << "a sanitizer has its own allocator";
  const auto allocated = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const std::size_t before = allocated();
  std::vector<Stream<int>> streams;
  while (streams.size() < 10'000) {
    streams.push_back(counter.ask(Count{endless}).get());
    streams.back().next().get();
  }
  cluster.run();
  EXPECT_EQ(production->ended, 0);
  EXPECT_LT(allocated() - before, 100'000'000);
  streams.clear();
  cluster.run();
  EXPECT_EQ(production->ended, 10'000);
}

}  // namespace
}  // namespace askbus::test::streams::stepped_test
