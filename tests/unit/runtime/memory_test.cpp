// With default limits and messages of any size, chains stay small, cycles go on, and no sender is refused.
#include <askbus/testkit.hpp>

#include <gmock/gmock.h>

#include <future>
#include <latch>

#include "support/overload.hpp"

namespace askbus::test::overload::memory_test {
namespace {

/// Counts as so many bytes, and takes none.
class Ballast {
 public:
  using value_type = char;
  explicit Ballast(std::size_t size) : size_(std::make_unique<std::size_t>(size)) {}
  [[nodiscard]] std::size_t size() const { return size_ ? *size_ : 0; }

 private:
  std::unique_ptr<std::size_t> size_;
};

struct Parcel {
  Ballast ballast;
};

struct Order {
  Ballast ballast;
  using Reply = void;
};

struct Next {};

struct Question {
  using Reply = void;
};

/// What a stage does with a Parcel before it passes it on.
using Work = std::function<Future<void>(RpcEndpoint& stage)>;

struct Stage : RpcEndpoint {
  using Handles = Messages<Parcel, Order, Question>;
  Stage(Work work, RpcEndpointRef next, int& finished)
      : work(std::move(work)), next(std::move(next)), finished(finished) {}

  Task<> receive(Parcel parcel) {
    if (work) co_await work(*this);
    next ? next.send(std::move(parcel)) : void(++finished);
  }

  Task<> receive_and_reply(Order order) {
    if (work) co_await work(*this);
    if (next) {
      const auto done = next.ask(std::move(order));
      co_await done;
    } else {
      ++finished;
    }
  }

  Task<> receive_and_reply(Question /*question*/) { co_await work(*this); }

  Work work;
  RpcEndpointRef next;
  int& finished;
};

/// Sends a Parcel for each Next.
struct Source : RpcEndpoint {
  using Handles = Messages<Next, Question>;
  explicit Source(std::function<void(RpcEndpoint&)> produce) : produce(std::move(produce)) {}
  void receive(Next /*next*/) { produce(*this); }
  static void receive_and_reply(Question /*question*/) {}
  std::function<void(RpcEndpoint&)> produce;
};

Work pausing(Duration time) {
  return [time](RpcEndpoint& stage) { return stage.delay(time); };
}

Work asking(const RpcEndpointRef& whom) {
  return [&whom](RpcEndpoint&) { return whom.ask(Question{}); };
}

class Memory : public testing::Test {
 protected:
  RpcEndpointRef stage(Work work, RpcEndpointRef next = {}, bool reentrant = false) {
    return env.setup_endpoint<Stage>({.name = std::to_string(++names), .reentrant = reentrant}, std::move(work),
                                     std::move(next), std::ref(finished));
  }

  RpcEndpointRef source(std::function<void(RpcEndpoint&)> produce) {
    return env.setup_endpoint<Source>(std::to_string(++names), std::move(produce));
  }

  /// An endpoint that sends to `head` whenever it is let.
  void flood(const RpcEndpointRef& head, std::size_t size, bool asks = false) {
    source([this, head, size, asks](RpcEndpoint& self) {
      asks ? void(head.ask(Order{Ballast(size)})) : head.send(Parcel{Ballast(size)});
      most_under_way = std::max(most_under_way, static_cast<std::size_t>(++sent - finished));
      self.self().send(Next{});
    }).send(Next{});
  }

  /// `count` Parcels are ordered from `from` at once, so that whatever is asked of it comes behind them all.
  void order_parcels(const RpcEndpointRef& from, int count) {
    for (int ordered = 0; ordered < count; ++ordered) from.send(Next{});
    env.advance(25s);
  }

  int names = 0;
  int sent = 0;
  int finished = 0;
  std::size_t most_under_way = 0;
  RpcEndpointRef asked;
  RpcEndpointRef target;
  testkit::TestEnv env{{.log = no_log}};
};

class MemoryOfAChain : public Memory, public testing::WithParamInterface<std::size_t> {
 protected:
  /// About what a message takes besides its own bytes, in a queue and in a suspended handler.
  static constexpr std::size_t queued = 256;
  static constexpr std::size_t suspended = 1024;

  void expect_bounded(std::size_t overhead = queued) {
    env.advance(10s);
    EXPECT_GT(finished, 0);
    EXPECT_LE(most_under_way * (GetParam() + overhead), 170 * mib);
    EXPECT_EQ(env.stats().dead_letters, 0);
  }
};

INSTANTIATE_TEST_SUITE_P(, MemoryOfAChain, testing::Values(1, 400, 16 * kib, mib, 14 * mib, 16 * mib - kib, 16 * mib),
                         testing::PrintToStringParamName());

TEST_P(MemoryOfAChain, IsBoundedBehindASlowEnd) {
  flood(stage({}, stage({}, stage(pausing(1s)))), GetParam());
  expect_bounded();
}

TEST_P(MemoryOfAChain, IsBoundedWhenEveryStageAwaitsAnAnswer) {
  asked = stage(pausing(50ms), {}, true);
  target = stage(pausing(2s));
  flood(stage(asking(asked), stage(asking(asked), stage(asking(target)))), GetParam());
  expect_bounded();
}

TEST_P(MemoryOfAChain, IsBoundedWhenSuspendedHandlersKeepTheirMessages) {
  flood(stage(pausing(1s), stage(pausing(1s), stage(pausing(5s), {}, true), true), true), GetParam());
  expect_bounded(suspended);
}

TEST_P(MemoryOfAChain, IsBoundedWhenItsStagesAsk) {
  asked = stage(pausing(100ms));
  flood(stage({}, stage({}, stage(asking(asked)), true), true), GetParam(), true);
  expect_bounded(2 * suspended);
}

TEST_F(Memory, AThreadIsSlowedByTheBytesOfSuspendedHandlers) {
  const RpcEndpointRef slow = stage(pausing(1s), {}, true);
  const TimePoint start = env.now();
  for (int count = 0; count < 12; ++count) slow.send(Parcel{Ballast(4 * mib)});
  EXPECT_GE(env.now() - start, 2s);
  EXPECT_EQ(env.stats().dead_letters, 0);
}

TEST_F(Memory, ASmallMessageReachesAReentrantEndpointThatIsFullOfSuspendedHandlers) {
  const RpcEndpointRef full = stage(pausing(1h), {}, true);
  full.send(Parcel{Ballast(16 * mib)});
  EXPECT_NO_THROW(full.send(Parcel{Ballast(1)}));
  EXPECT_EQ(error_of([&] { full.send(Parcel{Ballast(mib)}); }).code(), ErrorCode::overloaded);
}

TEST_F(Memory, ATargetThatAwaitsItsSenderIsAnsweredOutOfTurnAndDoesNotGrow) {
  for (const bool reentrant : {false, true}) {
    sent = finished = 0;
    target = stage(asking(asked), {}, reentrant);
    asked = source([&](RpcEndpoint&) {
      target.send(Parcel{Ballast(16 * mib)});
      EXPECT_LE(++sent - finished, 5);
    });
    order_parcels(asked, 100);
    EXPECT_EQ(finished, 100);
  }
}

TEST_F(Memory, ATargetThatAwaitsItsSenderByWayOfAnotherEndpointIsAnswered) {
  const RpcEndpointRef between = stage(asking(asked));
  target = stage(asking(between));
  asked = source([&](RpcEndpoint&) { target.send(Parcel{Ballast(16 * mib)}); });
  order_parcels(asked, 50);
  EXPECT_EQ(finished, 50);
}

TEST_F(Memory, TheEndOfAChainThatAwaitsItsHeadIsAnswered) {
  target = stage({}, stage(asking(asked)));
  asked = source([&](RpcEndpoint&) { target.send(Parcel{Ballast(16 * mib)}); });
  order_parcels(asked, 50);
  EXPECT_EQ(finished, 50);
}

struct Relay : RpcEndpoint {
  using Handles = Messages<Parcel>;
  Relay(std::string next, int& hops) : next(std::move(next)), hops(hops) {}
  void receive(Parcel parcel) {
    if (++hops < 300) select(next).send(std::move(parcel));
  }
  std::string next;
  int& hops;
};

TEST_F(Memory, ARingThatIsFarPastItsLimitsTurns) {
  const std::array ring{env.setup_endpoint<Relay>("a", "../b", std::ref(finished)),
                        env.setup_endpoint<Relay>("b", "../a", std::ref(finished))};
  source([&](RpcEndpoint&) {
    for (std::size_t count = 0; count < 20; ++count) ring.at(count % 2).send(Parcel{Ballast(16 * mib)});
  }).send(Next{});
  env.advance(25s);
  EXPECT_EQ(finished, 300 + 19);
}

TEST_F(Memory, DozensOfEndpointsEachSendTheLargestMessageAndNoneIsRefused) {
  target = stage(pausing(100ms));
  for (int count = 0; count < 60; ++count)
    source([&](RpcEndpoint&) { target.send(Parcel{Ballast(16 * mib)}); }).send(Next{});
  env.advance(10s);
  EXPECT_EQ(finished, 60);
}

TEST_F(Memory, OneHandlerMaySendMoreBytesThanTheHardLimit) {
  target = stage(pausing(100ms));
  source([&](RpcEndpoint&) {
    for (int count = 0; count < 60; ++count) target.send(Parcel{Ballast(16 * mib)});
  }).send(Next{});
  env.advance(10s);
  EXPECT_EQ(finished, 60);
}

TEST(MemoryWithThreads, DozensEachSendTheLargestMessageAndNoneIsRefused) {
  constexpr int threads = 48;
  int finished = 0;
  RpcEnv env({.send_timeout = ample});
  const auto slow = env.setup_endpoint<Stage>("slow", pausing(1ms), RpcEndpointRef(), std::ref(finished));
  std::latch ready(threads);
  std::vector<std::future<void>> senders(threads);
  for (auto& sender : senders) {
    sender = std::async(std::launch::async, [&] {
      ready.arrive_and_wait();
      slow.send(Parcel{Ballast(16 * mib)});
    });
  }
  for (auto& sender : senders) sender.get();
  env.graceful_stop(slow, ample).get();
  EXPECT_EQ(finished, threads);
}

/// Awaits an Echo from the sender of each Item.
struct Questioner : RpcEndpoint {
  using Handles = Messages<Item>;
  explicit Questioner(std::shared_ptr<std::latch> answered) : answered(std::move(answered)) {}

  Task<> receive(Item /*item*/) {
    const RpcEndpointRef from = sender();
    co_await from.ask<Echo>("");
    answered->count_down();
  }

  std::shared_ptr<std::latch> answered;
};

using MemoryOnRoutes = Routes;
ON_EVERY_ROUTE(MemoryOnRoutes);

TEST_P(MemoryOnRoutes, ATargetThatAwaitsItsSenderGetsMoreThanItsHardLimitThrough) {
  for (EnvOptions* options : {&server_options, &client_options}) {
    never_give_up(*options);
    options->inbox_limit.bytes = 2 * mib;
    options->hard_limit.bytes = 16 * mib;
  }
  constexpr int items = 30;
  const auto answered = std::make_shared<std::latch>(items);
  const RpcEndpointRef questioner = serve<Questioner>({.name = "questioner"}, answered);
  const RpcEndpointRef runner = client().setup_endpoint<Runner>("runner");
  const Errand send_one{[questioner] { questioner.send(Item{0, std::string(mib, '.')}); }};
  const Errand queue_all{[&] {
    for (int count = 0; count < items; ++count) runner.ask(send_one);
  }};
  runner.ask(queue_all).get();
  answered->wait();
  EXPECT_EQ(client().stats().dead_letters + server().stats().dead_letters, 0);
}

}  // namespace
}  // namespace askbus::test::overload::memory_test
