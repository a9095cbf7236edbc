// Three hosts, each a process, and callers that never pause, through faults. Each key's history must be linearizable.
#include <sys/resource.h>

#include <csignal>
#include <list>

#include "cluster/history.hpp"
#include "cluster/stores.hpp"
#include "placement.hpp"
#include "support/errors.hpp"
#include "support/figure.hpp"
#include "support/proxy.hpp"
#include "support/routes.hpp"
#include "system/programs.hpp"

namespace askbus::test::entities::faults_test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TimePoint now() { return std::chrono::steady_clock::now(); }

/// Two envs that each keep a few asks in flight for every key. The last key stands for the singleton.
class Callers {
 public:
  static constexpr std::size_t keys = 33;

  explicit Callers(const std::string& broker) {
    for (std::size_t caller = 0; caller < 2; ++caller) {
      const RpcEnv& env =
          envs_.emplace_back(EnvOptions{.brokers = {broker}, .ask_timeout = Process::patience, .log = no_log});
      for (std::size_t key = 0; key < keys; ++key) lanes_.push_back({caller, key, target_of(env, key)});
    }
    thread_ = std::jthread([this](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(sanitized ? 40ms : 10ms)) {
        for (Lane& lane : lanes_) refill(lane);
      }
    });
  }
  ~Callers() {
    thread_ = {};
    envs_.clear();
  }
  Callers(const Callers&) = delete;
  Callers& operator=(const Callers&) = delete;

  /// Until every key has answered both callers an ask from after this call. Returns each key's host.
  std::vector<std::string> wait_for_answers() {
    const TimePoint since = now();
    std::vector<std::string> hosts(keys);
    wait_until([&] {
      const std::scoped_lock lock(mutex_);
      for (const Lane& lane : lanes_) hosts[lane.key] = lane.host;
      return std::ranges::all_of(lanes_, [since](const Lane& lane) { return lane.answered_from > since; });
    });
    return hosts;
  }

  /// Stops them, and checks all that they have seen.
  void check(bool may_fail) {
    wait_for_answers();
    thread_ = {};
    wait_until([this] {
      const std::scoped_lock lock(mutex_);
      return std::ranges::count(lanes_, 0, &Lane::open) == std::ssize(lanes_);
    });
    for (std::size_t key = 0; key < keys; ++key) EXPECT_EQ(flaw_in(histories_[key]), "") << "key " << key;
    for (const Error& each : failures_) ASSERT_TRUE(may_fail && each.may_have_run()) << each.what();
  }

  /// One more caller adds to each key, once.
  void add_through(const RpcEnv& env) {
    for (std::size_t key = 0; key < keys; ++key) {
      const TimePoint began = now();
      const Seen seen = target_of(env, key).ask(Add{}).get();
      const std::scoped_lock lock(mutex_);
      histories_[key].push_back({envs_.size(), true, began, now(), seen});
    }
  }

  /// Of the asks that began after `since`, and have been answered.
  Duration longest_wait(TimePoint since) {
    Duration longest{};
    const std::scoped_lock lock(mutex_);
    for (const Operation& each : std::views::join(histories_)) {
      if (each.seen && each.began > since) longest = std::max(longest, each.ended - each.began);
    }
    return longest;
  }

 private:
  struct Lane {
    std::size_t caller, key;
    Selection target;
    int open = 0;
    TimePoint answered_from = {};
    std::string host = {};
  };

  static Selection target_of(const RpcEnv& env, std::size_t key) {
    return key + 1 < keys ? env.select("cluster://default/counters").with_key(concat("key ", key))
                          : env.select("cluster://default/ticker");
  }

  // Some are always under way when more leave, so that a move finds them in every state.
  void refill(Lane& lane) {
    for (const bool adds : {true, false, true}) {
      std::unique_lock lock(mutex_);
      if (lane.open >= 9) return;
      ++lane.open;
      const std::size_t index = histories_[lane.key].size();
      histories_[lane.key].push_back({.caller = lane.caller, .adds = adds, .began = now()});
      lock.unlock();
      lane.target.ask(Add{adds ? 1U : 0U}).then([this, &lane, index](const Result<Seen>& result) {
        note(lane, index, result);
      });
    }
  }

  void note(Lane& lane, std::size_t index, const Result<Seen>& result) {
    const std::scoped_lock lock(mutex_);
    --lane.open;
    if (!result) return failures_.push_back(result.error());
    Operation& operation = histories_[lane.key][index];
    operation.seen = result.value();
    operation.ended = now();
    if (operation.began < lane.answered_from) return;
    lane.answered_from = operation.began;
    lane.host = operation.seen->host;
  }

  std::mutex mutex_;
  std::array<std::vector<Operation>, keys> histories_;
  std::vector<Error> failures_;
  std::list<RpcEnv> envs_;
  std::list<Lane> lanes_;
  std::jthread thread_;
};

class Hosts : public testing::Test {
 protected:
  /// Where no lease may run out, it is longer than any pause of a busy machine.
  static constexpr int long_lease = 100;
  static int short_lease() { return short_or_full(2, 5); }

  void TearDown() override {
    callers.reset();
    for (const auto& [name, host] : hosts) EXPECT_THAT(host.err(), testing::Not(HasSubstr("Sanitizer")));
  }

  void start_broker(const Words& options = {}) {
    broker_address = broker.emplace(Words{program("askbus-broker"), "--listen", "127.0.0.1:0"} + options).ready();
  }

  Process& start_host(const std::string& name, const std::string& store, int lease,
                      const std::string& its_broker = {}) {
    if (!broker) start_broker();
    hosts.erase(name);
    Process& host = hosts
                        .try_emplace(name, Words{program("entity-host"), name, store, concat(lease), scratch / "diary"},
                                     Words{"ASKBUS_BROKER=" + (its_broker.empty() ? broker_address : its_broker)})
                        .first->second;
    host.ready();
    return host;
  }

  /// Until each key is with the host that should have it, among these. Returns those hosts.
  std::vector<std::string> settle(const Words& names) {
    cluster::Store::Topology topology;
    for (const std::string& name : names) topology.offers[std::ssize(topology.offers) + 1] = {name};
    std::vector<std::string> wanted;
    while (wanted.size() + 1 < Callers::keys) {
      const std::size_t shard = stable_hash(concat("key ", wanted.size())) % cluster::entity_shards;
      wanted.push_back(topology.offers.at(cluster::preferred_host(topology, "counters", shard)).env);
    }
    if (!callers) callers.emplace(broker_address);
    std::vector<std::string> found;
    wait_until([&] {
      found = callers->wait_for_answers();
      return std::equal(wanted.begin(), wanted.end(), found.begin()) && std::ranges::count(names, found.back()) == 1;
    });
    return found;
  }

  /// Host `a` comes first, so it has the singleton.
  void start_others(const std::string& store, int lease) {
    settle({"a"});
    for (const char* name : {"b", "c"}) start_host(name, store, lease);
    settle({"a", "b", "c"});
  }

  /// A host that is frozen in a handler finishes that one when it wakes, which is what a fencing token is for.
  void check(bool may_fail, int stale_ticks = 0) {
    callers->check(may_fail);
    std::istringstream diary(scratch.read("diary"));
    std::map<std::uint64_t, std::string> holders;
    std::string host;
    for (std::uint64_t token = 0; diary >> token >> host && !diary.eof();) {
      ASSERT_EQ(holders.try_emplace(token, host).first->second, host);
      ASSERT_TRUE(token == holders.rbegin()->first || stale_ticks-- > 0) << host << " has acted after its successor";
    }
    EXPECT_FALSE(holders.empty());
  }

  Scratch scratch;
  std::optional<AnyStore> any;
  std::optional<Etcd> etcd;
  std::optional<Process> broker;
  std::string broker_address;
  Proxy proxy;
  std::map<std::string, Process> hosts;
  std::optional<Callers> callers;
};

class HostsOnEachStore : public Hosts, public testing::WithParamInterface<Engine> {
 protected:
  const std::string store = any.emplace(GetParam()).uri();
};

INSTANTIATE_TEST_SUITE_P(, HostsOnEachStore, testing::Values(Engine::sqlite, Engine::etcd),
                         testing::PrintToStringParamName());

TEST_P(HostsOnEachStore, ThatJoinLeaveAndAreReplacedFailNoAskAndMoveOnlyTheirOwnKeys) {
  start_host("a", store, long_lease);
  start_others(store, long_lease);
  const TimePoint began = now();
  Words names{"a", "b", "c"};
  std::vector<std::string> before = settle(names);
  const auto expect_moves_only_of = [&](const std::string& name) {
    const std::vector<std::string> after = settle(names);
    for (std::size_t key = 0; key < after.size(); ++key)
      EXPECT_TRUE(after[key] == before[key] || after[key] == name || before[key] == name);
    before = after;
  };
  for (const char* fresh : {"d", "e", "f"}) {
    start_host(names.emplace_back(fresh), store, long_lease);
    expect_moves_only_of(fresh);
    const std::string old = names.front();
    names.erase(names.begin());
    hosts.at(old).signal(SIGTERM);
    EXPECT_EQ(hosts.at(old).wait(), 0) << hosts.at(old).err();
    expect_moves_only_of(old);
  }
  check(false);
  figure("the longest wait of an ask while hosts were replaced", callers->longest_wait(began), 1s);
}

TEST_P(HostsOnEachStore, ThatAreKilledLoseNoAnsweredWrite) {
  start_host("a", store, short_lease());
  start_others(store, short_lease());
  const TimePoint killed = now();
  hosts.erase("a");
  settle({"b", "c"});
  figure("until the keys of a killed host answered again", now() - killed, 8s);

  hosts.clear();
  for (const char* name : {"a", "b", "c"}) start_host(name, store, short_lease());
  settle({"a", "b", "c"});
  check(true);
}

TEST_P(HostsOnEachStore, ThatAreCutOffFromTheBusGiveTheirKeysUp) {
  start_broker({"--no-shortcuts"});
  proxy.forward_to(broker_address);
  start_host("a", store, long_lease, proxy.address());
  start_others(store, long_lease);
  proxy.refuse(true);
  proxy.cut();
  settle({"b", "c"});
  proxy.refuse(false);
  settle({"a", "b", "c"});
  check(true);
}

TEST_F(Hosts, ThatAreFrozenPastTheirLeaseAnswerNothingStaleAndWriteNothing) {
  const std::string store = any.emplace(Engine::etcd).uri();
  const Process& frozen = start_host("a", store, short_lease());
  start_others(store, short_lease());
  const auto raw = any->open();
  frozen.signal(SIGSTOP);
  wait_until([&] {
    const cluster::Store::Topology topology = raw->read("counters");
    return topology.offers.size() == 2 && topology.holders.size() == cluster::entity_shards;
  });
  // The callers' asks for its keys are stuck with it. A new caller's are not, and what they add makes its state stale.
  const RpcEnv fresh({.brokers = {broker_address}, .ask_timeout = Process::patience, .log = no_log});
  callers->add_through(fresh);
  frozen.signal(SIGCONT);
  settle({"a", "b", "c"});
  check(true, 1);
}

TEST_F(Hosts, ThatAreCutOffFromTheStoreAreSupersededAndComeBack) {
  const std::string store = any.emplace(Engine::etcd).uri();
  proxy.forward_to(any->etcd->address());
  start_host("a", "etcd://" + proxy.address(), short_lease());
  start_others(store, short_lease());
  proxy.refuse(true);
  proxy.go_dark();
  settle({"b", "c"});
  proxy.refuse(false);
  settle({"a", "b", "c"});
  check(true);
}

TEST_F(Hosts, OnlyPauseWhenEtcdLosesAMemberAndRecoverAloneWhenAllOfItWasAway) {
  const std::string store = etcd.emplace(3).uri();
  const std::size_t follower = (etcd->leader() + 1) % 3;
  start_host("a", store, short_or_full(8, 5));
  start_others(store, short_or_full(8, 5));
  const TimePoint began = now();
  etcd->kill(follower);
  settle({"a", "b", "c"});
  etcd->start(follower);
  std::ignore = etcd->call("maintenance/status", nlohmann::json::object(), follower);
  etcd->kill(etcd->leader());
  settle({"a", "b", "c"});
  figure("the longest wait of an ask while etcd lost a member and its leader", callers->longest_wait(began));

  for (std::size_t member = 0; member < 3; ++member) etcd->kill(member);
  const RpcEnv impatient({.brokers = {broker_address}, .log = no_log});
  const Selection other = impatient.select("cluster://default/counters").with_key("other");
  EXPECT_TRUE(fails(other.with_timeout(short_or_full(8s, 30s)).ask(Add{}), ErrorCode::timeout, {"etcd at"}));
  for (std::size_t member = 0; member < 3; ++member) etcd->start(member);
  settle({"a", "b", "c"});
  check(false);
}

TEST_F(Hosts, WhoseDiskIsFullSaySoAndLoseNothing) {
  const pid_t host = start_host("a", scratch / "store.db", long_lease).id();
  const RpcEnv env({.brokers = {broker_address}, .ask_timeout = Process::patience, .log = no_log});
  const Selection leo = env.select("cluster://default/counters").with_key("leo");
  EXPECT_EQ(leo.ask(Add{}).get().value, 1U);
  rlimit limit{.rlim_cur = std::filesystem::file_size(scratch / "store.db-wal") + (100 * kib),
               .rlim_max = RLIM_INFINITY};
  ASSERT_EQ(prlimit(host, RLIMIT_FSIZE, &limit, nullptr), 0);
  EXPECT_TRUE(fails(leo.ask(Add{1, 900 * kib}), ErrorCode::overloaded, {"store.db", "File too large"}));
  EXPECT_EQ(leo.ask(Add{0}).get().value, 1U);
  limit.rlim_cur = RLIM_INFINITY;
  ASSERT_EQ(prlimit(host, RLIMIT_FSIZE, &limit, nullptr), 0);
  EXPECT_EQ(leo.ask(Add{1, 900 * kib}).get().value, 2U);
}

TEST_F(Hosts, WhoseEtcdIsFullSaySoAndLoseNothing) {
  std::ignore = etcd.emplace(1, Words{"--quota-backend-bytes=3000000"}).leader();
  start_host("a", etcd->uri(), long_lease);
  const RpcEnv env({.brokers = {broker_address}, .ask_timeout = Process::patience, .log = no_log});
  const Selection leo = env.select("cluster://default/counters").with_key("leo");
  std::uint64_t value = leo.ask(Add{1, 500 * kib}).get().value;
  Result<Seen> result = leo.ask(Add{}).result();
  for (; result && value < 1000; result = leo.ask(Add{}).result()) value = result.value().value;
  ASSERT_FALSE(result);
  EXPECT_TRUE(is_error(result.error(), ErrorCode::overloaded, {"database space exceeded"}));
  EXPECT_THAT(leo.ask(Add{0}).get().value, testing::AnyOf(value, value + 1));  // etcd may apply the one that fills it.
}

double megabytes_of(const Process& process) {
  std::ifstream status(concat("/proc/", process.id(), "/status"));
  double kilobytes = 0;
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  status >> kilobytes;
  return kilobytes / 1024;
}

TEST_F(Hosts, KeepOnlyTheActiveOfManyKeysInMemoryAndLoseNoMessage) {
  const std::size_t keys = sanitized ? 3'000 : short_or_full(40'000, 1'000'000);
  for (const char* name : {"a", "b", "c"}) start_host(name, scratch / "store.db", long_lease);
  RpcEnv env({.brokers = {broker_address}, .ask_timeout = Process::patience, .log = no_log});
  const Selection counters = env.select("cluster://default/counters");
  for (std::size_t index = 0; index < 2 * keys; ++index) counters.with_key(concat(index % keys)).send(Bump{});
  std::deque<Future<Seen>> answers;
  for (std::size_t key = 0; key < keys || !answers.empty(); ++key) {
    if (key < keys) answers.push_back(counters.with_key(concat(key)).ask(Add{0}));
    if (key < keys && answers.size() < 1000) continue;
    ASSERT_EQ(answers.front().get().value, 2U);
    answers.pop_front();
  }
  EXPECT_EQ(env.flush().get(), 0U);
  for (const auto& [name, host] : hosts) figure("the peak memory of a host", megabytes_of(host), "MB", 250);
}

TEST_F(Hosts, AreShownByLsAndTopAndReachedFromTheCommandLine) {
  start_host("a", scratch / "store.db", long_lease);
  const auto askbus = [this](const Words& words) {
    return run(Words{"env", "ASKBUS_BROKER=" + broker_address, program("askbus")} + words);
  };
  EXPECT_EQ(askbus({"send", "--entity", "a/b", "cluster://default/counters", "test.Bump"}), printed(""));
  EXPECT_THAT(
      askbus({"ask", "--entity", "a/b", "cluster://default/counters", "test.Add", R"({"amount":2,"padding":0})"}).out,
      HasSubstr(R"("value":3)"));
  EXPECT_THAT(askbus({"ask", "cluster://default/counters", "test.Add"}), fails(1, "--entity"));
  EXPECT_THAT(askbus({"ask", "cluster://default/ticker", "test.Add", R"({"amount":0,"padding":0})"}).out,
              HasSubstr(R"("host":"a")"));
  EXPECT_THAT(askbus({"ls"}).out, testing::AllOf(HasSubstr("hosts counters: 256 of 256 shards, "),
                                                 HasSubstr("hosts ticker: runs the singleton")));
  EXPECT_THAT(askbus({"top", "--count", "1", "--interval", "100ms"}).out,
              testing::ContainsRegex("counters at a +256 of 256 shards"));
}

TEST(TheWalletsExample, KeepsItsMoneyFromOneRunToTheNext) {
  const Scratch scratch;
  const Words command{program("example-wallets"), scratch / "wallets.db"};
  EXPECT_EQ(run(command).out, "ada has 10\nleo has 10\nthe first host has left\nleo has 7\nmax has not that much\n");
  EXPECT_THAT(run(command).out, testing::StartsWith("ada has 20\nleo has 17\n"));
}

TEST(AHistory, ThatNoCounterCouldHaveShownIsFlawed) {
  const auto add = [](std::size_t caller, int began, int ended, std::optional<std::uint64_t> value, bool adds = true) {
    return Operation{caller, adds, TimePoint(Duration(began)), TimePoint(Duration(ended)),
                     value ? std::optional(Seen{*value, 1, "a"}) : std::nullopt};
  };
  EXPECT_EQ(flaw_in({add(0, 0, 9, 3), add(1, 1, 2, 1), add(2, 0, 0, {}), add(1, 3, 4, 2, false)}), "");
  EXPECT_THAT(flaw_in({add(0, 0, 1, 1), add(1, 2, 3, 1)}), HasSubstr("two adds"));
  EXPECT_THAT(flaw_in({add(0, 0, 1, 1), add(1, 2, 3, 0, false)}), HasSubstr("has seen less"));
  EXPECT_THAT(flaw_in({add(0, 0, 9, 2), add(0, 1, 9, 1)}), HasSubstr("order"));
  EXPECT_THAT(flaw_in({add(0, 0, 1, 2)}), HasSubstr("nobody has added"));
  EXPECT_THAT(flaw_in({add(0, 0, 1, 2), add(1, 2, 3, {})}), HasSubstr("has seen less"));
}

}  // namespace
}  // namespace askbus::test::entities::faults_test
