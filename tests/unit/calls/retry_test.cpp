// with_retry(), and the TestCluster that it is tried in.
#include "support/errors.hpp"
#include "support/routes.hpp"

namespace askbus::test::retry_test {
namespace {

using namespace std::chrono_literals;
using testkit::expect_error;
using testkit::TestCluster;

struct Work {
  std::string text;
  using Reply = std::string;
  ASKBUS_MESSAGE("test.Work", text);
};

/// Does as its name says, and notes each call.
struct Worker : RpcEndpoint {
  using Handles = Messages<Work>;

  explicit Worker(std::vector<std::pair<std::string, TimePoint>>* its_calls) : calls(*its_calls) {}

  Task<> on_start() { co_await join("workers"); }

  Task<std::string> receive_and_reply(Work work) {
    const std::string name = self().name();
    calls.emplace_back(name, now());
    if (name.starts_with("hangs")) co_await delay(1h);
    if (name.starts_with("crashes")) throw std::runtime_error("as ever");
    if (name.starts_with("refuses")) throw Refusal("no", "as ever");
    co_return name + " did " + work.text;
  }

  std::vector<std::pair<std::string, TimePoint>>& calls;
};

class Retry : public testing::Test {
 protected:
  Selection start(const std::string& name) {
    server.setup_endpoint<Worker>({.name = name, .reentrant = true}, &calls);
    cluster.run();
    return client.select("askbus://server/user/" + name);
  }

  std::vector<std::pair<std::string, TimePoint>> calls;
  TestCluster cluster;
  RpcEnv& server = cluster.add({.name = "server", .log = no_log});
  RpcEnv& client = cluster.add({.name = "client", .log = no_log});
};

TEST_F(Retry, WhatCertainlyDidNotRunIsRepeatedAndIsNoDeadLetter) {
  const RetryOptions patient{.attempts = 8};
  const std::array replies{client.select("askbus://server/user/late").with_retry(patient).ask<Work>("it"),
                           client.select("cluster://default/workers").with_retry(patient).ask<Work>("it"),
                           server.select("/user/late").with_retry(patient).ask<Work>("it")};
  cluster.advance(1s);
  start("late");
  for (const auto& reply : replies) EXPECT_EQ(reply.get(), "late did it");
  EXPECT_EQ(calls.size(), 3);
  EXPECT_EQ(client.stats().dead_letters, 0);

  const Error last = expect_error(client.select("askbus://server/user/never").with_retry().ask<Work>("it"));
  EXPECT_TRUE(is_error(last, ErrorCode::not_found, {"attempt 3 of 3"}));
  EXPECT_FALSE(last.may_have_run());
  EXPECT_EQ(client.stats().dead_letters, 1);
}

TEST_F(Retry, WhatMayHaveRunIsRepeatedOnlyIfItIsIdempotent) {
  for (const Selection& target : {start("hangs"), start("crashes")}) {
    for (const bool idempotent : {false, true}) {
      calls.clear();
      EXPECT_TRUE(expect_error(target.with_retry({.attempt_timeout = 1s, .idempotent = idempotent}).ask<Work>("it"))
                      .may_have_run());
      EXPECT_EQ(calls.size(), idempotent ? 3 : 1) << target.uri();
    }
  }
  calls.clear();
  EXPECT_TRUE(fails(start("refuses").with_retry({.idempotent = true}).ask<Work>("it"), ErrorCode::refused));
  EXPECT_EQ(calls.size(), 1);
}

TEST_F(Retry, PausesGrowDifferAndKeepWithinTheOneDeadline) {
  const Selection crashes =
      start("crashes").with_retry({.attempts = 100, .idempotent = true, .backoff = 100ms}).with_timeout(5s);
  std::set<Duration> first_pauses;
  for (int round = 0; round < 5; ++round) {
    calls.clear();
    const TimePoint began = cluster.now();
    EXPECT_TRUE(fails(crashes.ask<Work>("it"), ErrorCode::handler_failed, {"as ever"}));
    EXPECT_LT(cluster.now() - began, 5s);
    ASSERT_GE(calls.size(), 6);
    for (std::size_t index = 1; index < 6; ++index) {
      const Duration most = 100ms * (1U << (index - 1));
      EXPECT_THAT(calls[index].second - calls[index - 1].second,
                  testing::AllOf(testing::Ge(most / 2), testing::Le(most + 1ms)));
    }
    first_pauses.insert(calls[1].second - calls[0].second);
  }
  EXPECT_GT(first_pauses.size(), 2);

  const Error late = expect_error(start("hangs").with_retry({.idempotent = true}).with_timeout(2s).ask<Work>("it"));
  EXPECT_EQ(std::pair(late.code(), late.may_have_run()), std::pair(ErrorCode::timeout, true));
}

TEST_F(Retry, GoesToAnotherMemberEachTime) {
  for (const char* name : {"hangs", "crashes", "works"}) start(name);
  const Selection workers =
      client.select("cluster://default/workers").with_retry({.attempt_timeout = 1s, .idempotent = true});
  for (int round = 0; round < 5; ++round) EXPECT_EQ(workers.ask<Work>("it").get(), "works did it");
}

TEST_F(Retry, EndsWhenItIsCancelled) {
  const auto reply = start("crashes").with_retry({.attempts = 100, .idempotent = true}).ask<Work>("it");
  cluster.run();
  reply.cancel();
  cluster.advance(1min);
  EXPECT_EQ(calls.size(), 1);
  EXPECT_TRUE(expect_error(reply).may_have_run());
  EXPECT_EQ(client.stats().pending_asks, 0);
  EXPECT_TRUE(throws([&] { return client.select("a").with_retry({.attempts = 0}); }, ErrorCode::invalid_argument,
                     {"attempts"}));
}

struct Forgotten {
  using Reply = int;
};

using ATestCluster = Retry;

TEST_F(ATestCluster, CatchesAForgottenMacroAndABodyOverTheLimit) {
  const Selection works = start("works");
  EXPECT_TRUE(fails(works.ask(Forgotten()), ErrorCode::bad_message, {"ASKBUS_MESSAGE"}));
  EXPECT_TRUE(fails(works.ask<Work>(std::string(default_max_message_size, 'x')), ErrorCode::too_large));
  EXPECT_EQ(works.ask<Work>(std::string(8 * mib, 'x')).get().size(), (8 * mib) + 10);
  EXPECT_TRUE(throws([&] { return &cluster.add("server"); }, ErrorCode::name_taken));
}

TEST_F(ATestCluster, TellsWhatCertainlyDidNotRunFromWhatMayHaveAfterACrash) {
  const Selection hangs = start("hangs");
  const auto running = hangs.ask<Work>("it");
  cluster.run();
  cluster.crash(server);
  const Error lost = expect_error(running);
  EXPECT_EQ(std::pair(lost.code(), lost.may_have_run()), std::pair(ErrorCode::unreachable, true));
  cluster.advance(5s);
  EXPECT_FALSE(expect_error(hangs.ask<Work>("it")).may_have_run());

  const auto retried = client.select("askbus://server/user/works").with_retry({.attempts = 10}).ask<Work>("it");
  cluster.advance(1s);
  cluster.add("server").setup_endpoint<Worker>("works", &calls);
  EXPECT_EQ(retried.get(), "works did it");
}

TEST_F(ATestCluster, LosesNothingInAShortPartitionOrWithItsBroker) {
  const Selection works = start("works");
  works.ask<Work>("first").get();
  const std::vector<std::function<void()>> faults{[&] { cluster.partition(client, server); },
                                                  [&] { cluster.partition(server); }, [&] { cluster.crash_broker(); }};
  for (const auto& fault : faults) {
    fault();
    const auto reply = works.ask<Work>("it");
    cluster.advance(1s);
    EXPECT_FALSE(reply.ready());
    cluster.heal();
    EXPECT_EQ(reply.get(), "works did it");
    cluster.advance(5s);
  }
  EXPECT_EQ(calls.size(), 4);
}

TEST_F(ATestCluster, SaysSoWhenAWaitWouldNeverEnd) {
  const Selection nobody = client.select("cluster://default/nobody");
  EXPECT_TRUE(throws([&] { return nobody.next_change({}).get(); }, ErrorCode::invalid_argument, {"an hour"}));
}

}  // namespace
}  // namespace askbus::test::retry_test
