#include <askbus/testkit.hpp>

#include "support/routes.hpp"

namespace askbus::test {
namespace {

struct Greet {
  std::string name;
  using Reply = std::string;
  ASKBUS_MESSAGE("test.Greet", name);
};

struct Relay : RpcEndpoint {
  using Handles = Messages<Greet>;
  explicit Relay(RpcEndpointRef next) : next(std::move(next)) {}
  Task<std::string> receive_and_reply(Greet greet) { co_return co_await next.ask<Greet>(greet.name) + "!"; }
  RpcEndpointRef next;
};

using Greeting = Routes;
ON_EVERY_ROUTE(Greeting);

TEST_P(Greeting, IsRelayedAndAnswered) {
  testkit::Probe<Greet> probe(server());
  const auto reply = serve<Relay>({.name = "relay"}, probe.ref()).ask<Greet>("leo");
  const auto [greet, responder] = probe.expect_ask<Greet>();
  responder.reply("Hello, " + greet.name);
  EXPECT_EQ(reply.get(), "Hello, leo!");
}

}  // namespace
}  // namespace askbus::test
