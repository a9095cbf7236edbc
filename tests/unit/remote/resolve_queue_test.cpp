// The order of what waits for an env to be looked up.
#include <gmock/gmock.h>

#include "ask/runtime.hpp"
#include "manual_engine.hpp"
#include "remote/outbound/remote_transport.hpp"
#include "remote/routing/links.hpp"

namespace askbus::detail::resolve_queue_test {
namespace {

using testing::ElementsAre;

struct NoDriver final : DiallingDriver {
  LinkId dial(const std::string& /*address*/, wire::Role /*role*/) override { return {}; }
  void hang_up(LinkId /*link*/) override {}
  void send(LinkId /*link*/, const wire::Header& /*header*/, std::string_view /*payload*/) override {}
};

class Resolving : public testing::Test {
 protected:
  void post(const std::shared_ptr<UnresolvedEnv>& env, std::string_view type) {
    wire::Envelope envelope{.route = {.target = "/user/shop"}, .type = type, .body = "\xc0"};
    ASSERT_FALSE(queue->post({.unresolved = env}, envelope, nullptr, false).refusal);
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
    queue->found(*by_name, peer);
    post(by_address, "ahead");
    post(by_name, "first");
    queue->forget(*by_name, *peer);
    post(by_name, "second");
    queue->not_found_yet(*by_name, "no broker is up");
  }

  std::shared_ptr<detail::Runtime> runtime =
      std::make_shared<detail::Runtime>(EnvOptions(), std::make_shared<testkit::ManualEngine>(), 1);
  NoDriver driver;
  Links links{driver, runtime->options()};
  std::shared_ptr<CommandQueue> commands = std::make_shared<CommandQueue>([] {});
  RemoteTransport peers{runtime, commands, links};
  std::shared_ptr<Peer> peer = peers.peer("ada", 1);
  std::shared_ptr<ResolveQueue> queue = std::make_shared<ResolveQueue>(runtime, commands);
  std::shared_ptr<UnresolvedEnv> by_name = std::make_shared<UnresolvedEnv>(EnvId{.name = "ada"}, queue);
  std::shared_ptr<UnresolvedEnv> by_address =
      std::make_shared<UnresolvedEnv>(EnvId{.name = "ada", .address = "127.0.0.1:1"}, queue);

 private:
  void TearDown() override {
    CommandQueue::Requests requests;  // They refer to the commands.
    commands->take(requests);
  }
};

TEST_F(Resolving, MessagesToOneUriKeepTheirOrderWhenItsEnvIsLostAndFoundAgain) {
  lose_sight_with_one_in_line();
  queue->found(*by_name, peer);
  queue->found(*by_address, peer);
  EXPECT_THAT(sent_to(*peer), ElementsAre("ahead", "first", "second"));
}

TEST_F(Resolving, WhatWasPostedToOneRunOfAnEnvDoesNotGoToTheNext) {
  lose_sight_with_one_in_line();
  const std::shared_ptr<Peer> successor = peers.peer("ada", 2);
  queue->found(*by_name, successor);
  queue->found(*by_address, successor);
  EXPECT_THAT(sent_to(*peer), ElementsAre("first"));
  EXPECT_THAT(sent_to(*successor), ElementsAre("ahead", "second"));
}

}  // namespace
}  // namespace askbus::detail::resolve_queue_test
