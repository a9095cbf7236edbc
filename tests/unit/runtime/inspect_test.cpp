#include <askbus/testkit.hpp>

#include <gmock/gmock.h>

#include <future>
#include <latch>

#include "support/routes.hpp"
#include "text.hpp"

namespace askbus::test::inspect_test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::Field;
using testing::FieldsAre;
using testing::IsEmpty;

struct Order {
  enum class Does : std::uint8_t { nothing, refuse, crash, sleep, ask_twice, flood };
  Does does = Does::nothing;
  using Reply = void;
  ASKBUS_MESSAGE("test.Order", does);
};
using Does = Order::Does;

struct Silent : RpcEndpoint {
  using Handles = Messages<Order, std::string>;
  void receive_and_reply(Order /*order*/, Responder<void> responder) { unanswered.push_back(std::move(responder)); }
  Task<> receive(std::string /*text*/) { co_await delay(24h); }
  std::vector<Responder<void>> unanswered;
};

struct Obedient : RpcEndpoint {
  using Handles = Messages<Order>;

  Task<> receive_and_reply(Order order) {
    const Selection silent = select("/user/silent");
    if (order.does == Does::refuse) throw Refusal("no", "not today");
    if (order.does == Does::crash) throw std::runtime_error("a secret");
    if (order.does == Does::sleep) co_await delay(10s);
    if (order.does == Does::ask_twice) co_await when_all(silent.ask<Order>(Does()), silent.ask<Order>(Does()));
    for (int count = 0; order.does == Does::flood && count < 8; ++count) silent.send("text");
  }
};

class Inspecting : public testing::Test {
 protected:
  Inspection look(Inspect request = {}) { return env.select("/system/inspect").ask(request).get(); }

  std::vector<Inspection::Work> work_after(Does does) {
    obedient.ask(Order{does});
    env.advance(3s);
    return look().endpoints.front().work;
  }

  testkit::TestEnv env{{.name = "shop", .inbox_limit = {4, mib}, .log = no_log}};
  RpcEndpointRef obedient = env.setup_endpoint<Obedient>("obedient");
  RpcEndpointRef silent = env.setup_endpoint<Silent>("silent");
};

TEST_F(Inspecting, CountsWhatUsersEndpointsHandleAndHowItEnds) {
  for (const Does does : {Does::nothing, Does::refuse, Does::refuse, Does::crash})
    std::ignore = obedient.ask(Order{does}).result();
  silent.ask(Order{});
  env.run();
  const Inspection seen = look();
  EXPECT_THAT(seen.endpoints.front(), FieldsAre("/user/obedient", testing::_, 0, 0, 4, 1, 2, IsEmpty(), 0,
                                                "askbus::test::inspect_test::Obedient"));
  EXPECT_EQ(seen.endpoints.back().unanswered, 1);
  EXPECT_THAT(env.stats(), FieldsAre(5, 1, 2, 3, 0, 0, 1, 0, testing::_));
  EXPECT_THAT(RawMessage::from(seen).bytes, testing::Not(testing::HasSubstr("secret")));
}

TEST_F(Inspecting, TellsWhatACoroutineAwaitsUntilItEnds) {
  EXPECT_THAT(work_after(Does::sleep), ElementsAre(FieldsAre("test.Order", 3s, "a delay")));
  env.advance(7s);
  EXPECT_THAT(look().endpoints.front().work, IsEmpty());
  EXPECT_THAT(work_after(Does::ask_twice),
              ElementsAre(FieldsAre("test.Order", 3s, "ask test.Order to askbus://shop/user/silent, and 1 more")));
}

TEST_F(Inspecting, TellsWhichFullTargetHoldsAnEndpoint) {
  EXPECT_THAT(work_after(Does::flood),
              ElementsAre(FieldsAre("what it has sent", 3s, "room at askbus://shop/user/silent")));
  EXPECT_EQ(look().endpoints.back().queued, 7);
  env.stop(silent);
  env.advance(1s);
  EXPECT_THAT(look().endpoints, ElementsAre(Field(&Inspection::Endpoint::work, IsEmpty())));
}

TEST_F(Inspecting, TellsOfTheOldestCoroutineOfAReentrantEndpoint) {
  const RpcEndpointRef many = env.setup_endpoint<Obedient>({.name = "many", .reentrant = true});
  many.ask(Order{Does::sleep});
  env.advance(4s);
  many.ask(Order{Does::sleep});
  env.advance(5s);
  EXPECT_THAT(look().endpoints.front().work, ElementsAre(Field(&Inspection::Work::age, 9s)));
  env.advance(2s);
  EXPECT_THAT(look().endpoints.front().work, ElementsAre(Field(&Inspection::Work::age, 7s)));
}

TEST_F(Inspecting, OfTooManyEndpointsTellsOfTheBusyAndThenTheLastActive) {
  silent.send("text");
  env.advance(1s);
  for (int count = 0; count < 5000; ++count) env.setup_endpoint<Obedient>(concat("idle-", count));
  env.advance(1s);
  obedient.ask(Order{}).get();
  const Inspection seen = look({.limit = 2});
  EXPECT_EQ(seen.endpoint_count, 5002);
  EXPECT_THAT(seen.endpoints, ElementsAre(Field(&Inspection::Endpoint::path, "/user/obedient"),
                                          Field(&Inspection::Endpoint::path, "/user/silent")));
  EXPECT_THAT(look().interfaces, testing::SizeIs(2));
}

TEST_F(Inspecting, OfManyThatAreBusyTellsOfTheLongestStuckAndCountsEveryQueue) {
  silent.send("text");
  env.advance(5s);
  for (int count = 0; count < 3; ++count) obedient.ask(Order{Does::sleep});
  env.advance(2s);
  const Inspection seen = look({.limit = 1});
  EXPECT_THAT(seen.endpoints, ElementsAre(Field(&Inspection::Endpoint::path, "/user/silent")));
  EXPECT_EQ(seen.queued, 2);
}

TEST_F(Inspecting, TellsOfABackoff) {
  const Supervision slowly{.directive = Directive::restart, .backoff = {.initial = 8s}};
  std::ignore =
      env.setup_endpoint<Obedient>({.name = "crashing", .supervision = slowly}).ask(Order{Does::crash}).result();
  env.advance(2s);
  EXPECT_THAT(look().endpoints.front().work, ElementsAre(FieldsAre("its restart", 2s, "the end of its backoff")));
  env.advance(1min);
  EXPECT_THAT(look().endpoints.front().work, IsEmpty());
}

TEST_F(Inspecting, KeepsTheLatestKindsOfDeadLetter) {
  for (int count = 0; count < 20; ++count) {
    env.select(concat("/user/nobody-", count)).send("text");
    env.advance(1s);
    obedient.send("text");
    env.run();
  }
  const std::vector<Inspection::DeadLetters> recent = look().dead_letters;
  ASSERT_THAT(recent, testing::SizeIs(16));
  EXPECT_THAT(recent[0], FieldsAre("askbus://shop/user/obedient", "string", "unhandled", 20, 0s));
  EXPECT_THAT(recent[1], FieldsAre(testing::EndsWith("/user/nobody-19"), "string", "not_found", 1, 1s));
}

struct Blocker : RpcEndpoint {
  using Handles = Messages<RawMessage>;
  Blocker(std::latch* entered, std::shared_future<void> released) : entered(entered), released(std::move(released)) {}

  void receive(const RawMessage& /*message*/) const {
    entered->count_down();
    released.wait();
  }

  std::latch* entered;
  std::shared_future<void> released;
};

struct Waiter : RpcEndpoint {
  using Handles = Messages<std::string>;
  void receive(const std::string& path) { std::ignore = select(path).ask(Order{}).result(); }
};

using InspectingAnEnv = Routes;

TEST_P(InspectingAnEnv, WorksWhileEveryWorkerIsBlocked) {
  server_options.threads = 1;
  std::latch entered(1);
  std::promise<void> release;
  const RpcEndpointRef blocker = serve<Blocker>({.name = "blocker"}, &entered, release.get_future().share());
  blocker.send(RawMessage{"test.Block", "\x01"});
  entered.wait();
  serve<Waiter>({.name = "waiter", .own_thread = true}).send("/user/blocker");

  const Selection inspector = client().select(uri("/system/inspect"));
  Inspection seen = inspector.ask(Inspect{}).get();
  const auto waits = [](const Inspection::Work& work) { return !work.awaits.empty(); };
  while (std::ranges::none_of(seen.endpoints.back().work, waits)) seen = inspector.ask(Inspect{}).get();
  release.set_value();
  EXPECT_THAT(seen.endpoints.front().work, ElementsAre(FieldsAre("test.Block", testing::_, "")));
  EXPECT_THAT(seen.endpoints.back().work,
              ElementsAre(FieldsAre("string", testing::_, "ask test.Order to " + uri("/user/blocker"))));
  EXPECT_EQ(seen.stats.sessions, is_local() ? 0 : 1);
  EXPECT_EQ(seen.stats.links.up, (is_local() ? 0 : 1) + (is_shortcut(GetParam()) ? 1 : 0));
  stop();
}

ON_EVERY_ROUTE(InspectingAnEnv);

}  // namespace
}  // namespace askbus::test::inspect_test
