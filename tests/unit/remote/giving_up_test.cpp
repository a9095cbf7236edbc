// What a sender gets back of the messages that another env gives up, and what it does not wait for.
#include <askbus/testkit.hpp>

#include <gmock/gmock.h>

#include <latch>

#include "support/full.hpp"
#include "support/routes.hpp"

namespace askbus::test::giving_up_test {
namespace {

using namespace std::chrono_literals;

struct Note {
  std::string text;
  ASKBUS_MESSAGE("test.Note", text);
};

struct Count {
  using Reply = std::size_t;
  ASKBUS_MESSAGE("test.Count");
};

struct Block {
  std::latch* entered;
  std::latch* release;
};

struct Desk : RpcEndpoint {
  using Handles = Messages<Note, Count, Block>;
  void receive(const Note& /*note*/) { ++notes; }
  [[nodiscard]] std::size_t receive_and_reply(Count /*count*/) const { return notes; }
  static void receive(Block block) {
    block.entered->count_down();
    block.release->wait();
  }
  std::size_t notes = 0;
};

class GivingUp : public Routes {
 protected:
  void TearDown() override { stop(); }

  /// The server's desk, which takes no mail until `release` is counted down.
  RpcEndpointRef blocked_desk() {
    auto desk = serve<Desk>({.name = "desk", .own_thread = true});
    server().select("desk").send(Block{&entered, &release});
    entered.wait();
    return desk;
  }

  std::latch entered{1};
  std::latch release{1};
};
ON_REMOTE_ROUTES(GivingUp);

TEST_P(GivingUp, ASendersDeadLetterHoldsItsMessageWhereverItWasRefused) {
  const auto desk = serve<Desk>({.name = "desk"});
  testkit::Probe<> probe(client());
  probe.watch_dead_letters();
  const auto comes_back = [&](ErrorCode reason, const RawMessage& message) {
    const DeadLetter letter = probe.expect_dead_letter(60s);
    EXPECT_EQ(letter.reason, reason);
    EXPECT_TRUE(letter.message == message) << letter.text;
  };
  const RawMessage largest = RawMessage::from(Note{std::string(default_max_message_size - 16, 'x')});
  for (const RawMessage& message : {RawMessage::from(Note{"small"}), largest}) {
    client().select(uri("/user/nobody")).send(message);
    comes_back(ErrorCode::not_found, message);
    EXPECT_FALSE(client().select(uri("/user/nobody")).ask(message).result());
    comes_back(ErrorCode::not_found, message);
    EXPECT_FALSE(desk.ask(message).result());
    comes_back(ErrorCode::unhandled, message);
  }
  const RawMessage misfit{"test.Note", "\x01"};
  desk.send(misfit);
  comes_back(ErrorCode::bad_message, misfit);
}

TEST_P(GivingUp, WhatAStoppedEndpointHadQueuedComesBackInOrderAndCanBeSentAgain) {
  constexpr std::size_t count = 3000;
  const auto desk = blocked_desk();
  testkit::Probe<> probe(client());
  probe.watch_dead_letters();
  for (std::size_t i = 0; i < count; ++i) desk.send(Note{std::to_string(i)});
  ASSERT_EQ(client().flush().get(), 0);
  server().stop(server().setup_endpoint_ref("/user/desk"));
  release.count_down();

  const auto other = serve<Desk>({.name = "other"});
  for (std::size_t i = 0; i < count; ++i) {
    const RawMessage message = probe.expect_dead_letter(60s).message.value();
    ASSERT_EQ(message.as<Note>().text, std::to_string(i));
    other.send(message);
  }
  EXPECT_EQ(other.ask(Count{}).get(), count);
}

TEST_P(GivingUp, ADrainIsAnsweredBehindTheRefusalsOfAllThatWasSent) {
  const auto desk = blocked_desk();
  desk.send(RawMessage{"test.Unknown", "\xc0"});
  const auto drained = client().select(uri("/system/session")).ask(RawMessage{"askbus.Drain", "\xc0"});
  ASSERT_EQ(client().flush().get(), 0);
  EXPECT_FALSE(drained.ready());
  release.count_down();
  drained.get();
  EXPECT_EQ(client().stats().dead_letters, 1);
}

struct Shipper : RpcEndpoint {
  Shipper(const RpcEndpointRef& to, std::size_t size, std::latch* sent) {
    EXPECT_NO_THROW(to.send(Note{std::string(size, 'x')}));
    sent->count_down();
  }
};

TEST_P(GivingUp, NothingOfManyEndpointsThatEachSendMoreThanTheHardLimit) {
  constexpr std::ptrdiff_t senders = 24;
  client_options.inbox_limit.bytes = client_options.hard_limit.bytes = 2 * mib;
  const auto desk = blocked_desk();
  std::latch sent(senders);
  for (int i = 0; i < senders; ++i) client().setup_endpoint<Shipper>(std::to_string(i), desk, 2 * mib, &sent);
  sent.wait();
  EXPECT_EQ(client().flush().get(), 0);
  release.count_down();
  EXPECT_EQ(desk.ask(Count{}).get(), senders);
}

TEST_P(GivingUp, NothingOfDozensOfEnvsThatEachSendTheLargestMessage) {
  if (sanitized && !full()) GTEST_SKIP() << "slow under a sanitizer; tests/run.sh --full runs it";
  constexpr std::size_t senders = 24;
  const auto desk = blocked_desk();
  for (std::size_t i = 0; i < senders; ++i) {
    const auto env = start({.threads = 2, .log = no_log});
    env->select(uri("/user/desk")).send(Note{std::string(default_max_message_size - 16, 'x')});
    EXPECT_EQ(env->flush().get(), 0);
  }
  release.count_down();
  EXPECT_EQ(desk.ask(Count{}).get(), senders);
}

struct Watcher : RpcEndpoint {
  using Handles = Messages<Count>;
  explicit Watcher(const std::vector<RpcEndpointRef>& others) {
    for (const RpcEndpointRef& other : others) watch(other);
  }
  static std::size_t receive_and_reply(Count /*count*/) { return 0; }
};

TEST_P(GivingUp, NoMessageForTheWatchesThatAreInForce) {
  client_options.inbox_limit = client_options.hard_limit = {.messages = 4, .bytes = mib};
  std::vector<RpcEndpointRef> desks(8);
  for (std::size_t i = 0; i < desks.size(); ++i) desks[i] = serve<Desk>({.name = std::to_string(i)});
  client().setup_endpoint<Watcher>("watcher", desks).ask(Count{}).get();
  desks[0].send(Note{});
  EXPECT_EQ(desks[0].ask(Count{}).get(), 1);
}

// With timeouts of an hour, an env that waited for the ask would never end.
TEST(AnAskThatHasEnded, HoldsUpNeitherAFlushNorTheExit) {
  const std::string nowhere = RpcEnv({.listen = "127.0.0.1:0"}).address();
  for (const std::string& uri : {"askbus.tcp://gone@" + nowhere + "/user/a", std::string("askbus://gone/user/a"),
                                 std::string("cluster://default/work")}) {
    RpcEnv env({.brokers = {nowhere},
                .connect_in_background = true,
                .connect_timeout = 1h,
                .shutdown_timeout = 1h,
                .log = no_log});
    EXPECT_EQ(env.select(uri).with_timeout(1ms).ask("x").result().error().code(), ErrorCode::timeout);
    const auto cancelled = env.select(uri).ask("x");
    cancelled.cancel();
    EXPECT_EQ(env.flush().get(), 2) << uri;
  }
}

}  // namespace
}  // namespace askbus::test::giving_up_test
