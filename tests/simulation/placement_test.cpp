// The real logic of leases and shards, for several hosts on one fake store. Any call of the store can be slow, so that
// the others go on meanwhile; can fail before or after it takes effect; or can take effect long after it has failed.
#include <gmock/gmock.h>

#include <list>
#include <random>

#include "coordinator.hpp"
#include "placement.hpp"
#include "support/full.hpp"

namespace askbus::simulation::placement {
namespace {

using namespace std::chrono_literals;
using cluster::LeaseId;
using cluster::Store;

constexpr Duration lease_time = 5s;

enum class Planted : std::uint8_t {
  nothing,
  slow_clock,        ///< A host's clock stands still while it is frozen.
  early_expiry,      ///< The store ends leases sooner than it has said.
  careless_release,  ///< The store frees a shard whatever its token.
  careless_claim,    ///< It gives away one that is held.
  hasty_drain,       ///< A host says that its entities have ended while they still write.
};

/// What the store holds. The one service has the shards of entities, or those of a singleton.
struct Truth {
  std::map<LeaseId, Duration> leases;
  Store::Topology topology;
  std::uint64_t revision = 0;

  void end(LeaseId lease) {
    leases.erase(lease);
    topology.offers.erase(lease);
    std::erase_if(topology.holders, [lease](const auto& each) { return each.second.lease == lease; });
  }
};

class World;

/// A process: its shards, and its connection to the store.
class Host final : public cluster::Shards, public Store {
 public:
  struct Shard {
    std::uint64_t token = 0;  ///< 0 once it is closed and drained.
    bool is_open = false;
    std::shared_ptr<cluster::Lease> lease;
    Duration busy_until = {};
  };

  Host(World& world, std::string its_name);

  [[nodiscard]] Duration clock() const;
  [[nodiscard]] bool may_act(const Shard& shard) const { return shard.token != 0 && shard.lease->is_proven(clock()); }

  void open(std::size_t index, std::uint64_t token, const std::shared_ptr<cluster::Lease>& lease) override;
  void pause(std::size_t index) override;
  void unpause(std::size_t index) override { shards.at(index).is_open = true; }
  bool is_pinned(std::size_t index) override;
  void close(std::size_t index) override {
    if (shards.contains(index) && shards.at(index).is_open) pause(index);
  }
  bool drain(std::size_t index) override;
  bool seal(std::size_t /*index*/) override { return true; }
  void abandon() override { shards.clear(); }
  void resume() override {}
  void settle(const std::string& /*trouble*/) override {}

  LeaseId grant(Duration time) override;
  bool renew(LeaseId lease, Duration time) override;
  void revoke(LeaseId lease) override {
    call([lease](Truth& truth) { truth.end(lease); });
  }
  void offer(LeaseId lease, std::string_view service, const std::optional<Offer>& offer) override;
  Topology read(std::string_view service) override;
  void claim(LeaseId lease, std::string_view service, std::span<const std::size_t> wanted) override;
  void release(std::string_view service, std::span<const Release> held) override;
  [[nodiscard]] std::size_t most_rows() const override { return 0; }
  std::vector<std::optional<std::string>> load(std::span<const Row> /*rows*/) override { return {}; }
  bool commit(LeaseId /*lease*/, std::span<const Row> /*rows*/) override { return false; }

  const std::string name;
  std::map<std::size_t, Shard> shards;
  std::optional<cluster::Coordinator> coordinator;
  cluster::Coordinator::Situation situation;
  Duration next_step = {};
  Duration cut_off_until = {};
  bool is_in_call = false;
  bool is_dead = false;
  bool is_ever_busy = false;
  int pauses = 0;

 private:
  void call(const std::function<void(Truth&)>& effect);

  World& world_;
  Duration lost_time_ = {};
};

class World {
 public:
  World(std::uint64_t seed, Planted its_planted) : planted(its_planted), is_singleton(seed % 2 == 0), random_(seed) {}

  /// Returns the first promise that is broken, or nothing.
  std::string run() {
    while (hosts_.size() < 3) start_host();
    while (now < 40s && flaw.empty()) {
      upset();
      pass(between(0s, 4s));
    }
    is_calm = true;
    for (Host& host : hosts_) host.situation.has_broker = true;
    start_host();
    pass(40s);
    const std::map<std::size_t, std::uint64_t> before = tokens_;
    check_that_all_is_served();
    const Host& fresh = start_host();
    pass(2s);
    check_that_all_is_served();
    for (const auto& [shard, token] : before) {
      if (tokens_.at(shard) != token && (is_singleton || !fresh.shards.contains(shard)))
        fail("a shard has moved for nothing");
    }
    return flaw;
  }

  // NOLINTNEXTLINE(misc-no-recursion): a host that is in a call takes no step
  void pass(Duration time) {
    for (const Duration until = now + time; now < until; now += 50ms) {
      for (const auto& [lease, expires] : std::map(truth.leases)) {
        if (expires <= now) truth.end(lease);
      }
      for (; !late.empty() && late.begin()->first <= now; late.erase(late.begin())) late.begin()->second(truth);
      for (Host& host : hosts_) step(host);
      check_that_none_acts_without_right();
    }
  }

  Host& start_host() { return hosts_.emplace_back(*this, concat("host ", hosts_.size())); }
  void opened(std::size_t shard, std::uint64_t token) { tokens_[shard] = std::max(tokens_[shard], token); }
  void fail(const std::string& what) {
    if (flaw.empty()) flaw = concat(what, ", at ", format_duration(now));
  }
  bool chance(double share) { return !is_calm && std::uniform_real_distribution()(random_) < share; }
  Duration between(Duration least, Duration most) {
    return Duration(std::uniform_int_distribution(least.count(), most.count())(random_));
  }

  const Planted planted;
  const bool is_singleton;
  Duration now = 1s;
  Truth truth;
  std::multimap<Duration, std::function<void(Truth&)>> late;
  bool is_calm = false;
  std::string flaw;

 private:
  // NOLINTNEXTLINE(misc-no-recursion): as pass()
  void step(Host& host) {
    if (host.is_dead || host.is_in_call || now < host.next_step) return;
    host.situation.is_superseded = chance(0.05);
    const std::optional<Duration> pause = host.coordinator->step(host.situation);
    host.is_dead = !pause;
    host.next_step = now + pause.value_or(0s);
  }

  void upset() {
    Host& host = *std::next(hosts_.begin(), static_cast<std::ptrdiff_t>(random_() % hosts_.size()));
    switch (random_() % 5) {
      case 0: host.is_dead = true; break;
      case 1: host.situation.is_leaving = true; break;
      case 2: host.cut_off_until = now + between(0s, 10s); break;
      case 3: host.situation.has_broker = !host.situation.has_broker; break;
      default: start_host();
    }
  }

  // Whoever the store has as the holder is the only one who may act, so this also rules out two at once.
  void check_that_none_acts_without_right() {
    for (const Host& host : hosts_) {
      for (const auto& [index, shard] : host.shards) {
        if (host.is_dead || !host.may_act(shard)) continue;
        const auto holder = truth.topology.holders.find(index);
        if (holder == truth.topology.holders.end() || holder->second.lease != shard.lease->id)
          return fail(concat(host.name, " acts for shard ", index, ", which is not its own"));
        if (shard.token < tokens_.at(index)) return fail(concat(host.name, " acts under an old token"));
      }
    }
  }

  void check_that_all_is_served() {
    std::size_t served = 0;
    for (const Host& host : hosts_) {
      for (const auto& [index, shard] : host.shards)
        served += !host.is_dead && shard.is_open && host.may_act(shard) ? 1 : 0;
    }
    if (served != (is_singleton ? 1 : cluster::entity_shards)) fail(concat(served, " shards are served"));
  }

  std::mt19937_64 random_;
  std::list<Host> hosts_;
  std::map<std::size_t, std::uint64_t> tokens_;
};

Host::Host(World& world, std::string its_name) : name(std::move(its_name)), world_(world) {
  coordinator.emplace(
      *this, [this] { return clock(); }, cluster::Coordinator::Settings{name, lease_time, 7s},
      Log([](LogLevel, std::string_view) {}));
  coordinator->add({"service", world.is_singleton, {std::shared_ptr<void>(), this}});
}

Duration Host::clock() const { return world_.now - lost_time_; }

void Host::open(std::size_t index, std::uint64_t token, const std::shared_ptr<cluster::Lease>& lease) {
  if (token <= shards[index].token) world_.fail("a shard is served twice under one token");
  shards[index] = {token, true, lease};
  world_.opened(index, token);
}

bool Host::is_pinned(std::size_t index) { return world_.now < shards.at(index).busy_until; }

void Host::pause(std::size_t index) {
  shards.at(index).is_open = false;
  shards.at(index).busy_until =
      world_.now + (world_.chance(world_.is_singleton ? 0.5 : 0.02) ? world_.between(0s, 2s) : 0s);
  if (is_ever_busy) shards.at(index).busy_until = Duration::max();
  ++pauses;
}

bool Host::drain(std::size_t index) {
  if (const auto found = shards.find(index); found != shards.end() && world_.now < found->second.busy_until)
    return world_.planted == Planted::hasty_drain;
  shards.erase(index);
  return true;
}

// NOLINTBEGIN(misc-no-recursion): as World::pass()
void Host::call(const std::function<void(Truth&)>& effect) {
  const auto maybe_freeze = [this] {
    if (!world_.chance(0.01)) return;
    const Duration time = world_.between(0s, 8s);
    is_in_call = true;
    world_.pass(time);
    is_in_call = false;
  };
  const Duration before = world_.now;
  maybe_freeze();
  if (world_.planted == Planted::slow_clock) lost_time_ += world_.now - before;
  if (world_.now < cut_off_until || world_.chance(0.02)) throw Error(ErrorCode::unreachable, "it did not get there");
  if (world_.chance(0.05)) {
    world_.late.emplace(world_.now + world_.between(0s, 6s), effect);
    throw Error(ErrorCode::unreachable, "it is still on its way");
  }
  effect(world_.truth);
  maybe_freeze();
  if (world_.chance(0.02)) throw Error(ErrorCode::unreachable, "its answer was lost");
}

LeaseId Host::grant(Duration time) {
  const auto lease = static_cast<LeaseId>(++world_.truth.revision);
  call([this, lease, time](Truth& truth) { truth.leases[lease] = world_.now + time; });
  return lease;
}

bool Host::renew(LeaseId lease, Duration time) {
  const auto is_alive = std::make_shared<bool>();
  call([this, lease, time, is_alive](Truth& truth) {
    *is_alive = truth.leases.contains(lease);
    if (*is_alive) truth.leases[lease] = world_.now + (world_.planted == Planted::early_expiry ? time * 8 / 10 : time);
  });
  return *is_alive;
}

void Host::offer(LeaseId lease, std::string_view /*service*/, const std::optional<Offer>& offer) {
  call([lease, offer](Truth& truth) {
    truth.topology.offers.erase(lease);
    if (offer && truth.leases.contains(lease)) truth.topology.offers[lease] = *offer;
  });
}

Store::Topology Host::read(std::string_view /*service*/) {
  const auto seen = std::make_shared<Topology>();
  call([seen](const Truth& truth) { *seen = truth.topology; });
  return std::move(*seen);
}

std::uint64_t token_of(const Truth& truth, std::size_t shard) {
  const auto holder = truth.topology.holders.find(shard);
  return holder != truth.topology.holders.end() ? holder->second.token : 0;
}

void Host::claim(LeaseId lease, std::string_view /*service*/, std::span<const std::size_t> wanted) {
  call([this, lease, all = std::vector(wanted.begin(), wanted.end())](Truth& truth) {
    for (const std::size_t shard : all) {
      if (truth.leases.contains(lease) && (token_of(truth, shard) == 0 || world_.planted == Planted::careless_claim))
        truth.topology.holders[shard] = {lease, ++truth.revision};
    }
  });
}

void Host::release(std::string_view /*service*/, std::span<const Release> held) {
  call([this, all = std::vector(held.begin(), held.end())](Truth& truth) {
    for (const Release& each : all) {
      if (token_of(truth, each.shard) == each.token || world_.planted == Planted::careless_release)
        truth.topology.holders.erase(each.shard);
    }
  });
}
// NOLINTEND(misc-no-recursion)

TEST(SimulatedPlacement, NeverLetsAHostActWithoutItsShardAndEndsWithAllServed) {
  for (std::uint64_t seed = 0; seed < test::short_or_full(test::sanitized ? 6U : 100U, 10'000U); ++seed)
    ASSERT_EQ(World(seed, Planted::nothing).run(), "") << "seed " << seed;
}

TEST(SimulatedPlacement, PausesAShardOnceForAnEntityThatStaysBusyAndEndsThatOneWhenNobodyCanReachIt) {
  World world(1, Planted::nothing);
  world.is_calm = true;
  Host& first = world.start_host();
  world.pass(1s);
  first.is_ever_busy = true;
  const Host& second = world.start_host();
  world.pass(2s);
  const int pauses = first.pauses;
  EXPECT_GT(pauses, 0);
  world.pass(30s);
  EXPECT_EQ(first.pauses, pauses);
  EXPECT_THAT(second.shards, testing::IsEmpty());

  first.situation.has_broker = false;
  world.pass(10s);
  EXPECT_EQ(second.shards.size(), cluster::entity_shards);
  EXPECT_EQ(world.flaw, "");
}

TEST(SimulatedPlacement, CatchesPlantedFaults) {
  using enum Planted;
  for (const Planted fault : {slow_clock, early_expiry, careless_release, careless_claim, hasty_drain}) {
    std::uint64_t seed = 0;
    while (seed < 4000 && World(seed, fault).run().empty()) seed += 2;  // A singleton's are quicker.
    EXPECT_LT(seed, 4000U) << "fault " << static_cast<int>(fault);
  }
}

}  // namespace
}  // namespace askbus::simulation::placement
