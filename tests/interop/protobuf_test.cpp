#include <askbus/protobuf.hpp>

#include <gmock/gmock.h>
#include <shop.pb.h>

#include "support/errors.hpp"
#include "support/routes.hpp"

ASKBUS_PROTO(shop::v1::Order, shop::v1::Receipt);
ASKBUS_PROTO(shop::v1::Order_Line);

namespace askbus::test::protobuf_test {
namespace {

using shop::v1::Order;
using shop::v1::Receipt;

struct Unpack {
  std::vector<Order> orders;
  using Reply = Stream<Order::Line>;
  ASKBUS_MESSAGE("test.Unpack", orders);
};

struct Shop : RpcEndpoint {
  using Handles = Messages<Order, Order::Line, Unpack>;

  void receive(const Order::Line& line) { items += line.count(); }

  Receipt receive_and_reply(const Order& order) {
    for (const Order::Line& line : order.lines()) receive(line);
    Receipt receipt;
    receipt.set_items(items);
    return receipt;
  }

  static Stream<Order::Line> receive_and_reply(Unpack unpack) {
    for (const Order& order : unpack.orders) {
      for (const Order::Line& line : order.lines()) co_yield line;
    }
  }

  int items = 0;
};

Order order_of(int count) {
  Order order;
  order.set_customer("leo");
  order.add_lines()->set_count(count);
  return order;
}

using ProtobufRoutes = Routes;
ON_EVERY_ROUTE(ProtobufRoutes);

TEST_P(ProtobufRoutes, AMessageIsAMessageAReplyAFieldOrAnItem) {
  const RpcEndpointRef shop = serve<Shop>({.name = "shop"});
  shop.send(order_of(2).lines(0));
  shop.send(Order::Line());  // It has no bytes at all.
  EXPECT_EQ(shop.ask(order_of(3)).get().items(), 5);
  std::vector<int> counts;
  for (const Order::Line& line : shop.ask<Unpack>(std::vector{order_of(7), order_of(8)}).get())
    counts.push_back(line.count());
  EXPECT_THAT(counts, testing::ElementsAre(7, 8));
}

TEST(Protobuf, GoesUnderItsFullNameAsItsOwnBytes) {
  EXPECT_EQ(RawMessage::from(Order::Line()).type, "shop.v1.Order.Line");
  const RawMessage raw = RawMessage::from(order_of(3));
  EXPECT_EQ(raw.type, "shop.v1.Order");
  EXPECT_EQ(raw.as<std::string>(), order_of(3).SerializeAsString());

  testkit::TestEnv env({.log = no_log});
  const RpcEndpointRef shop = env.setup_endpoint<Shop>("shop");
  const RawMessage reply = shop.ask(raw).get();
  EXPECT_EQ(std::pair(reply.type, reply.as<Receipt>().items()), std::pair(std::string("shop.v1.Receipt"), 3));
  EXPECT_TRUE(fails(shop.ask(RawMessage{raw.type, RawMessage::from("\xff\xff").bytes}), ErrorCode::bad_message,
                    {"not a protobuf shop.v1.Order"}));
  EXPECT_TRUE(throws([] { return RawMessage::from(Order()); }, ErrorCode::bad_message, {"customer"}));
}

}  // namespace
}  // namespace askbus::test::protobuf_test
