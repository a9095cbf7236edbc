// Foreign structs, arrays, typed refs and promises.
#include <thread>

#include "support/errors.hpp"
#include "support/routes.hpp"

namespace vendor {

struct Point {
  double x;
  double y;
  bool operator==(const Point&) const = default;
};

struct Route final {
  std::string name;
  std::vector<Point> points;
};

struct Quote {
  double bid;
  double ask;
};

struct Ping {};

}  // namespace vendor

ASKBUS_ADAPT(vendor::Point, x, y);
ASKBUS_ADAPT_MESSAGE(vendor::Route, "test.Route", vendor::Point, name, points);
ASKBUS_ADAPT_MESSAGE(vendor::Quote, "test.Quote", void, bid, ask);
ASKBUS_ADAPT_MESSAGE(vendor::Ping, "test.Ping", double);

namespace askbus::test::types_test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testkit::TestEnv;

struct Scale {
  Array<float> matrix;
  using Reply = Array<float>;
  ASKBUS_MESSAGE("test.Scale", matrix);
};

using MapApi = Messages<vendor::Route, vendor::Quote, vendor::Ping, Scale>;

struct Introduce {
  Typed<MapApi> map;
  using Reply = double;
  ASKBUS_MESSAGE("test.Introduce", map);
};

struct Map : RpcEndpoint {
  using Handles = MapApi;

  Task<> on_start() { co_await join("maps"); }

  static vendor::Point receive_and_reply(const vendor::Route& route) { return route.points.back(); }
  void receive(vendor::Quote quote) { spread = quote.ask - quote.bid; }
  [[nodiscard]] double receive_and_reply(vendor::Ping /*ping*/) const { return spread; }

  static Array<float> receive_and_reply(Scale scale) {
    for (float& value : scale.matrix) value *= 2;
    return std::move(scale.matrix);
  }

  double spread = 0;
};

struct Visitor : RpcEndpoint {
  using Handles = Messages<Introduce>;
  static Task<double> receive_and_reply(Introduce introduce) { co_return co_await introduce.map.ask<vendor::Ping>(); }
};

using TypeRoutes = Routes;
ON_EVERY_ROUTE(TypeRoutes);

TEST_P(TypeRoutes, AForeignStructIsAFieldAMessageOrAReply) {
  const RpcEndpointRef map = serve<Map>({.name = "map"});
  EXPECT_EQ(map.ask(vendor::Route{"home", {{1, 2}, {3, 4}}}).get(), (vendor::Point{3, 4}));
  map.send(vendor::Quote{1, 3});
  EXPECT_EQ(map.ask<vendor::Ping>().get(), 2);

  const RawMessage raw = RawMessage::from(vendor::Quote{1, 3});
  EXPECT_EQ(raw.type, "test.Quote");
  EXPECT_EQ((raw.as<std::map<std::string, double>>()), (std::map<std::string, double>{{"bid", 1}, {"ask", 3}}));
}

TEST_P(TypeRoutes, AnArrayKeepsItsShape) {
  const RpcEndpointRef map = serve<Map>({.name = "map"});
  const Array<float> doubled = map.ask<Scale>(Array<float>({2, 3}, {1, 2, 3, 4, 5, 6})).get();
  EXPECT_THAT(doubled.shape(), ElementsAre(2, 3));
  EXPECT_EQ(doubled.at(1, 0), 8);
  for (const Array<float>& zeros :
       {Array<float>(), Array<float>::zeros({}), Array<float>::zeros({3, 0}), Array<float>::zeros({1024, 1024})})
    EXPECT_TRUE(map.ask<Scale>(zeros).get() == zeros);
}

TEST_P(TypeRoutes, ATypedRefOrSelectionCanBeAField) {
  const RpcEndpointRef map = serve<Map>({.name = "map"});
  const auto visitor = serve<Visitor>({.name = "visitor"}).as<Visitor::Handles>();
  map.as<MapApi>().with_timeout(1min).send(vendor::Quote{1, 6});
  EXPECT_EQ(map.as<MapApi>().ask<vendor::Ping>().get(), 5);
  EXPECT_EQ(map.as<MapApi>().ref(), map);
  for (const Typed<MapApi>& typed : {map.as<MapApi>(), client().select(uri("/user/map")).as<MapApi>(),
                                     client().select("cluster://default/maps").as<MapApi>().with_key("k")})
    EXPECT_EQ(visitor.ask<Introduce>(typed).get(), 5) << typed.uri();
  EXPECT_TRUE(fails(visitor.ask<Introduce>(Typed<MapApi>()), ErrorCode::not_found, {"empty"}));
}

TEST(Array, IsPackedLittleEndianUnderNumPysNameForItsType) {
  EXPECT_EQ(RawMessage::from(Array<std::int16_t>{1, -2}).bytes, std::string("\x83\xa5"
                                                                            "dtype\xa3<i2\xa5shape\x91\x02\xa4"
                                                                            "data\xc4\x04\x01\x00\xfe\xff",
                                                                            30));
  EXPECT_THAT(RawMessage::from(std::vector{1, 2}).as<Array<double>>(), ElementsAre(1, 2));
}

struct Packed {
  std::string dtype;
  std::vector<std::uint64_t> shape;
  std::vector<std::uint8_t> data;
  ASKBUS_FIELDS(dtype, shape, data);
};

TEST(Array, RefusesWhatDoesNotFit) {
  const auto reading = [](const Packed& packed) {
    return [packed] { return RawMessage::from(packed).as<Array<float>>(); };
  };
  EXPECT_TRUE(throws(reading({"<f8", {0}, {}}), ErrorCode::bad_message, {"<f4", "<f8"}));
  EXPECT_TRUE(throws(reading({"<f4", {2}, {0, 0, 0, 0}}), ErrorCode::bad_message, {"(2) needs 2 values"}));
  EXPECT_TRUE(throws(reading({"<f4", {1}, {0, 0, 0, 0, 0}}), ErrorCode::bad_message, {"within a number"}));
  EXPECT_TRUE(throws(reading({"<f4", {1ULL << 32U, 1ULL << 32U}, {}}), ErrorCode::bad_message, {"too large"}));
  EXPECT_TRUE(throws([] { return Array<int>({2, 2}, {1}); }, ErrorCode::invalid_argument));
  EXPECT_TRUE(throws([] { return Array<int>::zeros({2, 2}).at(0, 2); }, ErrorCode::invalid_argument, {"(0, 2)"}));
}

TEST(Mistakes, AMessageThatNoHandlerTakesSaysWhatToWrite) {
  TestEnv env({.log = no_log});
  testkit::Probe<> probe(env);
  probe.watch_dead_letters();
  const RpcEndpointRef map = env.setup_endpoint<Map>("map");
  map.send(vendor::Ping());
  EXPECT_THAT(probe.expect_dead_letter().text, testing::HasSubstr("only a receive_and_reply. Use ask()"));
  EXPECT_TRUE(fails(map.ask(vendor::Quote()), ErrorCode::unhandled, {"only a receive. Use send()"}));
  EXPECT_TRUE(fails(map.ask("text"), ErrorCode::unhandled, {"`using Handles = Messages<...>`"}));
}

TEST(ASelection, TriesWithoutWaitingAndTellsOfRoom) {
  TestEnv env({.send_timeout = 5s, .inbox_limit = {.messages = 1, .bytes = mib}});
  testkit::Probe<std::string> first(env, "a1");
  testkit::Probe<std::string> second(env, "a2");
  env.run();
  EXPECT_TRUE(env.select("a2").try_send("one"));
  EXPECT_FALSE(env.select("a*").try_send("two"));
  EXPECT_FALSE(env.select("a2").try_ask("two"));
  const Future<void> room = env.select("a*").room();
  EXPECT_FALSE(room.ready());
  room.get();
  EXPECT_TRUE(env.select("a*").try_send("three"));
  EXPECT_EQ(first.expect<std::string>(), "three");
}

struct Waiter : RpcEndpoint {
  using Handles = Messages<std::string>;

  explicit Waiter(std::optional<Promise<std::string>>* its_promise) : promise(*its_promise) {}
  Task<std::string> receive_and_reply(std::string text) { co_return text + co_await promise.emplace().future(); }

  std::optional<Promise<std::string>>& promise;
};

TEST(Promise, LetsAHandlerAwaitForeignWorkWhichHearsOfCancellation) {
  std::optional<Promise<std::string>> promise;
  TestEnv env({.log = no_log});
  const RpcEndpointRef waiter = env.setup_endpoint<Waiter>("waiter", &promise);
  int cancellations = 0;
  const auto begin = [&] {
    Future<std::string> reply = waiter.ask("a");
    env.run();
    promise->on_cancel([&] { ++cancellations; });
    return reply;
  };

  Future<std::string> reply = begin();
  std::jthread([&] { promise->set_value("b"); }).join();
  promise->set_value("c");
  EXPECT_EQ(reply.get(), "ab");

  reply = begin();
  promise->fail(Refusal("no", "thanks"));
  EXPECT_TRUE(fails(reply, ErrorCode::refused));

  reply = begin();
  promise.reset();
  EXPECT_TRUE(fails(reply, ErrorCode::handler_failed, {"dropped"}));
  EXPECT_EQ(cancellations, 0);

  begin().cancel();
  EXPECT_EQ(cancellations, 1);
  env.run();
  EXPECT_TRUE(fails(begin(), ErrorCode::timeout));
  env.run();
  EXPECT_EQ(cancellations, 2);
  begin();
  env.stop(waiter);
  env.run();
  EXPECT_TRUE(promise->cancelled());
  promise->on_cancel([&] { ++cancellations; });
  EXPECT_EQ(cancellations, 4);
}

TEST(Promise, NeedsNoEnv) {
  const Promise<> promise;
  EXPECT_FALSE(promise.future().wait_for(1ms));
  const std::jthread other([promise] { promise.set_value(); });
  promise.future().get();
}

}  // namespace
}  // namespace askbus::test::types_test
