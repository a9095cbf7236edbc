// Streams between real threads, in one env and on every route.
#include <gmock/gmock.h>

#include <thread>

#include "fixture.hpp"
#include "support/bus.hpp"
#include "support/full.hpp"

namespace askbus::test::streams::routes_test {
namespace {

constexpr int many = sanitized ? 20'000 : 200'000;

class StreamRoutes : public Routes {
 protected:
  RpcEndpointRef counter() {
    if (!counter_) counter_ = serve<Counter>({.name = "counter"}, production);
    return counter_;
  }

  std::shared_ptr<Production> production = std::make_shared<Production>();

 private:
  RpcEndpointRef counter_;
};

ON_EVERY_ROUTE(StreamRoutes);

using RemoteStreams = StreamRoutes;
ON_REMOTE_ROUTES(RemoteStreams);

TEST_P(StreamRoutes, ItemsComeOnceAndInOrderAndThenOneEnd) {
  for (const int count : {0, 1, many}) EXPECT_EQ(count_of(counter().ask<Count>(count, Count::Then::end).get()), count);
  EXPECT_EQ(count_of(client().select(uri("/user/counter")).ask(Count{5}).get()), 5);
  EXPECT_TRUE(
      breaks_off(counter().ask(Count{many, Count::Then::refuse}).get(), many, ErrorCode::refused, {"no more numbers"}));
  EXPECT_TRUE(
      breaks_off(counter().ask(Count{3, Count::Then::crash}).get(), 3, ErrorCode::handler_failed, {"out of numbers"}));
}

TEST_P(StreamRoutes, ItemsOfAnySizeKeepTheirOrder) {
  const std::vector<std::size_t> sizes{0, 1, 5 * mib, 3, 70 * kib, 16 * kib, 0, mib, 2};
  std::vector<std::size_t> found;
  for (const std::string& item : counter().ask<Pour>(sizes).get()) found.push_back(item.size());
  EXPECT_EQ(found, sizes);
}

TEST_P(StreamRoutes, AFieldIsAClientStreamAndWithAReplyATwoWayOne) {
  EXPECT_EQ(counter().ask<Sum>(numbers_up_to(many)).get(), long{many} * (many - 1) / 2);

  auto [writer, numbers] = make_stream<int>();
  Stream<int> doubled = counter().ask<Double>(std::move(numbers)).get();
  for (int number = 0; number < 20; ++number) {
    EXPECT_TRUE(writer.write(number));
    EXPECT_EQ(doubled.next().get(), 2 * number);  // So one item alone is not held back.
  }
  writer.fail(Refusal("tired", "that will do"));
  EXPECT_TRUE(fails(doubled.next(), ErrorCode::refused, {"that will do"}));
}

TEST_P(StreamRoutes, ThreadsThatShareAWriterWaitForTheReaderAndLoseNothing) {
  auto [writer, numbers] = make_stream<int>();
  const Future<long> sum = counter().ask<Sum>(std::move(numbers));
  const auto write = [shared = writer] {
    for (int count = 0; count < many / 4; ++count) EXPECT_TRUE(shared.write(3));
  };
  {
    const std::array threads{std::jthread(write), std::jthread(write), std::jthread(write)};
  }
  writer.close();
  EXPECT_EQ(sum.get(), 9 * (many / 4));
}

TEST_P(StreamRoutes, ASlowReaderPausesItsOwnProducerAndNothingElse) {
  Stream<int> stalled = counter().ask(Count{many}).get();
  EXPECT_EQ(count_of(counter().ask(Count{many}).get()), many);
  EXPECT_EQ(counter().ask("still there").get(), "still there");
  EXPECT_LT(production->yielded, many + 1000);
  EXPECT_EQ(count_of(std::move(stalled)), many);
}

TEST_P(StreamRoutes, DroppingItCancelsTheProducerWhereverThatWaits) {
  EXPECT_EQ(counter().ask(Count{endless}).get().next().get(), 0);
  production->await_ended(1);
  EXPECT_EQ(counter().ask(Count{1, Count::Then::sleep}).get().next().get(), 0);
  production->await_ended(2);

  auto [writer, numbers] = make_stream<int>();
  counter().ask<Double>(std::move(numbers)).get();
  while (writer.write(1)) {
  }
  EXPECT_TRUE(writer.cancelled());
  const Stats stats = server().stats();
  EXPECT_EQ(std::tuple(stats.failures, stats.refusals, stats.dead_letters), std::tuple(0, 0, 0));
}

struct Deaf : RpcEndpoint {};

TEST_P(StreamRoutes, OneThatNoHandlerGetsIsCancelled) {
  const RpcEndpointRef deaf = serve<Deaf>({.name = "deaf"});
  auto [writer, numbers] = make_stream<int>();
  EXPECT_TRUE(fails(deaf.ask<Sum>(std::move(numbers)), ErrorCode::unhandled));
  while (writer.write(1)) {
  }
  EXPECT_TRUE(writer.cancelled());
}

TEST_P(StreamRoutes, AWriterThatIsDroppedOrAnEndpointThatStopsIsAnErrorAndNoEnd) {
  auto ends = make_stream<int>();
  ends.first.write(1);
  const Future<long> sum = counter().ask<Sum>(std::move(ends.second));
  ends.first = {};
  EXPECT_TRUE(fails(sum, ErrorCode::handler_failed, {"dropped before close()"}));

  Stream<int> numbers = counter().ask(Count{endless}).get();
  server().stop(server().setup_endpoint_ref("/user/counter"));
  EXPECT_TRUE(breaks_off(std::move(numbers), std::nullopt, ErrorCode::stopped));
}

struct Relay : RpcEndpoint {
  using Handles = Messages<Count, Sum>;

  explicit Relay(RpcEndpointRef its_next) : next(std::move(its_next)) {}

  /// It keeps the first item for itself.
  [[nodiscard]] Task<Stream<int>> receive_and_reply(Count count) const {
    Stream<int> numbers = co_await next.ask(count);
    co_await numbers.next();
    co_return numbers;
  }

  long receive_and_reply(Sum sum) { return forward(next, std::move(sum)); }

  RpcEndpointRef next;
};

TEST_P(StreamRoutes, OneThatIsPassedOnCarriesBackpressureAndCancellationAllTheWay) {
  const RpcEndpointRef relay = client().setup_endpoint<Relay>("relay", counter());
  const RpcEndpointRef back = server().setup_endpoint_ref(relay.uri());
  Stream<int> stalled = back.ask(Count{endless}).get();
  EXPECT_EQ(count_of(back.ask(Count{many}).get(), 1), many);
  EXPECT_LT(production->yielded, many + 10'000);
  stalled = {};
  production->await_ended(2);
  EXPECT_EQ(back.ask<Sum>(numbers_up_to(many)).get(), long{many} * (many - 1) / 2);
}

struct Bundle {
  std::vector<Stream<int>> streams;
  std::optional<Stream<int>> missing;
  using Reply = Bundle;
  ASKBUS_MESSAGE("test.Bundle", streams, missing);
};

struct Mirror : RpcEndpoint {
  using Handles = Messages<RawMessage>;
  static RawMessage receive_and_reply(RawMessage message) { return message; }
};

TEST_P(StreamRoutes, SeveralGoInOneMessageAlsoThroughARawOne) {
  const auto bundle_of = [](std::size_t count) {
    Bundle bundle;
    while (bundle.streams.size() < count)
      bundle.streams.push_back(numbers_up_to(static_cast<int>(100 * bundle.streams.size())));
    return bundle;
  };
  const RpcEndpointRef mirror = serve<Mirror>({.name = "mirror"});
  Bundle back = mirror.ask(bundle_of(max_streams_in_message)).get();
  EXPECT_FALSE(back.missing);
  for (std::size_t index = max_streams_in_message; index-- > 0;)
    EXPECT_EQ(count_of(std::move(back.streams.at(index))), 100 * index);
  EXPECT_THAT(testkit::expect_error(mirror.ask(bundle_of(max_streams_in_message + 1))).what(),
              testing::HasSubstr("at most 64 streams"));
}

TEST_P(RemoteStreams, AnItemOverEitherLimitEndsTheStreamBehindThoseBeforeIt) {
  server_options.max_message_size = mib;
  client_options.max_message_size = 4 * kib;
  for (const std::size_t size : {5 * kib, 500 * kib, 2 * mib}) {
    Stream<std::string> items = counter().ask<Pour>(std::vector<std::size_t>{1, size, 1}).get();
    EXPECT_EQ(items.next().get(), "x");
    EXPECT_TRUE(fails(items.next(), ErrorCode::too_large, {"limit"})) << size;
    EXPECT_TRUE(fails(items.next(), ErrorCode::too_large));
  }
  EXPECT_EQ(count_of(counter().ask(Count{3}).get()), 3);
}

TEST_P(RemoteStreams, AnItemOfAnotherTypeEndsTheStream) {
  auto numbers = counter().ask(RawMessage::from(Pour{{1, 1}})).get().as<Stream<int>>();
  EXPECT_TRUE(fails(numbers.next(), ErrorCode::bad_message, {"an item does not fit"}));
  EXPECT_TRUE(fails(numbers.next(), ErrorCode::bad_message));
}

TEST_P(RemoteStreams, AShutdownLetsThemFinish) {
  server_options.shutdown_timeout = 10min;
  Stream<int> numbers = counter().ask(Count{many}).get();
  server().shutdown();
  EXPECT_EQ(count_of(std::move(numbers)), many);
  EXPECT_EQ(server().await_termination(), 0);
}

TEST_P(RemoteStreams, ThoseThatOutlastAShutdownEndInAnError) {
  server_options.shutdown_timeout = 300ms;
  Stream<int> numbers = counter().ask(Count{endless}).get();
  server().shutdown();
  server().await_termination();
  int next = 0;
  EXPECT_THROW(read_counting(numbers, next), Error);
}

TEST(StreamsThroughABroker, OutliveIt) {
  Bus bus;
  const auto server = bus.env({.name = "server", .reconnect_grace = 2min, .peer_timeout = 2min});
  const auto client = bus.env({.reconnect_grace = 2min, .peer_timeout = 2min});
  server->setup_endpoint<Counter>("counter", std::make_shared<Production>());
  int next = 0;
  for (const int number : client->select("askbus://server/user/counter").ask(Count{many}).get()) {
    ASSERT_EQ(number, next++);
    if (next != many / 4 && next != many / 2) continue;
    bus.stop();
    bus.start();
  }
  EXPECT_EQ(next, many);
}

}  // namespace
}  // namespace askbus::test::streams::routes_test
