// The blocks that need protobuf or Asio.
#include <askbus/asio.hpp>
#include <askbus/testkit.hpp>

#include <gtest/gtest.h>
#include <shop.pb.h>

#include "grpc/from-grpc.inc"

TEST(Grpc, TheShopCountsTheLinesOfAnOrder) {
  askbus::testkit::TestCluster cluster;
  cluster.add("shop").setup_endpoint<Shop>("shop");
  shop::v1::Order order;
  order.set_customer("acme");
  order.add_lines();
  EXPECT_EQ(cluster.add("till").select("askbus://shop/user/shop").ask(order).get().items(), 1);
}

namespace production {

#include "production/running-in-production.inc"
// This uses its Resize.
#include "production/event-loops.inc"

TEST(Production, ALoopGetsItsThumbnail) {
  askbus::RpcEnv env;
  env.setup_endpoint<Resizer>("resizer");
  env.wait_for_endpoint("cluster://default/resize", std::chrono::seconds(30));
  asio::io_context loop;
  std::string result;
  asio::co_spawn(loop, thumbnail(env.select("cluster://default/resize"), "cat"),
                 [&result](const std::exception_ptr& /*thrown*/, std::string value) { result = std::move(value); });
  loop.run();
  EXPECT_EQ(result, "cat-small");
}

}  // namespace production
