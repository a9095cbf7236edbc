// Brokers, connections and peers fail. While both envs live nothing is lost, repeated or reordered; when one does not,
// everything that depended on it ends, and says so.
#include <deque>
#include <future>

#include "cluster.hpp"
#include "support/proxy.hpp"
#include "text.hpp"
#include "watcher.hpp"

namespace askbus::test::faults::failures_test {
namespace {

/// A thread that sends and asks one run of numbers as fast as they are answered, with many always on their way.
class Traffic {
 public:
  explicit Traffic(RpcEndpointRef counter)
      : counter_(std::move(counter)), sent_(std::async(std::launch::async, [this] { return run(); })) {
    await_progress();
  }

  ~Traffic() { stopping_ = true; }
  Traffic(const Traffic&) = delete;
  Traffic& operator=(const Traffic&) = delete;

  /// Waits for the answer to an ask that is yet to be made. Throws the Error of any that has failed.
  void await_progress() {
    const std::uint64_t wanted = answered_ + asks_at_once + 1;
    const auto failed = [this] { return sent_.wait_for(0s) == std::future_status::ready; };
    EXPECT_TRUE(eventually([&] { return answered_ >= wanted || failed(); }));
    if (failed()) sent_.get();
  }

  void expect_nothing_lost(RpcEnv& env) {
    stopping_ = true;
    const std::uint64_t sent = sent_.get();
    expect_exactly(tally_of(counter_), sent);
    EXPECT_EQ(env.stats().dead_letters, 0);
    EXPECT_EQ(env.stats().late_replies, 0);
  }

 private:
  static constexpr std::size_t asks_at_once = 8;

  std::uint64_t run() {
    const int sends_per_ask = short_or_full(20, 500);
    std::uint64_t sent = 0;
    std::deque<std::pair<std::uint64_t, Future<std::uint64_t>>> asks;
    while (!stopping_ || !asks.empty()) {
      while (!stopping_ && asks.size() < asks_at_once) {
        for (int i = 0; i < sends_per_ask; ++i) counter_.send(Number{0, ++sent});
        ++sent;
        asks.emplace_back(sent, counter_.ask(AskedNumber{0, sent}));
      }
      if (asks.empty()) break;
      EXPECT_EQ(asks.front().second.get(), asks.front().first);
      asks.pop_front();
      ++answered_;
    }
    return sent;
  }

  RpcEndpointRef counter_;
  std::atomic<bool> stopping_ = false;
  std::atomic<std::uint64_t> answered_ = 0;
  std::future<std::uint64_t> sent_;
};

/// How long it takes from the start of `fault` until new messages get through.
Duration time_to_recover(Traffic& traffic, const std::function<void()>& fault) {
  const TimePoint start = now();
  fault();
  traffic.await_progress();
  return now() - start;
}

class FaultsOfRoutes : public Cluster {
 protected:
  /// The envs choose their broker by hash, so each of the two suffers in turn. Returns the longest recovery.
  Duration fail_each_of_two_brokers(const std::function<void(Node&)>& fail, const std::function<void(Node&)>& mend) {
    const std::array brokers{&start_broker(), &start_broker()};
    const Node& peer = start_peer("peer");
    Traffic traffic(find(peer));
    Duration longest = {};
    for (int round = 0; round < short_or_full(1, 3); ++round) {
      for (Node* broker : brokers) {
        longest = std::max(longest, time_to_recover(traffic, [&] { fail(*broker); }));
        mend(*broker);
        broker->await_link(peer.name());
        broker->await_link(env().name());
      }
    }
    traffic.expect_nothing_lost(env());
    return longest;
  }
};

TEST_F(FaultsOfRoutes, NothingIsLostWhenTheOnlyBrokerIsKilledAgainAndAgain) {
  Node& broker = start_broker();
  Traffic traffic(find(start_peer("peer")));
  Duration longest = {};
  for (int round = 0; round < short_or_full(4, 20); ++round) {
    broker.kill();
    std::this_thread::sleep_for(round * short_or_full(80ms, 260ms));  // The outage: in full, from 0 to nearly 5 s.
    longest = std::max(longest, time_to_recover(traffic, [&] { broker.start(); }));
  }
  traffic.expect_nothing_lost(env());
  figure("longest time to resume once the broker is started", longest);
}

TEST_F(FaultsOfRoutes, TrafficMovesWhenOneOfTwoBrokersIsKilled) {
  figure("longest time to move", fail_each_of_two_brokers(&Node::kill, &Node::start), 1s);
}

TEST_F(FaultsOfRoutes, TrafficMovesWhenOneOfTwoBrokersIsFrozen) {
  figure("longest time to move", fail_each_of_two_brokers(&Node::freeze, &Node::thaw), 4s);
}

TEST_F(FaultsOfRoutes, TrafficMovesWhenOneOfTwoBrokersIsTerminated) {
  figure("longest time to move", fail_each_of_two_brokers(&Node::finish, &Node::start), 1s);
}

TEST_F(FaultsOfRoutes, NothingIsLostWhenADirectConnectionIsCutAgainAndAgain) {
  Proxy proxy;
  Node& peer = start_peer("peer", proxy.address());
  proxy.forward_to(peer.address());
  Traffic traffic(env().setup_endpoint_ref(proxy.address(), "counter"));
  Duration longest = {};
  for (int round = 0; round < short_or_full(10, 500); ++round) {
    longest = std::max(longest, time_to_recover(traffic, [&] { EXPECT_GT(proxy.cut(), 0); }));
  }
  traffic.expect_nothing_lost(env());
  figure("longest time to resume", longest);
  peer.finish();  // While its goodbye can still get through.
}

TEST_F(FaultsOfRoutes, PairsOfEnvsAreSpreadOverTwoBrokers) {
  const std::array brokers{&start_broker(), &start_broker()};
  const Node& peer = start_peer("peer");
  std::array<Proxy, 2> meters;
  for (std::size_t i = 0; i < meters.size(); ++i) {
    brokers.at(i)->await_link(peer.name());
    meters.at(i).forward_to(brokers.at(i)->address());
    options.brokers.at(i) = meters.at(i).address();
  }

  // Chance alone leaves a broker idle once in 2^23 runs.
  const int pairs = short_or_full(24, 200);
  const std::string load(32 * kib, '.');
  int on_first = 0;
  for (int pair = 0; pair < pairs; ++pair) {
    options.name = concat("sender-", pair);
    RpcEnv sender(options);
    for (const Node* broker : brokers) broker->await_link(sender.name());
    const std::size_t before = meters.front().bytes_carried();
    sender.select(uri(peer)).send(Number{sender.id().incarnation, 1, load});
    EXPECT_EQ(sender.flush().get(), 0);
    if (meters.front().bytes_carried() - before >= load.size()) ++on_first;
  }
  EXPECT_GT(on_first, short_or_full(0, pairs / 4));
  EXPECT_LT(on_first, short_or_full(pairs, pairs * 3 / 4));
  figure("pairs on the first broker", on_first);
  figure("pairs on the second broker", pairs - on_first);
}

TEST_F(FaultsOfRoutes, ABrokerStaysSmallBeforeAndAfterARestartWhileAReceiverIsFrozen) {
  Node& broker = start_broker();
  const Node& receiver = start_peer("receiver");
  Node& senders = start_peer("senders");
  const std::uint64_t count = short_or_full(2, 60);  // In full, more than the broker will queue.
  senders.run(concat("join ", count, " ", uri(receiver)));
  senders.run("flood");
  tally_of(find(receiver), count, 100);

  // Each half of the freeze is long enough for the senders to doubt the route and try again.
  receiver.freeze();
  std::this_thread::sleep_for(3 * options.heartbeat);
  figure("peak memory of the broker before the restart", broker.peak_megabytes(), "MB", 200);
  broker.kill();
  broker.start();
  std::this_thread::sleep_for(3 * options.heartbeat);
  receiver.thaw();

  const std::uint64_t sent = senders.run("leave");
  expect_exactly(tally_of(find(receiver)), sent);
  check_peak_memory();
}

class FaultsOfPeers : public RoutedCluster {
 protected:
  static constexpr std::uint64_t acknowledged = 10;
  static constexpr std::uint64_t unacknowledged = 20;

  /// Leaves the peer frozen, with a watch, an ask that it has taken, and sends and an ask that it has not.
  void freeze_with_work_pending() {
    counter = find(peer);
    env().on_dead_letter([letters = letters_](const DeadLetter& letter) {
      const std::scoped_lock lock(letters->mutex);
      if (letter.type == "faults.Number") letters->all.push_back(letter);
    });
    std::promise<Terminated> heard;
    terminated_ = heard.get_future();
    env().setup_endpoint<Watcher>("watcher", std::move(heard)).ask(Configure{.next = counter}).get();
    asks_.push_back(counter.ask(NeverAnswered{}));
    while (sent < acknowledged) counter.send(Number{0, ++sent});
    ASSERT_EQ(env().flush().get(), 0);
    expect_exactly(tally_of(counter), acknowledged);

    peer.freeze();
    while (sent < acknowledged + unacknowledged) counter.send(Number{0, ++sent});
    asks_.push_back(counter.ask(NeverAnswered{}));
  }

  void expect_to_hear_within(Duration bound) {
    const TimePoint start = now();
    for (const Future<void>& ask : asks_) EXPECT_EQ(ask.result().error().code(), ErrorCode::unreachable);
    figure("time until pending asks fail", now() - start, bound);
    ASSERT_EQ(terminated_.wait_for(ample), std::future_status::ready);
    figure("time until the watcher hears", now() - start, bound);
    const Terminated terminated = terminated_.get();
    EXPECT_EQ(terminated.ref, counter);
    EXPECT_EQ(terminated.reason, ErrorCode::unreachable);
  }

  void expect_the_unacknowledged_to_be_dead_letters() {
    ASSERT_TRUE(eventually([this] { return letters().size() >= unacknowledged; }));
    EXPECT_EQ(letters().size(), unacknowledged);
    for (const DeadLetter& letter : letters()) {
      EXPECT_EQ(letter.reason, ErrorCode::unreachable);
      EXPECT_TRUE(letter.message.has_value());
    }
  }

  [[nodiscard]] std::vector<DeadLetter> letters() const {
    const std::scoped_lock lock(letters_->mutex);
    return letters_->all;
  }

  void shorten_grace() {
    if (!full()) options.reconnect_grace = 300ms;
  }

  Node& peer = start_peer("peer");
  RpcEndpointRef counter;
  std::uint64_t sent = 0;

 private:
  struct Letters {
    std::mutex mutex;
    std::vector<DeadLetter> all;
  };

  std::shared_ptr<Letters> letters_ = std::make_shared<Letters>();
  std::future<Terminated> terminated_;
  std::vector<Future<void>> asks_;
};

ON_REMOTE_ROUTES(FaultsOfPeers);

TEST_P(FaultsOfPeers, AKilledPeerFailsAsksTellsWatchersAndLeavesDeadLetters) {
  shorten_grace();
  freeze_with_work_pending();
  peer.kill();
  expect_to_hear_within(3s);
  expect_the_unacknowledged_to_be_dead_letters();
}

TEST_P(FaultsOfPeers, AFrozenPeerIsGivenUpAndTalksAgainOnceThawed) {
  if (!full()) options.peer_timeout = sanitized ? 6s : 3s;  // It must run out, but only once the peer is frozen.
  freeze_with_work_pending();
  const TimePoint frozen = now();
  expect_to_hear_within(12s);
  expect_the_unacknowledged_to_be_dead_letters();
  const auto may_have_run = std::ranges::count_if(letters(), &DeadLetter::may_have_run);

  // In full the peer's own peer_timeout passes too, so it must not run what it finds waiting in its socket.
  if (full()) std::this_thread::sleep_until(frozen + options.peer_timeout);
  peer.thaw();
  const TimePoint thawed = now();
  EXPECT_EQ(counter.ask(AskedNumber{0, sent + 1}).get(), sent + 1);
  figure("time until the thawed peer answers", now() - thawed);
  const Tally tally = tally_of(counter);
  EXPECT_EQ(tally.repeated, 0);
  EXPECT_LE(tally.received, acknowledged + (full() ? 0 : may_have_run) + 1);
}

TEST_P(FaultsOfPeers, ARestartedPeerIsReachedBySelectionsAndByNothingOld) {
  shorten_grace();
  const Selection selection = env().select(uri(peer));
  selection.ask(Report{}).get();
  freeze_with_work_pending();
  selection.send(AskedNumber{0, sent + 1});
  peer.kill();
  peer.start();
  expect_to_hear_within(3s);
  expect_the_unacknowledged_to_be_dead_letters();

  EXPECT_EQ(counter.ask(AskedNumber{0, sent + 2}).result().error().code(), ErrorCode::unreachable);
  EXPECT_EQ(selection.ask(AskedNumber{1, 1}).get(), 1);
  const RpcEndpointRef successor = find(peer);
  EXPECT_NE(successor, counter);
  expect_exactly(tally_of(successor), 1);
}

TEST_P(FaultsOfPeers, WhatAProgramSendsBeforeItReturnsFromMainArrives) {
  std::uint64_t total = 0;
  for (const std::uint64_t count : {1, short_or_full(2'000, 500'000)}) {
    Node& program = start_peer("program");
    program.begin("send " + std::to_string(count) + " " + uri(peer));
    program.finish();
    total += count;
  }
  expect_exactly(tally_of(find(peer)), total);
}

}  // namespace
}  // namespace askbus::test::faults::failures_test
