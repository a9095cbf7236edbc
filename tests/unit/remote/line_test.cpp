// The order of what waits for an env to be looked up.
#include <gmock/gmock.h>

#include "manual_engine.hpp"
#include "remote/peers.hpp"
#include "runtime/runtime.hpp"

namespace askbus::remote::line_test {
namespace {

using testing::ElementsAre;

class WaitingInLine : public testing::Test {
 protected:
  void post(const std::shared_ptr<Alias>& alias, std::string_view type) {
    wire::Envelope envelope{.route = {.target = "/user/shop"}, .type = type, .body = "\xc0"};
    ASSERT_FALSE(line->post({.alias = alias}, envelope, nullptr, false).refusal);
  }

  static std::vector<std::string> sent_to(Peer& peer) {
    std::vector<std::string> types;
    for (bool filling = true; filling;) {
      while (const std::optional<Batch> batch = peer.take_frame(TimePoint(), filling)) {
        for (wire::EnvelopeReader each(batch->bytes.view()); each.next();) types.emplace_back(each->type);
      }
    }
    return types;
  }

  /// "first" is posted while the name means `peer`, and waits behind a lookup by address. Then the name is in doubt.
  void lose_sight_with_one_in_line() {
    line->found(*by_name, peer);
    post(by_address, "ahead");
    post(by_name, "first");
    line->forget(*by_name, *peer);
    post(by_name, "second");
    line->not_found_yet(*by_name, "no broker is up");
  }

  RpcEnv env;
  std::shared_ptr<detail::Runtime> runtime =
      std::make_shared<detail::Runtime>(env, EnvOptions(), std::make_shared<testkit::ManualEngine>(), 1);
  std::shared_ptr<Doorbell> doorbell = std::make_shared<Doorbell>([] {});
  Peers peers{runtime, doorbell};
  std::shared_ptr<Peer> peer = peers.peer("ada", 1);
  std::shared_ptr<Line> line = std::make_shared<Line>(runtime, doorbell);
  std::shared_ptr<Alias> by_name = std::make_shared<Alias>(EnvId{.name = "ada"}, line);
  std::shared_ptr<Alias> by_address = std::make_shared<Alias>(EnvId{.name = "ada", .address = "127.0.0.1:1"}, line);

 private:
  void TearDown() override {
    Doorbell::Requests requests;  // They refer to the doorbell.
    doorbell->take(requests);
  }
};

TEST_F(WaitingInLine, MessagesToOneUriKeepTheirOrderWhenItsEnvIsLostAndFoundAgain) {
  lose_sight_with_one_in_line();
  line->found(*by_name, peer);
  line->found(*by_address, peer);
  EXPECT_THAT(sent_to(*peer), ElementsAre("ahead", "first", "second"));
}

TEST_F(WaitingInLine, WhatWasPostedToOneRunOfAnEnvDoesNotGoToTheNext) {
  lose_sight_with_one_in_line();
  const std::shared_ptr<Peer> successor = peers.peer("ada", 2);
  line->found(*by_name, successor);
  line->found(*by_address, successor);
  EXPECT_THAT(sent_to(*peer), ElementsAre("first"));
  EXPECT_THAT(sent_to(*successor), ElementsAre("ahead", "second"));
}

}  // namespace
}  // namespace askbus::remote::line_test
