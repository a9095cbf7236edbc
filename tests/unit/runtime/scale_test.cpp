// Sizes at which a recursion would overflow the stack, and work that grows with the square would not end.
#include "support/full.hpp"
#include "support/traced.hpp"

namespace askbus::test::scale_test {
namespace {

const int many = sanitized && !full() ? 10'000 : 100'000;

const EnvOptions patient{.ask_timeout = forever, .shutdown_timeout = forever, .log = no_log};

using DeepestTree = TracedRoutes;
ON_EVERY_ROUTE(DeepestTree);

TEST_P(DeepestTree, IsReachedEscalatesAndStopsAndGrowsNoDeeper) {
  const EndpointOptions level{.name = std::string(max_name_length, 'n'),
                              .supervision = Supervision{.directive = Directive::escalate}};
  const auto top = add(level);
  RpcEndpointRef leaf = in_server(top);
  for (std::size_t depth = 1; depth < max_tree_depth; ++depth) leaf = add_child(leaf, level);
  in_turn_of(leaf, [](Traced& traced) {
    EXPECT_THAT([&] { traced.add({.name = "x"}); }, throws_error(ErrorCode::invalid_argument, "at most 64 deep"));
  });

  std::string pattern = "/user";
  for (std::size_t depth = 0; depth < max_tree_depth; ++depth) pattern += "/*";
  EXPECT_THAT(client().select(uri(pattern)).identify().get(), ElementsAre(leaf));

  Probe<> watcher(client());
  watcher.watch(top);
  journal.take();
  expect_error(in_client(leaf).ask(Crash{}));
  EXPECT_THAT(watcher.expect_terminated().text, HasSubstr("boom"));
  EXPECT_THAT(journal.take(), AllOf(Contains(level.name + " on_error(boom)").Times(max_tree_depth),
                                    Contains(level.name + " on_stop").Times(max_tree_depth)));
}

struct Census {
  std::atomic<int> started = 0;
  std::atomic<int> stopped = 0;
};

struct Idle : RpcEndpoint {
  explicit Idle(Census& census) : census(census) {}
  void on_start() { ++census.started; }
  void on_stop() { ++census.stopped; }
  Census& census;
};

void spawn_many(Traced& parent, Census& census) {
  for (int child = 0; child < many; ++child) parent.watch(parent.spawn<Idle>(std::to_string(child), std::ref(census)));
}

TEST(Scale, AParentOfVeryManyChildrenRestartsAndStops) {
  Census census;
  Journal journal;
  RpcEnv env(patient);
  const Script script{.in = {{"on_start", [&](Traced& parent) { spawn_many(parent, census); }}}};
  const auto parent =
      env.setup_endpoint<Traced>({.name = "p", .supervision = Supervision{}}, std::ref(journal), script);
  expect_error(parent.ask(Crash{}));
  parent.ask(Count{}).get();
  EXPECT_EQ(census.stopped, many);
  EXPECT_EQ(std::ssize(env.select("p/*").identify().get()), many);
  env.graceful_stop(parent, forever).get();
  EXPECT_EQ(census.started, 2 * many);
  EXPECT_EQ(census.stopped, 2 * many);
}

TEST(Scale, AParentHearsOfEachOfVeryManyChildrenThatStopAtOnce) {
  Census census;
  Journal journal;
  testkit::TestEnv env(patient);
  const Script script{.in = {{"on_terminated", [](Traced& traced) { ++traced.count; }}}};
  const auto parent = env.setup_endpoint<Traced>("p", std::ref(journal), script);
  in_turn_of(parent, [&](Traced& traced) { spawn_many(traced, census); });
  env.select("p/*").send(PoisonPill{});
  env.run();
  EXPECT_EQ(parent.ask(Count{}).get(), many + 1);
}

TEST(Scale, VeryManyIdleEndpointsStartAndShutDown) {
  const char* const chosen = std::getenv("ASKBUS_IDLE_ENDPOINTS");  // For measuring how the time grows.
  const int endpoints = chosen != nullptr ? std::stoi(chosen) : short_or_full(many / 2, sanitized ? many : 1'000'000);
  Census census;
  RpcEnv env(patient);
  for (int each = 0; each < endpoints; ++each) env.setup_endpoint<Idle>(std::to_string(each), std::ref(census));
  env.shutdown();
  EXPECT_EQ(env.await_termination(), 0U);
  EXPECT_EQ(census.started, endpoints);
  EXPECT_EQ(census.stopped, endpoints);
}

enum class Way : std::uint8_t { one_by_one, all_together, tasks };

struct AwaitMany {
  Way way;
  using Reply = int;
};

struct Awaiter : RpcEndpoint {
  using Handles = Messages<AwaitMany>;

  static Task<int> one() { co_return 1; }

  Task<int> receive_and_reply(AwaitMany request) {
    std::vector<Future<void>> ready(static_cast<std::size_t>(many));
    for (auto& future : ready) future = delay({});
    int done = 0;
    if (request.way == Way::all_together) {
      const auto all = when_all(ready);
      co_await all;
      co_return static_cast<int>(std::ranges::count_if(ready, &Future<void>::ready));
    }
    for (const auto& future : ready) {
      if (request.way == Way::one_by_one) co_await future;
      done += co_await one();
    }
    co_return done;
  }
};

TEST(Scale, OneHandlerAwaitsVeryManyThingsThatAreReady) {
  RpcEnv env(patient);
  const auto ref = env.setup_endpoint<Awaiter>("a");
  for (const Way way : {Way::one_by_one, Way::all_together, Way::tasks}) EXPECT_EQ(ref.ask(AwaitMany{way}).get(), many);
}

class VeryManySuspendedHandlers : public Stepped {
 protected:
  VeryManySuspendedHandlers() {
    for (auto& nap : naps) nap = ref.ask(Nap{1s});
    story();
  }

  RpcEndpointRef ref = add({.name = "a", .reentrant = true});
  std::vector<Future<void>> naps{static_cast<std::size_t>(many)};
};

TEST_F(VeryManySuspendedHandlers, ResumeAtTheSameInstant) {
  const TimePoint start = env.now();
  when_all(naps).get();
  EXPECT_EQ(env.now() - start, 1s);
  EXPECT_EQ(std::ranges::count(journal.take(), "a woke"), many);
}

TEST_F(VeryManySuspendedHandlers, AreAllCancelledByAStop) {
  env.stop(ref);
  EXPECT_THAT(story(), ElementsAre("a on_stop", "a destructor"));
  for (const auto& nap : naps) ASSERT_EQ(expect_error(nap).code(), ErrorCode::cancelled);
}

}  // namespace
}  // namespace askbus::test::scale_test
