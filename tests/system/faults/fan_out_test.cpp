// One env floods many peers that take nothing. What it holds for them has one bound, and not a window for each.
#include <malloc.h>

#include "cluster.hpp"
#include "text.hpp"

namespace askbus::test::faults::fan_out_test {
namespace {

double allocated_megabytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd) / 1e6;
}

class FaultsOfFanOut : public RoutedCluster {
 protected:
  FaultsOfFanOut() {
    options.heartbeat = EnvOptions().heartbeat;
    options.peer_timeout = ample;  // A session that ended would let its messages go.
    while (crowds.size() < short_or_full(2U, 10U)) crowds.push_back(&start_peer(concat("crowd-", crowds.size() + 1)));

    // It takes about a hundred windows to pass the bound, which is too many envs for a sanitizer.
    const std::size_t peers = short_or_full(sanitized ? 16 : 128, 500);
    for (std::size_t i = 0; i < peers; ++i) {
      Node& crowd = *crowds[i % crowds.size()];
      const std::uint64_t port = crowd.run(concat("host ", i));
      const Uri uri{concat(crowd.name(), "-", i), port == 0 ? "" : concat("127.0.0.1:", port), "/user/stalled"};
      targets_.push_back({env().setup_endpoint_ref(uri.to_string())});
    }
  }

  /// Fills each in turn, until none has taken anything for a while. Returns how many messages were taken.
  std::uint64_t flood() {
    allocated_before_ = allocated_megabytes();
    std::uint64_t total = 0;
    for (TimePoint moved = now(); now() < moved + short_or_full(300ms, 1000ms); std::this_thread::sleep_for(1ms)) {
      for (auto& [ref, sent] : targets_) {
        while (sent < most_for_one && ref.try_send(Number{0, sent + 1, padding_})) {
          ++sent;
          ++total;
          moved = now();
        }
      }
    }
    return total;
  }

  /// An early end of the flood can only make these smaller, so they hold in the short forms too.
  void expect_bounded(std::uint64_t held) const {
    const double allowance = static_cast<double>((64 * mib) + (targets_.size() * 64 * kib)) / 1e6;
    const double queued = static_cast<double>(held * padding_.size()) / 1e6;
    figure("messages that the sender holds", queued, "MB");
    EXPECT_LE(queued, 1.25 * allowance);
    figure("growth of the sender's heap", allocated_megabytes() - allocated_before_, "MB", 2 * allowance);
  }

  void expect_all_to_arrive() {
    for (Node* crowd : crowds) crowd->run("release");
    for (const auto& [ref, sent] : targets_) {
      const Tally tally = tally_of(ref);
      EXPECT_GT(sent, 0);
      EXPECT_EQ(std::tuple(tally.received, tally.skipped, tally.repeated), std::tuple(sent, 0, 0));
    }
    EXPECT_EQ(env().stats().dead_letters, 0);
  }

  std::vector<Node*> crowds;

 private:
  /// 4 MiB, so that a sender with no bound at all fails the test and not the machine.
  static constexpr std::uint64_t most_for_one = 512;

  struct Target {
    RpcEndpointRef ref;
    std::uint64_t sent = 0;
  };

  std::string padding_ = std::string(8 * kib, '.');
  std::vector<Target> targets_;
  double allocated_before_ = 0;
};

ON_ENV_AND_BROKER(FaultsOfFanOut);

TEST_P(FaultsOfFanOut, AnEnvThatFloodsManyFrozenPeersStaysSmall) {
  for (const Node* crowd : crowds) crowd->freeze();
  expect_bounded(flood());
  for (const Node* crowd : crowds) crowd->thaw();
  expect_all_to_arrive();
}

TEST_P(FaultsOfFanOut, AnEnvThatFloodsManyStalledPeersStaysSmall) {
  std::uint64_t held = flood();
  for (Node* crowd : crowds) held -= std::min(held, crowd->run("queued"));
  expect_bounded(held);
  expect_all_to_arrive();
}

}  // namespace
}  // namespace askbus::test::faults::fan_out_test
