#include <askbus/testkit.hpp>

#include <gmock/gmock.h>

#include <deque>
#include <latch>
#include <ranges>
#include <set>
#include <thread>

#include "support/bus.hpp"

namespace askbus::test::service_test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

constexpr std::string_view work = "cluster://default/work";

struct Who {
  using Reply = std::string;
  ASKBUS_MESSAGE("test.Who");
};

struct Linger {
  Duration time;
  using Reply = std::string;
  ASKBUS_MESSAGE("test.Linger", time);
};

struct Keep {
  using Reply = void;
  ASKBUS_MESSAGE("test.Keep");
};

struct Tally {
  int number = 0;
  ASKBUS_MESSAGE("test.Tally", number);
};

struct AskOwnService {
  using Reply = std::string;
  ASKBUS_MESSAGE("test.AskOwnService");
};

struct Member;

/// Runs in a member's turn.
struct Do {
  std::function<void(Member&)> action;
  using Reply = void;
};

struct Member : RpcEndpoint {
  using Handles = Messages<Who, Linger, Keep, Tally, AskOwnService, Do>;

  explicit Member(int slowness = 1) : slowness(slowness) {}

  Task<> on_start() { co_await join("work"); }

  std::string receive_and_reply(Who /*who*/) const { return env().name() + "/" + self().name(); }
  Task<std::string> receive_and_reply(Linger linger) {
    co_await delay(slowness * linger.time);
    co_return self().name();
  }
  void receive_and_reply(Keep /*keep*/, Responder<void> responder) { kept.push_back(std::move(responder)); }
  void receive(Tally message) {
    ++tally;
    numbers.push_back(message.number);
  }
  Task<std::string> receive_and_reply(AskOwnService /*ask*/) { co_return co_await select(work).ask<Who>(); }
  void receive_and_reply(const Do& request) { request.action(*this); }

  int slowness;
  int tally = 0;
  std::vector<int> numbers;
  std::vector<Responder<void>> kept;
};

void in_turn(const RpcEndpointRef& member, std::function<void(Member&)> action) {
  member.ask(Do{std::move(action)}).get();
}

/// Returns once it has joined, since mail waits for on_start().
RpcEndpointRef add_member(RpcEnv& env, EndpointOptions options, int slowness = 1) {
  auto member = env.setup_endpoint<Member>(std::move(options), slowness);
  in_turn(member, [](Member&) {});
  return member;
}

int tally_of(const RpcEndpointRef& member) {
  int tally = 0;
  in_turn(member, [&](Member& self) { tally = self.tally; });
  return tally;
}

Error error_of(const auto& future) { return future.result().error(); }

TEST(Service, WithNoMemberAnAskFailsAtOnceAndASendIsADeadLetter) {
  const Bus bus;
  const auto caller = bus.env();
  const Error error = error_of(caller->select(work).with_timeout(1h).ask(Who{}));
  EXPECT_EQ(error.code(), ErrorCode::not_found);
  EXPECT_FALSE(error.may_have_run());
  EXPECT_STREQ(error.what(), "ask test.Who to cluster://default/work: the service has no member");

  caller->flush().get();
  caller->select(work).send(Tally{});
  EXPECT_EQ(caller->flush().get(), 1);
}

TEST(Service, AnotherClustersNameFindsNothingAndSaysWhichClusterThisIs) {
  const Bus bus({.cluster = "east", .reconnect_grace = {}});
  const auto env = bus.env({.name = "a"});
  add_member(*env, {.name = "m"});

  EXPECT_EQ(env->select("cluster://east/work").ask(Who{}).get(), "a/m");
  const Error error = error_of(env->select(work).ask(Who{}));
  EXPECT_EQ(error.code(), ErrorCode::not_found);
  EXPECT_THAT(error.what(), HasSubstr(R"(the broker's cluster is "east", not "default")"));
}

TEST(Service, MalformedNamesAreRefused) {
  testkit::TestEnv env;
  for (const char* uri : {"cluster://default", "cluster:///work", "cluster://default/", "cluster://default/a/b",
                          "cluster://default/w*"}) {
    EXPECT_THAT([&] { (void)env.select(uri); }, testing::ThrowsMessage<Error>(HasSubstr(uri)));
  }
  EXPECT_THROW((void)env.select("/user/a").with_key("k"), Error);
  in_turn(add_member(env, {.name = "m"}), [](Member& self) { EXPECT_THROW(self.join("w*"), Error); });
}

TEST(Service, AnAskGoesToTheMemberWithTheFewestInFlight) {
  const Bus bus;
  const auto a = bus.env({.name = "a"});
  const auto b = bus.env({.name = "b"});
  const auto caller = bus.env();
  const Selection service = caller->select(work);
  add_member(*a, {.name = "m"});
  const Future<void> kept = service.ask(Keep{});
  caller->flush().get();

  add_member(*b, {.name = "m"});
  for (int i = 0; i < 10; ++i) EXPECT_EQ(service.ask(Who{}).get(), "b/m");

  kept.cancel();
  std::set<std::string> answered;
  for (int i = 0; i < 10; ++i) answered.insert(service.ask(Who{}).get());
  EXPECT_THAT(answered, ElementsAre("a/m", "b/m"));
}

TEST(Service, OneSlowMemberInFourCostsLittleOfWhatTheyCanDoTogether) {
  testkit::TestEnv env({.log = no_log});
  for (const char* name : {"a", "b", "c"}) add_member(env, {.name = name});
  add_member(env, {.name = "slow"}, 10);

  int answered = 0;
  const std::function<void()> ask = [&] {
    env.select(work).ask(Linger{1ms}).then([&](const Result<std::string>& result) {
      if (!result) return;
      ++answered;
      ask();
    });
  };
  for (int i = 0; i < 16; ++i) ask();
  env.advance(1s);
  EXPECT_GE(answered, 3100 * 95 / 100);
  env.shutdown();
  env.await_termination();
}

TEST(Service, SendsTakeTurnsAndPassOverAMemberThatIsFull) {
  testkit::TestEnv env({.inbox_limit = {.messages = 5, .bytes = mib}});
  const auto a = add_member(env, {.name = "a"});
  const auto b = add_member(env, {.name = "b"});
  for (int i = 0; i < 8; ++i) env.select(work).send(Tally{});
  EXPECT_EQ(tally_of(a), 4);
  EXPECT_EQ(tally_of(b), 4);

  const auto busy = a.with_timeout(2h).ask(Linger{1h});
  env.run();
  for (int i = 0; i < 100; ++i) env.select(work).send(Tally{});
  EXPECT_EQ(tally_of(b), 4 + 95);
  busy.get();
  EXPECT_EQ(tally_of(a), 4 + 5);
}

TEST(Service, EveryCallerMapsAKeyAlikeAndAJoinMovesKeysOnlyToTheNewcomer) {
  const Bus bus;
  const auto a = bus.env({.name = "a"});
  auto b = bus.env({.name = "b"});
  const auto caller = bus.env();
  const auto owners = [](const RpcEnv& env) {
    std::vector<std::string> found(90);
    for (std::size_t key = 0; key < found.size(); ++key)
      found[key] = env.select(work).with_key(std::to_string(key)).ask(Who{}).get();
    return found;
  };
  add_member(*a, {.name = "1"});
  add_member(*a, {.name = "2"});
  const auto before = owners(*caller);
  EXPECT_EQ(owners(*a), before);

  add_member(*b, {.name = "1"});
  const auto after = owners(*caller);
  for (std::size_t key = 0; key < before.size(); ++key) EXPECT_THAT(after[key], testing::AnyOf(before[key], "b/1"));
  for (const char* owner : {"a/1", "a/2", "b/1"}) EXPECT_GE(std::ranges::count(after, owner), 15);

  b = nullptr;
  EXPECT_EQ(owners(*caller), before);
  b = bus.env({.name = "b"});
  add_member(*b, {.name = "1"});
  EXPECT_EQ(owners(*caller), after);
}

TEST(Service, JoinsAndLeavesCanBeObserved) {
  const Bus bus;
  const auto a = bus.env();
  const auto caller = bus.env();
  const Selection service = caller->select(work);
  EXPECT_THAT(service.identify().get(), IsEmpty());
  EXPECT_EQ(error_of(service.with_timeout(1ms).next_change({})).code(), ErrorCode::timeout);

  const auto change = service.next_change({});
  const auto first = add_member(*a, {.name = "first"});
  EXPECT_THAT(change.get(), ElementsAre(first));
  const auto second = add_member(*a, {.name = "second"});
  EXPECT_THAT(service.next_change({first}).get(), ElementsAre(first, second));

  in_turn(first, [](Member& self) { self.leave("work"); });
  EXPECT_THAT(service.next_change({second, first}).get(), ElementsAre(second));
  a->stop(second);
  EXPECT_THAT(service.next_change({second}).get(), IsEmpty());
}

TEST(Service, ARestartKeepsTheMembership) {
  testkit::TestEnv env({.name = "e", .log = no_log});
  const auto member = add_member(env, {.name = "m", .supervision = Supervision{.directive = Directive::restart}});
  const auto change = env.select(work).next_change({member});
  EXPECT_THROW(in_turn(member, [](Member&) { throw std::runtime_error("crash"); }), Error);
  EXPECT_EQ(env.select(work).ask(Who{}).get(), "e/m");
  EXPECT_FALSE(change.ready());
}

TEST(Service, AsksQueuedAtAMemberThatStopsMoveAndAreNoDeadLettersOfTheCaller) {
  const Bus bus;
  const auto a = bus.env({.name = "a"});
  const auto b = bus.env({.name = "b"});
  const auto caller = bus.env();
  const auto leaver = add_member(*a, {.name = "m", .own_thread = true});
  std::latch blocked(1);
  std::latch release(1);
  const auto blocking = leaver.ask(Do{[&](Member&) { blocked.count_down(), release.wait(); }});
  blocked.wait();

  std::vector<Future<std::string>> asks(20);
  for (auto& ask : asks) ask = caller->select(work).ask(Who{});
  caller->flush().get();
  add_member(*b, {.name = "m"});
  a->stop(leaver);
  release.count_down();

  for (const auto& ask : asks) EXPECT_EQ(ask.get(), "b/m");
  EXPECT_EQ(caller->stats().dead_letters, 0);
  blocking.get();
}

TEST(Service, AnAskThatMayHaveRunIsNotMoved) {
  testkit::TestEnv env;
  const auto first = add_member(env, {.name = "first"});
  const auto ask = env.select(work).ask(Linger{1s});
  env.run();
  add_member(env, {.name = "second"});
  env.stop(first);
  EXPECT_TRUE(error_of(ask).may_have_run());
}

TEST(Service, AnAskThatNoMemberIsLeftForIsOneDeadLetterWithItsMessage) {
  testkit::TestEnv env;
  testkit::Probe<> probe(env);
  probe.watch_dead_letters();
  const auto a = add_member(env, {.name = "a"});
  const auto b = add_member(env, {.name = "b"});
  const auto ask = env.select(work).ask(Who{});
  env.stop(a);
  env.stop(b);

  EXPECT_EQ(error_of(ask).code(), ErrorCode::not_found);
  const DeadLetter letter = probe.expect_dead_letter();
  EXPECT_EQ(letter.target, work);
  EXPECT_EQ(letter.message, RawMessage::from(Who{}));
  probe.expect_nothing(1s);
}

TEST(Service, MembersAreReplacedOneByOneUnderLoadAndNoAskFails) {
  const Bus bus;
  std::deque<std::pair<std::unique_ptr<RpcEnv>, RpcEndpointRef>> members;
  const auto add = [&] {
    auto env = bus.env();
    auto member = add_member(*env, {.name = "m"});
    members.emplace_back(std::move(env), std::move(member));
  };
  for (int i = 0; i < 3; ++i) add();
  const auto caller = bus.env();

  std::atomic<int> rounds = 0;
  std::jthread load([&](const std::stop_token& stop) {
    std::vector<Future<std::string>> asks(64);
    while (!stop.stop_requested()) {
      for (auto& ask : asks) ask = caller->select(work).ask(Who{});
      for (const auto& ask : asks) {
        if (const auto result = ask.result(); !result) ADD_FAILURE() << result.error().what();
      }
      ++rounds;
      rounds.notify_all();
    }
  });
  for (int turn = 0; turn < 15; ++turn) {
    add();
    rounds.wait(rounds);
    auto& [env, member] = members.front();
    if (turn % 3 == 0) env->stop(member);
    if (turn % 3 == 1) env->graceful_stop(member, 60s).get();
    members.pop_front();
  }
  load = {};
  EXPECT_EQ(caller->stats().dead_letters, 0);
}

/// Has its numbers put in a shared list as it stops.
struct Recorder : Member {
  using Lists = std::deque<std::vector<int>>;
  explicit Recorder(std::vector<int>* list) : list(list) {}
  void on_stop() { *list = numbers; }
  std::vector<int>* list;
};

TEST(Service, MembersAreReplacedOneByOneUnderLoadAndEverySendRunsOnceAndAKeysInOrder) {
  Recorder::Lists lists;
  const Bus bus;
  std::deque<std::pair<std::unique_ptr<RpcEnv>, RpcEndpointRef>> members;
  const auto add = [&] {
    auto env = bus.env();
    auto member = env->setup_endpoint<Recorder>("m", &lists.emplace_back());
    in_turn(member, [](Member&) {});
    members.emplace_back(std::move(env), std::move(member));
  };
  for (int i = 0; i < 2; ++i) add();
  const auto caller = bus.env({.stall_timeout = 1h});

  std::atomic<int> sent = 0;
  std::jthread load([&](const std::stop_token& stop) {
    const std::array targets{caller->select(work), caller->select(work).with_key("k")};
    for (; !stop.stop_requested(); ++sent) {
      targets.at(sent % 2).send(Tally{sent});
      if (sent % 64 == 0) caller->flush().get();
      sent.notify_all();
    }
  });
  for (int turn = 0; turn < 20; ++turn) {
    add();
    sent.wait(sent);
    auto& [env, member] = members.front();
    if (turn % 2 == 0) env->graceful_stop(member, 60s).get();
    members.pop_front();
  }
  load = {};
  caller->flush().get();
  EXPECT_EQ(caller->stats().dead_letters, 0);
  members.clear();

  std::multiset<int> all;
  for (const std::vector<int>& numbers : lists) {
    auto with_the_key = numbers | std::views::filter([](int number) { return number % 2 == 1; });
    EXPECT_TRUE(std::ranges::is_sorted(with_the_key));
    all.insert(numbers.begin(), numbers.end());
  }
  EXPECT_EQ(all.size(), sent);
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), sent);
}

TEST(Service, EveryEnvSeesTheMembersInTheOrderThatTheyJoinedAlsoAfterARestart) {
  Bus bus({.reconnect_grace = 2s});
  std::vector<std::unique_ptr<RpcEnv>> envs;
  std::vector<RpcEndpointRef> members;
  for (const char* name : {"c", "a", "b"})
    members.push_back(add_member(*envs.emplace_back(bus.env({.name = name})), {.name = "m"}));
  for (const auto& env : envs) EXPECT_EQ(env->select(work).identify().get(), members);
  bus.stop();
  bus.start();
  EXPECT_EQ(bus.env()->select(work).identify().get(), members);
}

TEST(Service, AKeyWaitsForTheWholeListOfAYoungBrokerAndTheRestDoNot) {
  const Bus bus({.reconnect_grace = 1h});
  const auto a = bus.env({.name = "a"});
  add_member(*a, {.name = "m"});
  const auto caller = bus.env();
  EXPECT_EQ(caller->select(work).ask(Who{}).get(), "a/m");
  EXPECT_EQ(caller->wait_for_endpoint(work, 60s).name(), "m");
  const Error error = error_of(caller->select(work).with_key("k").with_timeout(200ms).ask(Who{}));
  EXPECT_EQ(error.code(), ErrorCode::timeout);
  EXPECT_FALSE(error.may_have_run());
}

struct Broken : RpcEndpoint {
  using Handles = Messages<Linger>;
  explicit Broken(const bool* mended) : mended(*mended) {}
  void on_start() { join("work"); }
  std::string receive_and_reply(Linger /*linger*/) const {
    return mended ? "mended" : throw std::runtime_error("no device");
  }
  const bool& mended;
};

TEST(Service, AMemberThatFailsFastIsPassedOverAndTriedAgain) {
  bool mended = false;
  std::map<std::string, int> outcomes;
  testkit::TestEnv env({.log = no_log});
  for (const char* name : {"a", "b", "c"}) add_member(env, {.name = name});
  env.setup_endpoint<Broken>("broken", &mended);
  env.run();
  const auto ask_in_rounds = [&](int rounds) {
    for (outcomes.clear(); rounds > 0; --rounds) {
      std::vector<Future<std::string>> asks(8);
      for (auto& ask : asks) ask = env.select(work).ask(Linger{20ms});
      for (const auto& ask : asks) {
        const auto result = ask.result();
        ++outcomes[result ? result.value() : "failed"];
      }
    }
  };
  ask_in_rounds(200);
  EXPECT_THAT(outcomes["failed"], testing::AllOf(testing::Ge(7), testing::Le(12)));
  mended = true;
  ask_in_rounds(200);
  EXPECT_GT(outcomes["mended"], 100);
}

struct OldWho {
  int gone = 0;
  using Reply = std::string;
  ASKBUS_MESSAGE("test.Who", gone);
};

/// It has no handler for Linger, and wants a field that Who no longer has.
struct Outdated : RpcEndpoint {
  using Handles = Messages<OldWho>;
  Task<> on_start() { co_await join("work"); }
  static std::string receive_and_reply(OldWho /*who*/) { return "outdated"; }
};

TEST(Service, AnAskMovesFromAMemberThatCannotTakeItsTypeOrBody) {
  const Bus bus;
  const auto old = bus.env();
  const auto caller = bus.env();
  for (RpcEnv* env : {old.get(), caller.get()}) env->setup_endpoint<Outdated>("m").ask(OldWho{}).get();
  EXPECT_EQ(error_of(caller->select(work).ask(Linger{})).code(), ErrorCode::unhandled);
  EXPECT_EQ(error_of(caller->select(work).ask(Who{})).code(), ErrorCode::bad_message);

  const auto upgraded = bus.env({.name = "new"});
  add_member(*upgraded, {.name = "m"});
  caller->flush().get();
  for (int i = 0; i < 6; ++i) {
    EXPECT_EQ(caller->select(work).ask(Linger{}).get(), "m");
    EXPECT_EQ(caller->select(work).ask(Who{}).get(), "new/m");
  }
  EXPECT_EQ(caller->flush().get(), 0);
}

TEST(Service, AMemberOutlastsBrokersThatDoNotListItAndIsDroppedWhenItLeaves) {
  Bus home;
  Bus other;
  const auto a = home.env({.name = "a", .listen = "127.0.0.1:0"});
  const auto member = add_member(*a, {.name = "m"});
  const auto caller = home.env({.brokers = {other.address()}});
  const Selection service = caller->select(work);
  EXPECT_EQ(service.ask(Who{}).get(), "a/m");

  home.stop();
  other.stop();
  other.start();
  const auto b = other.env({.name = "b"});
  const auto newcomer = add_member(*b, {.name = "m"});
  EXPECT_THAT(service.next_change({member}).get(), UnorderedElementsAre(member, newcomer));

  in_turn(member, [](Member& self) { self.leave("work"); });
  EXPECT_THAT(service.next_change({member, newcomer}).get(), ElementsAre(newcomer));
}

TEST(Service, ANewCallerFindsTheMembersThroughARestartedBroker) {
  Bus bus({.reconnect_grace = 1h});
  const auto a = bus.env({.name = "a"});
  add_member(*a, {.name = "m"});
  bus.stop();
  bus.start();
  EXPECT_EQ(bus.env()->select(work).ask(Who{}).get(), "a/m");
}

TEST(Service, ACallerThatWasCutOffForLongSaysSoAndThenFindsItsMembersAgain) {
  Bus bus({.reconnect_grace = 2s});
  const auto a = bus.env({.name = "a"});
  add_member(*a, {.name = "m"});
  const auto caller = bus.env({.connect_timeout = 2s, .heartbeat = 100ms, .peer_timeout = 2s});
  const Selection service = caller->select(work);
  const auto members = service.identify().get();
  service.ask(Who{}).get();

  const auto change = service.next_change(members);
  bus.stop();
  EXPECT_THAT(change.get(), IsEmpty());
  EXPECT_EQ(error_of(service.ask(Who{})).code(), ErrorCode::unreachable);

  bus.start();
  EXPECT_EQ(service.next_change({}).get(), members);
  EXPECT_EQ(service.ask(Who{}).get(), "a/m");
}

TEST(Service, WhatIsSentJustBeforeTheEnvEndsArrives) {
  const Bus bus;
  const auto a = bus.env();
  const auto member = add_member(*a, {.name = "m"});
  for (int i = 0; i < 5; ++i) bus.env()->select(work).send(Tally{});
  EXPECT_EQ(tally_of(member), 5);
}

TEST(Service, AMemberThatAsksItsOwnServiceGetsAnotherOrFailsAtOnce) {
  testkit::TestEnv env({.name = "e"});
  const auto a = add_member(env, {.name = "a"});
  EXPECT_EQ(error_of(a.ask(AskOwnService{})).code(), ErrorCode::invalid_argument);
  add_member(env, {.name = "b"});
  for (int i = 0; i < 4; ++i) EXPECT_EQ(a.ask(AskOwnService{}).get(), "e/b");
}

TEST(Service, AMembersFirstAskToItsOwnServiceFailsAtOnceToo) {
  const Bus bus;
  const auto env = bus.env();
  EXPECT_EQ(error_of(add_member(*env, {.name = "a"}).ask(AskOwnService{})).code(), ErrorCode::invalid_argument);
}

TEST(Service, AMemberThatIsWorkingOffItsMailBeforeItStopsGetsNoMore) {
  testkit::TestEnv env;
  const auto leaving = add_member(env, {.name = "leaving"});
  const auto staying = add_member(env, {.name = "staying"});
  const auto busy = leaving.ask(Linger{1s});
  const auto stopped = env.graceful_stop(leaving, 1h);
  for (int i = 0; i < 10; ++i) env.select(work).send(Tally{});
  EXPECT_EQ(tally_of(staying), 10);
  stopped.get();
  EXPECT_EQ(busy.get(), "leaving");
}

TEST(Service, WaitForEndpointWaitsForAMember) {
  const Bus bus;
  const auto a = bus.env();
  const auto caller = bus.env();
  const auto found = caller->async_wait_for_endpoint(work, 60s);
  const auto member = add_member(*a, {.name = "m"});
  EXPECT_EQ(found.get(), member);
}

TEST(Service, ASelectionThatOutlivesItsEnvFailsCleanly) {
  const Bus bus;
  auto caller = bus.env();
  const Selection service = caller->select(work);
  const auto change = service.next_change({});
  caller = nullptr;
  EXPECT_EQ(error_of(change).code(), ErrorCode::shutting_down);
  EXPECT_EQ(error_of(service.with_key("k").ask(Who{})).code(), ErrorCode::shutting_down);
}

}  // namespace
}  // namespace askbus::test::service_test
