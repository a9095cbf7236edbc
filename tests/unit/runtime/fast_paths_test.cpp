// What the paths that are there for speed must not change.
#include <map>
#include <random>
#include <set>

#include "exec/thread_pool.hpp"
#include "remote/zmq/poll_lease.hpp"
#include "support/errors.hpp"
#include "support/traced.hpp"

namespace askbus::test::fast_paths_test {
namespace {

/// Enough asks in a row for their threads to keep looking for work, and to serve the poll loop meanwhile.
void make_traffic_dense(const RpcEndpointRef& ref) {
  for (int count = 0; count < 300; ++count) ref.ask(Count{}).get();
}

using DenseTraffic = TracedRoutes;
ON_EVERY_ROUTE(DenseTraffic);

TEST_P(DenseTraffic, AHandlerThatBlocksInItsMidstHoldsUpNoOtherEndpoint) {
  const RpcEndpointRef blocked = add({.name = "blocked"});
  const RpcEndpointRef other = add({.name = "other"});
  make_traffic_dense(blocked);
  hold(blocked);
  EXPECT_EQ(other.ask(Count{}).get(), 1);
}

TEST_P(DenseTraffic, WhatAHandlerSendsBeforeItBlocksIsDelivered) {
  const RpcEndpointRef blocked = add({.name = "blocked"});
  const RpcEndpointRef neighbour = in_server(add({.name = "neighbour"}));
  const RpcEndpointRef far = client().setup_endpoint<Traced>("far", std::ref(journal));
  const RpcEndpointRef way_back = server().setup_endpoint_ref(Uri{client().name(), {}, far.path()}.to_string());
  make_traffic_dense(blocked);
  const Future<void> performed = in_server(blocked).ask(Perform{[&](Traced&) {
    neighbour.send(Note{"got it"});
    way_back.send(Note{"got it"});
    journal.hold();
  }});
  journal.wait_for("neighbour got it");
  journal.wait_for("far got it");
  journal.release();
  performed.get();
}

TEST_P(DenseTraffic, ASendAfterItLeavesThoughNobodyWaitsAgain) {
  const RpcEndpointRef target = add({.name = "target"});
  for (int round = 0; round < 10; ++round) {
    make_traffic_dense(target);
    target.send(Note{concat(round)});
    journal.wait_for(concat("target ", round));
  }
  EXPECT_EQ(client().stats().dead_letters, 0);
}

TEST(DenseTrafficAndTheLog, TheSinkIsNeverCalledOnAThreadThatWaitsForAnAnswer) {
  const std::thread::id waiter = std::this_thread::get_id();
  std::atomic<int> sessions_opened = 0;
  const auto sink = [&](LogLevel /*level*/, std::string_view line) {
    EXPECT_NE(std::this_thread::get_id(), waiter) << line;
    if (line.ends_with("has opened")) ++sessions_opened;
  };
  Journal journal;
  RpcEnv server({.listen = "127.0.0.1:0", .log = no_log});
  RpcEnv client({.listen = "127.0.0.1:0", .log = sink});
  const RpcEndpointRef ref = client.setup_endpoint_ref(server.setup_endpoint<Traced>("far", std::ref(journal)).uri());
  const std::jthread visitors([uri = Uri{client.name(), client.address(), "/user"}.to_string()] {
    for (int count = 0; count < 10; ++count) RpcEnv({.log = no_log}).setup_endpoint_ref(uri);
  });
  while (sessions_opened <= 10) make_traffic_dense(ref);
}

/// Talks with its twin, and at the end blocks with a message to the twin just sent.
struct Chatterer : RpcEndpoint {
  struct Rally {
    RpcEndpointRef with;
    int left;
  };
  using Handles = Messages<Rally>;
  explicit Chatterer(Journal& journal) : journal(journal) {}

  void receive(const Rally& rally) {
    if (rally.left == 0) return journal.note("over");
    rally.with.send(Rally{self(), rally.left - 1});
    if (rally.left == 1) journal.hold();
  }

  Journal& journal;
};

TEST(KeptWork, IsTakenOverWhenItsWorkerBlocksHoweverLongTheChatter) {
  for (const std::size_t threads : {2, 5}) {
    for (const int length : {1, 2, 30, 1000, 20'000}) {
      Journal journal;
      RpcEnv env({.threads = threads});
      const RpcEndpointRef twin = env.setup_endpoint<Chatterer>("twin", std::ref(journal));
      env.setup_endpoint<Chatterer>("first", std::ref(journal)).send(Chatterer::Rally{twin, length});
      journal.wait_for("over");
      journal.release();
      EXPECT_THAT(journal.take(), ElementsAre("over"));
    }
  }
}

TEST(KeptWork, IsTakenOverWhenTheDestructorOfACallbackBlocks) {
  Journal journal;
  RpcEnv env({.threads = 2});
  const RpcEndpointRef other = env.setup_endpoint<Traced>("other", std::ref(journal));
  const Future<int> count = other.ask(Count{});
  ASSERT_TRUE(count.wait_for(forever));
  std::shared_ptr<void> blocks(nullptr, [&journal](void*) { journal.wait_for("other got it"), journal.note("gone"); });
  count.then([other, blocks = std::move(blocks)](const Result<int>&) { other.send(Note{"got it"}); });
  journal.wait_for("gone");
  EXPECT_THAT(journal.take(), Contains("other got it"));
}

TEST(KeptWork, IsTakenOverWhileThePoolStops) {
  Journal journal;
  detail::PollLease lease;
  detail::ThreadPool pool(3, &lease);
  detail::run_on(pool, [&] {
    journal.wait_for("stopping");
    detail::run_on(pool, [&] { journal.note("second"); });
    journal.wait_for("second");
  });
  journal.note("stopping");
  pool.stop();
  EXPECT_THAT(journal.take(), ElementsAre("stopping", "second"));
}

using ManyAsksInAFrame = TracedRoutes;
ON_REMOTE_ROUTES(ManyAsksInAFrame);

TEST_P(ManyAsksInAFrame, EachGetsItsOwnAnswerAndOneThatIsCancelledDoesNotRun) {
  const RpcEndpointRef counter = add({.name = "counter"});
  hold(counter);
  std::vector<Future<int>> counts;
  counts.reserve(3000);
  for (int count = 0; count < 3000; ++count) counts.push_back(counter.ask(Count{}));
  for (std::size_t index = 1; index < counts.size(); index += 3) counts[index].cancel();
  flush();
  journal.release();
  int expected = 0;
  for (std::size_t index = 0; index < counts.size(); ++index) {
    if (index % 3 == 1) continue;
    ASSERT_EQ(counts[index].get(), ++expected);
  }
}

TEST_P(ManyAsksInAFrame, EachFailsWhenTheirEndpointStopsOrHasStopped) {
  const RpcEndpointRef counter = add({.name = "counter"});
  hold(counter);
  std::vector<Future<int>> counts;
  const auto ask_many = [&] {
    std::generate_n(std::back_inserter(counts), 1000, [&] { return counter.ask(Count{}); });
  };
  ask_many();
  flush();
  server().stop(in_server(counter));
  journal.release();
  journal.wait_for("counter destructor");
  ask_many();
  for (const Future<int>& each : counts) ASSERT_TRUE(fails(each, ErrorCode::stopped));
  EXPECT_EQ(client().stats().dead_letters, 2000);
}

using ManyChildren = Stepped;

TEST_F(ManyChildren, AreFoundByNameAsTheyComeAndGo) {
  std::mt19937 random(1);
  std::map<std::string, RpcEndpointRef> live;
  for (const unsigned percent_added : {90, 10, 60, 0}) {
    for (int step = 0; step < 1500; ++step) {
      const std::string name = concat("child-", random() % 400);
      const auto found = live.find(name);
      ASSERT_EQ(env.select(name).identify().get(),
                found == live.end() ? std::vector<RpcEndpointRef>() : std::vector{found->second});
      const bool adds = random() % 100 < percent_added;
      if (adds && found == live.end()) live[name] = add({.name = name});
      if (!adds && found != live.end()) env.graceful_stop(live.extract(found).mapped(), forever).get();
    }
    EXPECT_EQ(env.select("*").identify().get().size(), live.size());
  }
}

struct alignas(256) Aligned {
  using Reply = Aligned;
  [[nodiscard]] bool is_aligned() const { return reinterpret_cast<std::uintptr_t>(this) % alignof(Aligned) == 0; }
  Aligned() = default;
  Aligned(Aligned&& other) noexcept : always_was(other.always_was && other.is_aligned()) {}
  bool always_was = true;
};

struct Mirror : RpcEndpoint {
  using Handles = Messages<Aligned>;
  static Aligned receive_and_reply(Aligned message) { return message; }
};

TEST(RecycledMemory, KeepsTheAlignmentOfAMessageAndItsReply) {
  RpcEnv env;
  const RpcEndpointRef mirror = env.setup_endpoint<Mirror>("mirror");
  for (int count = 0; count < 100; ++count) ASSERT_TRUE(mirror.ask(Aligned()).get().always_was);
}

TEST(RecycledMemory, IsNeverLentTwiceAsItPassesBetweenThreadsThatComeAndGo) {
  std::vector<std::pair<char*, std::size_t>> lent;
  for (char round = 0; round < 6; ++round) {
    std::jthread([&, round] {
      std::mt19937 random(round);
      for (const auto& [block, size] : std::exchange(lent, {})) {
        ASSERT_EQ(std::string_view(block, size), std::string(size, block[0]));
        detail::free_block(block, size);
      }
      std::set<void*> distinct;
      for (int count = 0; count < 5000; ++count) {
        const std::size_t size = 1 + (random() % 600);
        auto* const block = static_cast<char*>(detail::allocate_block(size));
        ASSERT_TRUE(distinct.insert(block).second);
        std::fill_n(block, size, static_cast<char>(count));
        lent.emplace_back(block, size);
      }
    }).join();
  }
  for (const auto& [block, size] : lent) detail::free_block(block, size);
}

}  // namespace
}  // namespace askbus::test::fast_paths_test
