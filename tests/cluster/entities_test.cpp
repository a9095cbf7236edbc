// Entities and singletons, with their hosts and callers in one process.
#include <gmock/gmock.h>

#include <future>
#include <latch>

#include "cluster/counter.hpp"
#include "cluster/stores.hpp"
#include "placement.hpp"
#include "stores/sqlite_database.hpp"
#include "support/bus.hpp"
#include "support/errors.hpp"
#include "support/full.hpp"

namespace askbus::test::entities::entities_test {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;

/// Has a Puppet do what the test has set under that name.
struct Do {
  std::string what;
  using Reply = std::string;
  ASKBUS_MESSAGE("test.Do", what);
};

struct Later {
  using Reply = std::uint64_t;
  ASKBUS_MESSAGE("test.Later");
};

struct SlowBump {
  ASKBUS_MESSAGE("test.SlowBump");
};

/// Stashed until the next Unlock.
struct LockedBump {
  ASKBUS_MESSAGE("test.LockedBump");
};

struct Unlock {
  ASKBUS_MESSAGE("test.Unlock");
};

/// Answered by a timer.
struct Soon {
  using Reply = std::uint64_t;
  ASKBUS_MESSAGE("test.Soon");
};

struct Never {
  using Reply = int;
  ASKBUS_MESSAGE("test.Never");
};

struct Puppet;
using Tricks = std::map<std::string, std::function<Task<std::string>(Puppet&)>>;

struct Puppet : Counter {
  using Handles = Messages<Add, Bump, Do, Later, SlowBump, LockedBump, Unlock, Soon, Never>;
  using Counter::receive;
  using Counter::receive_and_reply;

  explicit Puppet(const Tricks* its_tricks) : tricks(*its_tricks) {}

  Task<std::string> receive_and_reply(Do request) { return tricks.at(request.what)(*this); }
  void receive_and_reply(Later /*request*/, Responder<std::uint64_t> responder) {
    helper = std::jthread([responder, value = ++state().value] { responder.reply(value); });
  }
  Task<void> receive(SlowBump /*bump*/) {
    co_await delay(20ms);
    ++state().value;
  }
  void receive(LockedBump bump) { is_locked ? void(stash(bump)) : void(++state().value); }
  void receive(Unlock /*unlock*/) {
    is_locked = false;
    unstash_all();
  }
  void receive_and_reply(Soon /*request*/, Responder<std::uint64_t> responder) {
    schedule_once(50ms, [this, responder] { responder.reply(++state().value); });
  }
  void receive_and_reply(Never /*request*/, Responder<int> responder) { unanswered.push_back(std::move(responder)); }
  void on_stop() { state().value += at_stop; }

  const Tricks& tricks;
  std::uint64_t at_stop = 0;
  bool is_locked = true;
  std::vector<Responder<int>> unanswered;
  std::jthread helper;
};

/// While it lasts, nobody can write to the store.
class WriteLock {
 public:
  explicit WriteLock(const std::string& file) : database_(file) { database_.run("BEGIN IMMEDIATE"); }

 private:
  cluster::SqliteDatabase database_;
};

/// It is to move when h1 joins h0.
std::vector<std::string> keys_of_a_shard_for_h1(std::size_t count) {
  const cluster::Store::Topology both{.offers = {{1, {"h0"}}, {2, {"h1"}}}};
  std::size_t shard = 0;
  while (cluster::preferred_host(both, "puppets", shard) != 2) ++shard;
  std::vector<std::string> keys;
  for (int number = 0; keys.size() < count; ++number) {
    if (stable_hash(concat(number)) % cluster::entity_shards == shard) keys.push_back(concat(number));
  }
  return keys;
}

/// By whether the caller is in an env of its own.
class Entities : public testing::TestWithParam<bool> {
 protected:
  struct Host {
    std::unique_ptr<RpcEnv> env;
    std::optional<Cluster> cluster = {};
  };

  Host& start_host(const EntityOptions& options = {}) {
    Host& host = hosts.emplace_back();
    host.env = bus.env({.name = concat("h", hosts.size() - 1),
                        .ask_timeout = Process::patience,
                        .shutdown_timeout = Process::patience});
    if (hosts.size() == 1) first_env = host.env.get();
    host.cluster.emplace(*host.env, ClusterOptions{.store = store.uri(), .lease = 200s});
    host.cluster->host<Puppet>("puppets", options, &tricks);
    return host;
  }

  RpcEnv& caller() { return GetParam() ? *client : *first_env; }
  Selection entity(std::string_view key) { return caller().select("cluster://default/puppets").with_key(key); }
  std::uint64_t add(std::string_view key, std::uint64_t amount) { return entity(key).ask<Add>(amount, 0U).get().value; }

  static Inspection::Entities hosted(const Host& host) {
    return host.env->select("/system/inspect").ask(Inspect{0}).get().entities->front();
  }

  std::uint64_t stored(std::string_view key) {
    const std::optional<std::string> state =
        store.open()->load(std::array{cluster::Store::Row{"puppets", key}}).front();
    return state ? RawMessage{"", *state}.as<Count>().value : 0;
  }

  AnyStore store{Engine::sqlite};
  Bus bus;
  Tricks tricks;
  std::unique_ptr<RpcEnv> client = bus.env({.ask_timeout = Process::patience});
  std::deque<Host> hosts;
  RpcEnv* first_env = nullptr;
};

INSTANTIATE_TEST_SUITE_P(, Entities, testing::Bool(), [](const auto& test) { return test.param ? "remote" : "local"; });

TEST_P(Entities, EachKeyIsAnyTextAndHasStateOfItsOwn) {
  tricks["key"] = [](Puppet& self) -> Task<std::string> { co_return std::string(self.key()); };
  start_host();
  std::uint64_t amount = 0;
  for (const std::string& key :
       {""s, "."s, "a"s, "a/"s, "a/b"s, "*"s, "%41"s, "A"s, "\0\xff"s, std::string(255, '/')}) {
    ++amount;
    EXPECT_EQ(add(key, amount), amount);
    EXPECT_EQ(entity(key).ask<Do>("key").get(), key);
    EXPECT_EQ(stored(key), amount);
  }
  EXPECT_TRUE(fails(entity(std::string(256, 'k')).ask(Add{}), ErrorCode::too_large, {"at most 255 bytes"}));
  EXPECT_TRUE(
      fails(caller().select("cluster://default/puppets").ask(Add{}), ErrorCode::invalid_argument, {"with_key"}));
}

TEST_P(Entities, NoReplyLeavesBeforeTheStateThatItSawIsStored) {
  std::promise<void> has_run;
  tricks["last"] = [&has_run](Puppet&) {
    has_run.set_value();
    return []() -> Task<std::string> { co_return ""; }();
  };
  start_host();
  add("leo", 0);
  add("idle", 0);
  std::optional<WriteLock> lock(store.uri());
  const auto write = entity("leo").ask(Add{1});
  const auto read = entity("leo").ask(Add{0});
  const auto responded = entity("leo").ask(Later{});
  const auto last = entity("leo").ask<Do>("last");
  has_run.get_future().wait();
  EXPECT_EQ(add("idle", 0), 0U);
  EXPECT_FALSE(write.ready() || read.ready() || responded.ready() || last.ready());
  lock.reset();
  EXPECT_EQ(write.get().value, 1U);
  EXPECT_EQ(read.get().value, 1U);
  EXPECT_EQ(responded.get(), 2U);
  EXPECT_EQ(stored("leo"), 2U);
}

TEST_P(Entities, AHandlerCanWaitUntilItsStateIsStored) {
  static std::function<std::uint64_t()> look;
  look = [this] { return stored("leo"); };
  tricks["sure"] = [](Puppet& self) -> Task<std::string> {
    self.state().value = 7;
    co_await self.stored();
    co_return concat(look());
  };
  start_host();
  EXPECT_EQ(entity("leo").ask<Do>("sure").get(), "7");
}

TEST_P(Entities, AFlushWaitsUntilSendsAreStoredAndOneThatNoHandlerTakesIsADeadLetter) {
  start_host();
  for (int count = 0; count < 30'000; ++count) entity("leo").send(Bump{});
  EXPECT_EQ(caller().flush().get(), 0U);
  EXPECT_EQ(stored("leo"), 30'000U);
  entity("leo").send("nonsense");
  EXPECT_EQ(caller().flush().get(), 1U);
}

TEST_P(Entities, AFlushWaitsForTheEndOfAHandlerThatIsACoroutine) {
  start_host();
  entity("leo").send(SlowBump{});
  EXPECT_EQ(caller().flush().get(), 0U);
  EXPECT_EQ(stored("leo"), 1U);
}

TEST_P(Entities, OneThatHasStashedMessagesIsNotIdle) {
  const Host& host = start_host({.idle = 1ms});
  entity("leo").send(LockedBump{});
  add("leo", 0);
  add("other", 0);
  wait_until([&] { return hosted(host).active < 2; });
  entity("leo").send(Unlock{});
  EXPECT_EQ(caller().flush().get(), 0U);
  EXPECT_EQ(stored("leo"), 1U);
}

TEST_P(Entities, AHandlerWhoseChangeIsUndoneWhileItWaitsReportsNoSuccess) {
  tricks["grow"] = [](Puppet& self) -> Task<std::string> {
    self.state().padding.assign(2 * max_state_size, 'x');
    co_await self.delay(1h);
    co_return "grown";
  };
  start_host();
  add("leo", 3);
  EXPECT_TRUE(fails(entity("leo").ask<Do>("grow"), ErrorCode::too_large, {"state is as it was"}));
  EXPECT_EQ(add("leo", 0), 3U);
}

TEST_P(Entities, AShutdownWaitsForAResponder) {
  const Host& host = start_host();
  const auto answer = entity("leo").ask(Soon{});
  add("leo", 0);
  host.env->shutdown();
  EXPECT_EQ(answer.get(), 1U);
}

TEST_P(Entities, ACrashUndoesWhatItsHandlerHasChangedAndARefusalDoesNot) {
  tricks["crash"] = [](Puppet& self) -> Task<std::string> {
    if (++self.state().value > 0) throw std::runtime_error("oops");
    co_return "";
  };
  tricks["refuse"] = [](Puppet& self) -> Task<std::string> {
    if (++self.state().value > 0) throw Refusal("no", "never");
    co_return "";
  };
  start_host();
  entity("leo").send(Bump{});
  EXPECT_TRUE(fails(entity("leo").ask<Do>("crash"), ErrorCode::handler_failed, {"oops"}));
  EXPECT_EQ(add("leo", 0), 1U);
  EXPECT_TRUE(fails(entity("leo").ask<Do>("refuse"), ErrorCode::refused));
  EXPECT_EQ(stored("leo"), 2U);
}

TEST_P(Entities, AStateOverTheLimitIsRefusedAndUndone) {
  start_host();
  EXPECT_EQ(entity("leo").ask(Add{1, max_state_size - 100}).get().value, 1U);
  EXPECT_TRUE(fails(entity("leo").ask(Add{1, 100}), ErrorCode::too_large, {"state is as it was", "1 MiB"}));
  EXPECT_EQ(add("leo", 1), 2U);
}

TEST_P(Entities, StoredStateThatDoesNotFitIsAnErrorAndIsKept) {
  const std::string wrong = RawMessage::from(std::map<std::string, std::string>{{"value", "text"}}).bytes;
  const auto raw = store.open();
  ASSERT_TRUE(raw->commit(raw->grant(100s), std::array{cluster::Store::Row{"puppets", "leo", wrong}}));
  start_host();
  for (int round = 0; round < 2; ++round)
    EXPECT_TRUE(fails(entity("leo").ask(Add{}), ErrorCode::bad_message, {"stored state does not fit", "\"value\""}));
  EXPECT_EQ(raw->load(std::array{cluster::Store::Row{"puppets", "leo"}}).front(), wrong);
  EXPECT_EQ(add("ada", 1), 1U);
}

TEST_P(Entities, ThoseThatAreIdleLeaveMemoryAndLoseNoMessage) {
  const Host& host = start_host({.idle = 1ms});
  const std::size_t keys = sanitized ? 300 : 3000;
  for (std::uint64_t round = 1; round <= 6; ++round) {
    for (std::size_t key = 0; key < keys; ++key) entity(concat(key)).send(Bump{});
    std::vector<Future<Seen>> answers;
    while (answers.size() < keys) answers.push_back(entity(concat(answers.size())).ask(Add{1}));
    for (const Future<Seen>& each : answers) ASSERT_EQ(each.get().value, 2 * round);
  }
  wait_until([&] { return hosted(host).active == 0; });
}

TEST_P(Entities, OneThatStopsItselfIsFollowedByAnotherWithWhatItsOnStopHasStored) {
  tricks["stop"] = [](Puppet& self) -> Task<std::string> {
    self.at_stop = 10;
    self.stop(self.self());
    co_return "";
  };
  start_host();
  for (std::uint64_t round = 1; round <= 20; ++round) {
    entity("leo").ask<Do>("stop").get();
    EXPECT_EQ(add("leo", 1), 11 * round);
  }
}

TEST_P(Entities, MessagesKeepTheirOrderWhileHostsComeAndGo) {
  start_host();
  std::atomic<std::uint64_t> rounds = 0;
  std::jthread load([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++rounds) {
      std::vector<Future<Seen>> answers;
      for (std::size_t index = 0; index < 200; ++index) {
        entity(concat(index % 50)).send(Bump{});
        answers.push_back(entity(concat(index % 50)).ask(Add{1}));
      }
      for (std::size_t index = 0; index < answers.size(); ++index) {
        const Result<Seen> seen = answers[index].result();
        ASSERT_TRUE(seen) << seen.error().what();
        ASSERT_EQ(seen.value().value, (8 * rounds) + (2 * (index / 50 + 1)));
      }
    }
  });
  for (int round = 0; round < short_or_full(4, 40); ++round) {
    Host& guest = start_host();
    wait_until([&] { return hosted(guest).active > 0; });
    round % 2 == 0 ? guest.cluster.reset() : guest.env.reset();
    wait_until([&] { return hosted(hosts.front()).shards.size() == cluster::entity_shards; });
  }
}

TEST_P(Entities, OneThatIsBusyHoldsUpNoOtherOfItsShardWhenThatShouldMove) {
  static Promise<>* release = nullptr;
  Promise<> promise;
  release = &promise;
  tricks["wait"] = [](Puppet&) -> Task<std::string> {
    co_await release->future();
    co_return "done";
  };
  const std::vector<std::string> keys = keys_of_a_shard_for_h1(2);
  start_host();
  add(keys[0], 0);
  const auto busy = entity(keys[0]).ask<Do>("wait");
  const auto behind = entity(keys[0]).ask(Add{});
  start_host();
  wait_until([&] { return hosted(hosts.back()).shards.size() > 64; });
  EXPECT_EQ(add(keys[1], 1), 1U);
  EXPECT_FALSE(busy.ready());
  promise.set_value();
  EXPECT_EQ(busy.get(), "done");
  EXPECT_EQ(behind.get().value, 1U);
}

TEST_P(Entities, OneThatOwesAnAnswerStillTakesThatCallersMailAfterItsShardHasFailedToMove) {
  const std::string key = keys_of_a_shard_for_h1(1).front();
  start_host();
  const auto never = entity(key).ask(Never{});
  const std::uint64_t token = entity(key).ask(Add{0}).get().token;
  start_host();
  wait_until([&] { return hosted(hosts.back()).shards.size() > 64; });
  std::vector<Future<Seen>> adds;
  while (adds.size() < 10) adds.push_back(entity(key).ask(Add{}));
  for (std::size_t index = 0; index < adds.size(); ++index) EXPECT_EQ(adds[index].get().value, index + 1);
  EXPECT_EQ(entity(key).ask(Add{0}).get().token, token);
  EXPECT_FALSE(never.ready());
  never.cancel();
}

TEST_P(Entities, AResponderHoldsOneInMemoryOnlyWhileItsCallerWaits) {
  const Host& host = start_host({.idle = 1ms});
  auto never = entity("leo").ask(Never{});
  add("leo", 0);
  for (int round = 0; round < 3; ++round) {
    add("other", 0);
    wait_until([&] { return hosted(host).active < 2; });
  }
  EXPECT_FALSE(never.ready());
  never.cancel();
  wait_until([&] { return hosted(host).active == 0; });
}

TEST_P(Entities, ThoseThatAskEachOtherLetTheirHostLeave) {
  constexpr int keys = 2000;
  static std::array<std::optional<Promise<>>, keys> releases;
  static std::atomic<int> waiting;
  tricks["pass"] = [](Puppet& self) -> Task<std::string> {
    const Selection payee = self.env().select("cluster://default/puppets").with_key(concat("payee of ", self.key()));
    const Future<void> released = releases.at(std::stoul(std::string(self.key()))).emplace().future();
    ++waiting;
    co_await released;
    const Seen seen = co_await payee.ask<Add>(1U, 0U);
    co_return concat(seen.value);
  };
  start_host();
  for (const bool shuts_down : {false, true}) {
    waiting = 0;
    Host& guest = start_host();
    wait_until([&] { return hosted(guest).shards.size() > 64; });
    std::vector<Future<std::string>> answers;
    answers.reserve(keys);
    for (int key = 0; key < keys; ++key) answers.push_back(entity(concat(key)).ask<Do>("pass"));
    wait_until([&] { return waiting == keys; });
    const std::jthread leaving([&] { shuts_down ? guest.env.reset() : guest.cluster.reset(); });
    wait_until([&] { return store.open()->read("puppets").offers.size() == 1; });
    for (auto& release : releases) std::exchange(release, std::nullopt).value().set_value();
    for (const auto& answer : answers) ASSERT_EQ(answer.get(), shuts_down ? "2" : "1");
  }
}

TEST_P(Entities, OnTheLastHostCanAskOneThatIsNotLoadedOrThatOwesThemAnAnswerWhileItLeaves) {
  static Promise<>* release = nullptr;
  static std::atomic<bool> is_waiting;
  Promise<> promise;
  release = &promise;
  is_waiting = false;
  tricks["pay"] = [](Puppet& self) -> Task<std::string> {
    const Selection all = self.env().select("cluster://default/puppets");
    const Future<int> open = all.with_key("lock").ask<Never>();
    co_await all.with_key("lock").ask<Add>(1U, 0U);
    is_waiting = true;
    co_await release->future();
    const Seen lock = co_await all.with_key("lock").ask<Add>(1U, 0U);
    const Seen fresh = co_await all.with_key("fresh").ask<Add>(1U, 0U);
    open.cancel();
    co_return concat(lock.value, fresh.value);
  };
  Host& host = start_host();
  const Future<std::string> answer = entity("payer").ask<Do>("pay");
  wait_until([] { return is_waiting.load(); });
  const std::jthread leaving([&] { host.cluster.reset(); });
  wait_until([&] { return store.open()->read("puppets").offers.empty(); });
  promise.set_value();
  EXPECT_EQ(answer.get(), "21");
}

TEST_P(Entities, AnAskWaitsForAnOwnerWithinItsDeadline) {
  start_host();
  const Selection leo = entity("leo");
  EXPECT_EQ(leo.ask(Add{}).get().value, 1U);
  hosts.front().cluster.reset();
  wait_until([&] { return leo.identify().get().empty(); });
  EXPECT_TRUE(fails(leo.with_timeout(20ms).ask(Add{}), ErrorCode::timeout, {"no owner", "no host"}));
  const auto waiting = leo.ask(Add{});
  leo.send(Bump{});
  start_host();
  EXPECT_EQ(waiting.get().value, 2U);
  EXPECT_EQ(leo.ask(Add{}).get().value, 4U);
}

TEST_P(Entities, AShutdownAnswersWhatWasQueuedAndStoresIt) {
  std::latch began(1);
  tricks["slow"] = [&began](Puppet& self) {
    began.count_down();
    return [](Puppet& puppet) -> Task<std::string> {
      puppet.at_stop = 10;
      co_await puppet.delay(20ms);
      co_return concat(++puppet.state().value);
    }(self);
  };
  const Host& host = start_host();
  const auto answer = entity("leo").ask<Do>("slow");
  began.wait();
  host.env->shutdown();
  EXPECT_EQ(host.env->await_termination(), 0U);
  EXPECT_EQ(answer.get(), "1");
  EXPECT_EQ(stored("leo"), 11U);
  EXPECT_THAT(store.open()->read("puppets").holders, testing::IsEmpty());
}

TEST_P(Entities, ASingletonRunsUnaskedStaysWithItsHostAndMovesWithItsState) {
  struct Boss : Counter {
    explicit Boss(std::atomic<int>* its_count) : count(*its_count) { EXPECT_EQ(++count, 1); }
    void on_stop() { --count; }
    std::atomic<int>& count;
  };
  std::atomic<int> running = 0;
  start_host();
  start_host().cluster->singleton<Boss>("boss", &running);
  wait_until([&] { return running == 1; });
  const Selection boss = caller().select("cluster://default/boss");
  const Seen first = boss.ask(Add{}).get();
  for (int count = 0; count < 3; ++count) start_host().cluster->singleton<Boss>("boss", &running);
  wait_until([&] { return store.open()->read("boss").offers.size() == 4; });
  EXPECT_EQ(boss.ask(Add{}).get().token, first.token);

  hosts[1].cluster.reset();
  const Seen next = boss.ask(Add{}).get();
  EXPECT_EQ(next.value, 3U);
  EXPECT_GT(next.token, first.token);
  hosts.clear();
}

TEST(AnEntity, ThatSetupEndpointMakesWorksWithoutAStore) {
  RpcEnv env;
  const RpcEndpointRef counter = env.setup_endpoint<Counter>("leo");
  counter.send(Bump{});
  EXPECT_EQ(counter.ask(Add{}).get().value, 2U);
}

TEST(ACluster, RefusesBadSettingsAndANameThatIsTaken) {
  const AnyStore store(Engine::sqlite);
  RpcEnv env;
  EXPECT_TRUE(
      throws([&] { Cluster(env, {.store = store.uri(), .lease = 1s}); }, ErrorCode::invalid_argument, {"lease"}));
  Cluster cluster(env, {.store = store.uri()});
  cluster.host<Counter>("counters");
  EXPECT_TRUE(throws([&] { cluster.host<Counter>("counters"); }, ErrorCode::name_taken));
  EXPECT_TRUE(throws([&] { cluster.host<Counter>("a/b"); }, ErrorCode::invalid_argument));
  EXPECT_EQ(env.select("cluster://default/counters").with_key("leo").ask(Add{}).get().value, 1U);
}

}  // namespace
}  // namespace askbus::test::entities::entities_test
