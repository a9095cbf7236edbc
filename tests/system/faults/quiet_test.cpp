// What it costs to be connected and say nothing, and that such silence hides no failure.
#include <unistd.h>

#include "cluster.hpp"
#include "system/raw_link.hpp"
#include "text.hpp"
#include "watcher.hpp"

namespace askbus::test::faults::quiet_test {
namespace {

/// The share of one core that `used` counts while `period` runs.
double share_of_a_core(const std::function<Duration()>& used, const std::function<void()>& period) {
  const Duration before = used();
  const TimePoint start = now();
  period();
  return ratio(used() - before, now() - start);
}

/// In the test's own process, for its counts. It is a base so that it outlasts the peers.
struct OwnBroker {
  Broker broker{{.listen = "127.0.0.1:0", .reconnect_grace = {}, .log = no_log}};
};

class FaultsOfQuietEnvs : protected OwnBroker, public Cluster {
 protected:
  FaultsOfQuietEnvs() {
    options.brokers = {broker.address()};
    while (peers.size() < short_or_full(12U, 100U)) peers.push_back(&start_peer(concat("peer-", peers.size() + 1)));
  }

  void each_asks_every_other() {
    for (const Node* asked : peers) {
      for (Node* peer : peers) peer->begin("meet 1 " + uri(*asked));
      for (Node* peer : peers) peer->await();
    }
  }

  /// The test's env has no session, so it sends only a ping each heartbeat. That is a clock that slows with the
  /// machine.
  double frames_a_link_and_heartbeat() {
    const auto heartbeats = [this] { return env().stats().links.frames_sent; };
    const std::uint64_t first = heartbeats();
    const std::uint64_t before = broker.stats().frames_received;
    EXPECT_TRUE(eventually([&] { return heartbeats() >= first + 5; }));
    const LinkStats after = broker.stats();
    return static_cast<double>(after.frames_received - before) / static_cast<double>(after.up * (heartbeats() - first));
  }

  [[nodiscard]] Duration cpu_time_of_all() const {
    Duration used = cpu_time(getpid());
    for (const Node* peer : peers) used += peer->cpu_time();
    return used;
  }

  std::vector<Node*> peers;
};

TEST_F(FaultsOfQuietEnvs, IdleTrafficGrowsWithLinksAndNotWithSessions) {
  each_asks_every_other();

  // A ping, and room for a little more. A frame for each session would make as many as there are peers.
  constexpr double few = 4;
  double frames = 0;
  EXPECT_TRUE(eventually([&] { return (frames = frames_a_link_and_heartbeat()) <= few; }))
      << "it never fell quiet: the broker gets " << frames << " frames a link and heartbeat";
  figure("traffic into the broker", frames, "frames a link and heartbeat");
  if (full()) {
    const double share = share_of_a_core([this] { return cpu_time_of_all(); },
                                         [this] { std::this_thread::sleep_for(2 * options.peer_timeout); });
    figure_share("share of a core, for all processes", share, 0, 0.05);
  }

  each_asks_every_other();
  for (const Node* peer : peers) EXPECT_EQ(tally_of(find(*peer)).sessions_ended, 0) << peer->name();
}

class FaultsOfQuietPeers : public RoutedCluster {
 protected:
  /// Watches the peer, says nothing for `idle`, and then expects to hear of `fault`.
  void expect_to_hear_of(const std::function<void(Node&)>& fault, Duration idle, Duration bound) {
    std::promise<Terminated> heard;
    std::future<Terminated> terminated = heard.get_future();
    env().setup_endpoint<Watcher>("watcher", std::move(heard)).ask(Configure{.next = find(peer)}).get();
    ASSERT_EQ(terminated.wait_for(idle), std::future_status::timeout) << "the idle session ended";

    const TimePoint start = now();
    fault(peer);
    // In the short forms the peer's own timeouts are `ample`, and it is the watcher's that must count.
    ASSERT_EQ(terminated.wait_for(ample / 2), std::future_status::ready);
    figure("time until the watcher hears", now() - start, bound);
    EXPECT_EQ(terminated.get().reason, ErrorCode::unreachable);
  }

  Node& peer = start_peer("peer");
};

ON_REMOTE_ROUTES(FaultsOfQuietPeers);

TEST_P(FaultsOfQuietPeers, AWatcherHearsThatALongIdlePeerWasKilled) {
  if (!full()) options.reconnect_grace = 300ms;
  expect_to_hear_of(&Node::kill, short_or_full(1s, 25s), 2500ms);
}

TEST_P(FaultsOfQuietPeers, AWatcherHearsThatALongIdlePeerHasFrozen) {
  if (!full()) options.peer_timeout = sanitized ? 6s : 3s;  // It must run out, but only once the peer is frozen.
  expect_to_hear_of(&Node::freeze, short_or_full(1s, 25s), 10'500ms);
  peer.kill();
}

/// Links that do what an idle env does, without an env's threads.
class IdleLinks {
 public:
  IdleLinks(const std::string& address, std::size_t count) {
    for (std::size_t i = 1; i <= count; ++i) {
      const std::string name = concat("idle-", i);
      wire::Hello hello = RawLink::hello(name);
      hello.incarnation = i;
      const std::string verdict = links_.emplace_back(address).verdict_on(hello);
      if (verdict != "welcome") throw std::runtime_error(concat(name, " was rejected: ", verdict));
      links_.back().say(wire::Ping{});
    }
  }

  /// Each takes its last pong and pings again. They are spread over the heartbeat, as unrelated envs would be.
  void ping_for(int heartbeats, Duration heartbeat) {
    TimePoint due = now();
    while (heartbeats-- > 0) {
      for (RawLink& link : links_) {
        due += heartbeat / std::ssize(links_);
        std::this_thread::sleep_until(due);
        link.next_of_kind<wire::Pong>();
        link.say(wire::Ping{});
      }
    }
  }

 private:
  std::list<RawLink> links_;
};

class FaultsOfQuietCrowds : public Cluster {};

TEST_F(FaultsOfQuietCrowds, OneBrokerHoldsThousandsOfIdleLinksCheaply) {
  raise_descriptor_limit();
  const Node& broker = start_broker();
  const RpcEndpointRef counter = find(start_peer("peer"));
  const std::size_t count = short_or_full(200, 10'000);
  IdleLinks links(broker.address(), count);
  links.ping_for(2, options.heartbeat);

  const double share = share_of_a_core([&] { return broker.cpu_time(); },
                                       [&] { links.ping_for(short_or_full(3, 20), options.heartbeat); });
  figure_share("share of a core, for the broker", share, 0, 0.25);
  figure("peak memory of the broker", broker.peak_megabytes(), "MB", 500);
  EXPECT_GT(broker.descriptors(), count);
  EXPECT_EQ(tally_of(counter).sessions_ended, 0);
}

}  // namespace
}  // namespace askbus::test::faults::quiet_test
