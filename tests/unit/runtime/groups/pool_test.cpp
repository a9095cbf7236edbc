// Work pools: services whose members have a max_in_flight.
#include "support/bus.hpp"
#include "support/errors.hpp"
#include "support/full.hpp"
#include "text.hpp"

namespace askbus::test::pool_test {
namespace {

using namespace std::chrono_literals;

struct Job {
  int number = 0;
  std::chrono::milliseconds time{};
  using Reply = std::string;
  ASKBUS_MESSAGE("test.Job", number, time);
};

struct Open {
  using Reply = Stream<int>;
  ASKBUS_MESSAGE("test.Open");
};

struct Books {
  std::mutex mutex;
  std::vector<int> started;
  std::size_t most_at_once = 0;
};

class Worker : public RpcEndpoint {
 public:
  using Handles = Messages<Job, Open, std::string>;

  Worker(std::size_t places, Books* books) : places_(places), books_(*books) {}

  Task<> on_start() { co_await join("pool", {.max_in_flight = places_}); }

  Task<std::string> receive_and_reply(Job job) {
    if (self().name() == "crashing") throw std::runtime_error("as ever");
    note_start(job.number);
    co_await delay(job.time);
    --at_once_;
    co_return env().name() + "/" + self().name();
  }

  Stream<int> receive_and_reply(Open /*open*/) {
    co_yield 0;
    co_await delay(forever);
  }

  std::string receive_and_reply(const std::string& text) {
    if (text == "rejoin") join("pool", {.max_in_flight = places_ + 1});
    if (text == "leave and join") {
      leave("pool");
      join("pool", {.max_in_flight = places_});
    }
    return text;
  }

 private:
  void note_start(int number) {
    const std::scoped_lock lock(books_.mutex);
    books_.started.push_back(number);
    books_.most_at_once = std::max(books_.most_at_once, ++at_once_);
  }

  std::size_t places_;
  Books& books_;
  std::size_t at_once_ = 0;
};

std::vector<Future<std::string>> post_jobs(const Selection& pool, int count, std::chrono::milliseconds time,
                                           int first = 0) {
  std::vector<Future<std::string>> replies;
  for (int number = first; number < first + count; ++number) replies.push_back(pool.ask<Job>(number, time));
  return replies;
}

std::map<std::string, int> tally(const std::vector<Future<std::string>>& replies) {
  std::map<std::string, int> by_worker;
  for (const auto& reply : replies) ++by_worker[reply.get()];
  return by_worker;
}

/// By whether the members are in the caller's env.
class WorkPool : public testing::TestWithParam<bool> {
 protected:
  RpcEnv& add_env(const std::string& name) { return cluster.add({.name = name, .ask_timeout = 10min, .log = no_log}); }

  RpcEndpointRef add_worker(const std::string& name, std::size_t places = 1) {
    RpcEnv& env = GetParam() ? caller : add_env(name);
    RpcEndpointRef worker = env.setup_endpoint<Worker>({.name = name, .reentrant = true}, places, &books);
    homes[name] = &env;
    cluster.run();
    return worker;
  }

  static std::string at(const std::string& name) { return (GetParam() ? "caller" : name) + "/" + name; }

  Books books;
  testkit::TestCluster cluster;
  RpcEnv& caller = add_env("caller");
  Selection pool = caller.select("cluster://default/pool");
  std::map<std::string, RpcEnv*> homes;
};

INSTANTIATE_TEST_SUITE_P(, WorkPool, testing::Bool(), [](const auto& test) { return test.param ? "local" : "remote"; });

TEST_P(WorkPool, AMemberThatJoinsLateGetsItsShareOfWhatWaits) {
  add_worker("early");
  const auto replies = post_jobs(pool, 40, 1s);
  cluster.advance(1500ms);
  add_worker("late");
  EXPECT_THAT(tally(replies)[at("late")], testing::Ge(18));
  EXPECT_EQ(books.most_at_once, 1);
  EXPECT_TRUE(std::ranges::is_sorted(books.started));
  EXPECT_EQ(caller.stats().dead_letters, 0);
}

TEST_P(WorkPool, AShortJobNeverWaitsBehindALongOneWhileAMemberIdles) {
  add_worker("a");
  add_worker("b");
  const auto slow = add_env("other").select("cluster://default/pool").ask<Job>(0, 1min);
  cluster.run();
  const TimePoint began = cluster.now();
  EXPECT_EQ(tally(post_jobs(pool, 20, 10ms)).size(), 1);
  for (int number = 0; number < 5; ++number) pool.ask<Job>(number, 10ms).get();
  EXPECT_LT(cluster.now() - began, 260ms);
}

TEST_P(WorkPool, TheLimitHoldsAmongSeveralCallersWhoTakeTurnsAndKeepItBusy) {
  add_worker("a", 3);
  add_worker("b", 3);
  const TimePoint began = cluster.now();
  std::vector<std::vector<Future<std::string>>> replies;
  replies.push_back(post_jobs(pool, 100, 10ms));
  for (const int first : {100, 200})
    replies.push_back(post_jobs(add_env(concat("from-", first)).select(pool.uri()), 100, 10ms, first));
  for (const auto& each : replies) tally(each);
  EXPECT_EQ(books.most_at_once, 3);
  EXPECT_LT(cluster.now() - began, 300 * 10ms / 6 * 105 / 100);
  for (const int hundred : {0, 1, 2})
    EXPECT_GT(
        std::ranges::count(books.started | std::views::take(150), hundred, [](int number) { return number / 100; }),
        35);
}

TEST_P(WorkPool, AnAskKeepsItsPlaceUntilItsHandlerOrItsStreamHasEnded) {
  const RpcEndpointRef worker = add_worker("a");
  EXPECT_TRUE(fails(pool.with_timeout(1s).ask<Job>(0, 10s), ErrorCode::timeout));
  const Error waited = testkit::expect_error(pool.with_timeout(1s).ask<Job>(1, 0s));
  EXPECT_TRUE(is_error(waited, ErrorCode::timeout, {"max_in_flight"}));
  EXPECT_FALSE(waited.may_have_run());
  EXPECT_EQ(worker.ask("by its ref").get(), "by its ref");

  Stream<int> stream = pool.ask<Open>().get();
  const auto behind = pool.ask<Job>(2, 0s);
  cluster.advance(1min);
  EXPECT_FALSE(behind.ready());
  stream = {};
  behind.get();
  EXPECT_THAT(books.started, testing::ElementsAre(0, 2));
  EXPECT_TRUE(fails(worker.ask("rejoin"), ErrorCode::handler_failed, {"with other options"}));
}

TEST_P(WorkPool, AMemberThatJoinsAgainStillCountsWhatItHas) {
  const RpcEndpointRef worker = add_worker("a");
  const auto replies = post_jobs(pool, 3, 1s);
  cluster.advance(500ms);
  worker.ask("leave and join").get();
  tally(replies);
  EXPECT_EQ(books.most_at_once, 1);
}

TEST_P(WorkPool, ARetryWaitsForAnotherMemberThoughTheOneThatFailedIsIdle) {
  add_worker("a");
  const auto slow = pool.ask<Job>(0, 10s);
  cluster.run();
  add_worker("crashing");
  EXPECT_EQ(pool.with_retry({.attempts = 2, .idempotent = true}).ask<Job>(1, 0s).get(), at("a"));
}

TEST_P(WorkPool, AMemberThatHasBeenFailingIsTriedAgainWhileAsksWait) {
  add_worker("a");
  const auto slow = pool.ask<Job>(0, 5min);
  cluster.run();
  add_worker("crashing");
  const auto replies = post_jobs(pool, 10, 0s);
  cluster.advance(1min);
  EXPECT_TRUE(replies.back().ready());
}

TEST_P(WorkPool, AnotherEnvCannotStopAMemberThroughIt) {
  const RpcEndpointRef worker = add_worker("a");
  EXPECT_TRUE(fails(add_env("other").select(pool.uri()).ask(RawMessage::from(PoisonPill())), ErrorCode::denied));
  EXPECT_EQ(worker.ask("alive").get(), "alive");
}

TEST_P(WorkPool, WhatWaitsOutlastsTheLastMember) {
  const RpcEndpointRef old = add_worker("old");
  const auto replies = post_jobs(pool, 10, 1s);
  cluster.advance(2500ms);
  homes["old"]->graceful_stop(old, 1min).get();
  cluster.advance(10s);
  add_worker("new");
  EXPECT_THAT(tally(replies), testing::UnorderedElementsAre(std::pair(at("old"), 3), std::pair(at("new"), 7)));
}

TEST_P(WorkPool, AsksWithAKeyWaitForItsOwnerInOrderAndHoldUpNoOthers) {
  add_worker("a");
  add_worker("b");
  const auto keyed = post_jobs(pool.with_key("k"), 20, 1s);
  const TimePoint began = cluster.now();
  pool.ask<Job>(100, 0s).get();
  EXPECT_LT(cluster.now() - began, 1500ms);
  EXPECT_EQ(tally(keyed).size(), 1);
  std::erase(books.started, 100);
  EXPECT_TRUE(std::ranges::is_sorted(books.started));
}

TEST_P(WorkPool, ACallerThatCrashesCostsOnlyAMomentAndOneThatEndsFailsWhatWaits) {
  add_worker("a");
  RpcEnv& doomed = add_env("doomed");
  const auto lost = post_jobs(doomed.select(pool.uri()), 5, 100ms);
  cluster.advance(50ms);
  cluster.crash(doomed);
  const TimePoint began = cluster.now();
  tally(post_jobs(pool, 5, 100ms));
  EXPECT_LT(cluster.now() - began, 2s);

  const auto cut_short = post_jobs(pool, 5, 1min);
  caller.shutdown();
  EXPECT_TRUE(fails(cut_short.back(), ErrorCode::shutting_down));
}

TEST_P(WorkPool, ACallerWaitsForRoomOnceMuchIsWaiting) {
  add_worker("a");
  RpcEnv& small = cluster.add({.name = "small", .inbox_limit = {.messages = 4, .bytes = mib}});
  const Selection its_pool = small.select(pool.uri());
  its_pool.ask<Job>(0, 0s).get();
  const TimePoint began = cluster.now();
  const auto replies = post_jobs(its_pool, 10, 1s);
  EXPECT_GT(cluster.now() - began, 4s);
  EXPECT_FALSE(its_pool.try_ask(Job()));
  tally(replies);
}

TEST(WorkPoolOnThreads, RunsEachJobOnceAndWithinTheLimitWhileMembersComeAndGo) {
  constexpr int each = sanitized ? 300 : 2000;
  Books books;
  const Bus bus;
  const auto home = bus.env({.name = "home"});
  const auto start = [&](RpcEnv& env, int number) {
    RpcEndpointRef worker =
        env.setup_endpoint<Worker>({.name = concat("w", number), .reentrant = true}, std::size_t{2}, &books);
    worker.ask("joined").get();
    return worker;
  };
  start(*home, 0);
  const auto far = bus.env({.name = "far"});
  std::vector<std::future<void>> callers;
  for (RpcEnv* const env : {home.get(), far.get(), far.get()}) {
    callers.push_back(std::async(std::launch::async, [env, first = each * static_cast<int>(callers.size())] {
      tally(post_jobs(env->select("cluster://default/pool").with_timeout(5min), each, 0ms, first));
    }));
  }
  for (int number = 1; number < 20; ++number) far->graceful_stop(start(*far, number), 5min).get();
  for (auto& caller : callers) caller.get();
  const std::scoped_lock lock(books.mutex);
  EXPECT_EQ(std::set(books.started.begin(), books.started.end()).size(), 3 * each);
  EXPECT_EQ(books.started.size(), 3 * each);
  EXPECT_LE(books.most_at_once, 2);
}

}  // namespace
}  // namespace askbus::test::pool_test
