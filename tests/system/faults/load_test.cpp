// More messages than an endpoint can take, and more envs than a broker usually has.
#include <ranges>

#include "cluster.hpp"
#include "text.hpp"

namespace askbus::test::faults::load_test {
namespace {

class FaultsOfOverload : public RoutedCluster {
 protected:
  /// Sends through a chain of peers, the last of which is slower than the sender.
  void flood_through(int stages) {
    std::vector<RpcEndpointRef> chain;
    const Node* head = nullptr;
    for (int stage = stages; stage > 0; --stage) {
      head = &start_peer(concat("stage-", stage));
      const RpcEndpointRef counter = find(*head);
      counter.ask(chain.empty() ? Configure{.work = short_or_full(20us, 2us)} : Configure{.next = chain.back()}).get();
      chain.push_back(counter);
    }
    const std::uint64_t count = short_or_full(5'000, 10'000'000);
    const TimePoint start = now();
    start_peer("sender").run(concat("send ", count, " ", uri(*head)));
    expect_exactly(tally_of(chain.front(), 1, count), count);
    figure("time for all to arrive", now() - start);
    check_peak_memory();
  }

  void flood_each_other(bool one_awaits) {
    const RpcEndpointRef left = find(start_peer("left"));
    const RpcEndpointRef right = find(start_peer("right"));
    const std::uint64_t bursts = short_or_full(5, 40);
    const std::uint64_t size = 3 * options.inbox_limit.messages;
    left.send(Flood{.target = right, .bursts = bursts, .size = size, .awaits = one_awaits});
    right.send(Flood{.target = left, .bursts = bursts, .size = size});
    for (const RpcEndpointRef& each : {left, right}) expect_exactly(tally_of(each, 1, bursts * size), bursts * size);
    check_peak_memory();
  }
};

ON_REMOTE_ROUTES(FaultsOfOverload);

TEST_P(FaultsOfOverload, AllThatIsSentToASlowEndpointArrives) { flood_through(1); }
TEST_P(FaultsOfOverload, AllThatIsSentThroughAPipelineWithASlowEndArrives) { flood_through(3); }
TEST_P(FaultsOfOverload, TwoEndpointsThatFloodEachOtherFinish) { flood_each_other(false); }
TEST_P(FaultsOfOverload, TwoEndpointsThatFloodEachOtherFinishWhileOneAwaitsTheOther) { flood_each_other(true); }

TEST_P(FaultsOfOverload, TheNeighbourOfAStalledAndFloodedEndpointAnswers) {
  Node& peer = start_peer("peer");
  const RpcEndpointRef stalled = find(peer, "stalled");
  const RpcEndpointRef neighbour = find(peer);
  std::uint64_t asked = 0;
  std::uint64_t sent = 0;
  const auto median_round_trip = [&](bool flooding) {
    std::vector<Duration> times(short_or_full(20, 2'000));
    for (Duration& time : times) {
      while (flooding && stalled.try_send(Number{0, sent + 1})) ++sent;
      const TimePoint start = now();
      ++asked;
      EXPECT_EQ(neighbour.ask(AskedNumber{0, asked}).get(), asked);
      time = now() - start;
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  };
  figure("median round trip before the flood", static_cast<double>(median_round_trip(false) / 1us), "us");
  figure("median round trip in the flood", static_cast<double>(median_round_trip(true) / 1us), "us");
  EXPECT_GE(sent, options.inbox_limit.messages);

  peer.run("release");
  expect_exactly(tally_of(stalled), sent);
  check_peak_memory();
}

TEST_P(FaultsOfOverload, EachOfManyEnvsThatFloodOneGetsAShare) {
  const Node& receiver = start_peer("receiver");
  const RpcEndpointRef counter = find(receiver);
  const std::uint64_t each_has = short_or_full(2, 25);
  std::vector<Node*> crowds(short_or_full(2, 4));
  for (Node*& crowd : crowds) {
    crowd = &start_peer(concat("senders-", &crowd - crowds.data() + 1));
    crowd->run(concat("join ", each_has, " ", uri(receiver)));
  }
  counter.ask(Configure{.work = 1us}).get();

  // A share is a few windows, so each sender must have been stopped and let go again.
  const Future<Tally> all_had_a_share =
      counter.with_timeout(ample).ask<Report>(each_has * crowds.size(), short_or_full(2'500U, 30'000U));
  const TimePoint start = now();
  for (Node* crowd : crowds) crowd->begin("flood");
  const Tally shares = all_had_a_share.get();
  const auto [least, most] = std::ranges::minmax(shares.latest | std::views::values);
  figure("time until each has had a share", now() - start);
  figure("smallest share", static_cast<double>(least));
  figure("largest share", static_cast<double>(most));

  std::uint64_t sent = 0;
  for (Node* crowd : crowds) crowd->await(), crowd->begin("leave");
  for (Node* crowd : crowds) sent += crowd->await();
  expect_exactly(tally_of(counter), sent);
  check_peak_memory();
}

class FaultsOfCrowds : public Cluster {
 protected:
  FaultsOfCrowds() {
    for (int i = 0; i < short_or_full(2, 8); ++i) crowds.push_back(&start_peer(concat("crowd-", i + 1)));
  }

  /// Returns how many messages the crowds have sent in all.
  std::uint64_t all_run(const std::string& command) {
    std::uint64_t sent = 0;
    for (Node* crowd : crowds) crowd->begin(command);
    for (Node* crowd : crowds) sent += crowd->await();
    return sent;
  }

  void expect_nothing_left_after(const std::function<void()>& visit) {
    std::vector<std::tuple<Node*, std::ptrdiff_t, double>> before;
    for (Node* node : {&broker, &server, crowds.front()}) {
      before.emplace_back(node, node->descriptors(), memory_of(*node));
      figure("descriptors of " + node->name() + " before", static_cast<double>(node->descriptors()));
      figure("memory of " + node->name() + " before", memory_of(*node), "MB");
    }
    visit();
    for (const auto& [node, descriptors, megabytes] : before) expect_to_return(*node, descriptors, megabytes);
  }

  void expect_to_return(Node& node, std::ptrdiff_t descriptors, double megabytes) const {
    EXPECT_TRUE(eventually([&] { return node.descriptors() <= descriptors; })) << node.name();
    figure("descriptors of " + node.name() + " after", static_cast<double>(node.descriptors()));
    if (!full() || sanitized) return;
    constexpr double slack = 8;  // Code that has been paged in, tables that have grown, and half-used pages.
    EXPECT_TRUE(eventually([&] { return memory_of(node) <= megabytes + slack; })) << node.name();
    figure("memory of " + node.name() + " after", memory_of(node), "MB");
  }

  /// What is resident in the broker. For an env, what is allocated: whether the rest goes back is up to its program.
  double memory_of(Node& node) const {
    return &node == &broker ? node.megabytes() : static_cast<double>(node.run("heap")) / 1e6;
  }

  Node& broker = start_broker();
  Node& server = start_peer("server");
  std::vector<Node*> crowds;
};

TEST_F(FaultsOfCrowds, OneBrokerServesManyEnvsAtOnce) {
  const RpcEndpointRef counter = find(server);
  const std::size_t envs = short_or_full(20, 2'000);
  expect_nothing_left_after([&] {
    all_run(concat("join ", envs / crowds.size(), " ", uri(server)));
    all_run("ask");
    EXPECT_GE(broker.descriptors(), envs);
    figure("descriptors of the broker with every env on it", static_cast<double>(broker.descriptors()));
    figure("memory of the broker with every env on it", broker.megabytes(), "MB");
    all_run("leave");
  });
  expect_exactly(tally_of(counter), 2 * envs);
}

TEST_F(FaultsOfCrowds, EnvsThatComeAndGoLeaveNothingBehind) {
  const RpcEndpointRef counter = find(server);
  const std::size_t envs = short_or_full(30, 10'000);
  expect_nothing_left_after([&] { all_run(concat("churn ", envs / crowds.size(), " ", uri(server))); });
  expect_exactly(tally_of(counter), envs);
}

}  // namespace
}  // namespace askbus::test::faults::load_test
