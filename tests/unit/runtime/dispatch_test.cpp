// Turns: one handler at a time, fairness, and coroutine handlers that suspend.
#include <future>
#include <thread>

#include "support/errors.hpp"
#include "support/greetings.hpp"
#include "support/routes.hpp"

namespace askbus::test::dispatch_test {
namespace {

using namespace greetings;
using namespace std::chrono_literals;
using testkit::Probe;
using enum ErrorCode;

/// Counts with no lock, and reports when it stops.
struct Counter : RpcEndpoint {
  using Handles = Messages<Note, std::string>;
  Counter(int stop_at, RpcEndpointRef observer) : stop_at(stop_at), observer(std::move(observer)) {}
  void receive(const Note& /*note*/) {
    if (++count == stop_at) stop(self());
  }
  std::string receive_and_reply(const std::string& /*question*/) const { return std::to_string(count); }
  void on_stop() const { observer.send(std::to_string(count)); }

  int count = 0;
  int stop_at;
  RpcEndpointRef observer;
};

constexpr int posters = 10;
constexpr int posts_each = 2000;
constexpr int posted = posters * posts_each;

void post_from_ten_threads(const RpcEndpointRef& target) {
  std::array<std::jthread, posters> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&target] {
      for (int i = 0; i < posts_each; ++i) target.send(Note());
    });
  }
}

using Turns = Routes;
ON_EVERY_ROUTE(Turns);

TEST_P(Turns, KeepAPlainCounterExactUnderTenThreads) {
  server_options.threads = 4;
  const RpcEndpointRef counter = serve<Counter>({.name = "counter"}, 0, RpcEndpointRef());
  post_from_ten_threads(counter);
  EXPECT_EQ(counter.ask("how many?").get(), std::to_string(posted));
}

TEST_P(Turns, LeaveEachMessageHandledOrADeadLetterWhenStoppedMidway) {
  constexpr int handled = posted / 4;
  Probe<std::string> observer(server());
  std::promise<void> all_accounted_for;
  int letters = 0;
  client().on_dead_letter([&](const DeadLetter& letter) {
    EXPECT_EQ(letter.reason, stopped);
    if (++letters == posted - handled) all_accounted_for.set_value();
  });
  post_from_ten_threads(serve<Counter>({.name = "counter"}, handled, observer.ref()));
  EXPECT_EQ(observer.expect<std::string>(forever), std::to_string(handled));
  all_accounted_for.get_future().get();
  server().flush().get();
  EXPECT_EQ(client().stats().dead_letters, posted - handled);
}

struct EndlessMail : RpcEndpoint {
  using Handles = Messages<Note>;
  void on_start() const { self().send(Note()); }
  void receive(const Note& note) const { self().send(note); }
};

TEST_P(Turns, AreSharedWithEndpointsThatNeverRunOutOfWork) {
  struct EndlessAwaits : RpcEndpoint {
    Task<> on_start() const {
      for (;;) co_await delay({});
    }
  };
  struct EndlessCallbacks : Greeter {
    void on_start() {  // NOLINT(misc-no-recursion): through the inbox
      delay({}).then([this](const Result<void>&) { on_start(); });
    }
  };
  server_options.threads = 1;
  const std::array hogs{server().setup_endpoint<EndlessMail>("mail"), server().setup_endpoint<EndlessAwaits>("awaits")};
  const RpcEndpointRef own_mail = serve<EndlessCallbacks>({.name = "callbacks"});
  EXPECT_EQ(serve<Greeter>({.name = "greeter"}).ask<Greet>("leo").get(), "Hello, leo");
  EXPECT_EQ(own_mail.ask<Greet>("leo").get(), "Hello, leo");
  for (const RpcEndpointRef& hog : hogs) server().stop(hog);
}

TEST_P(Turns, OnAThreadOfItsOwnLeaveThePoolFreeWhileAnEndpointBlocks) {
  struct Blocker : Relay {
    using Relay::Relay;
    std::string receive_and_reply(const Greet& greet) const { return next.ask(greet).get(); }
  };
  server_options.threads = 1;
  Probe<Greet> on_the_pool(server());
  const auto reply = serve<Blocker>({.name = "blocker", .own_thread = true}, on_the_pool.ref()).ask<Greet>("leo");
  on_the_pool.expect_ask<Greet>().responder.reply("hi");
  EXPECT_EQ(reply.get(), "hi");
}

/// Tells the probe of each step of its life, and awaits it in each greeting.
struct Waiter : RpcEndpoint {
  using Handles = Messages<Greet, Note, std::string>;

  explicit Waiter(RpcEndpointRef probe) : probe(std::move(probe)) {}
  ~Waiter() override { probe.send(Note{"destroyed"}); }

  // By reference on purpose: the library keeps the message.
  Task<std::string> receive_and_reply(const Greet& greet) {
    const auto before = std::tuple(sender(), deadline(), std::string(traceparent()));
    try {
      const std::string reply = co_await consult(greet);
      EXPECT_TRUE(before == std::tuple(sender(), deadline(), std::string(traceparent())));
      probe.send(Note{"resumed " + greet.name});
      co_return reply;
    } catch (const Error& error) {
      probe.send(Note{greet.name + " " + std::string(to_string(error.code()))});
      throw;
    }
  }

  void receive(const Note& note) const { probe.send(note); }
  static void receive(const std::string& text) { throw std::runtime_error(text); }
  void on_stop() const { probe.send(Note{"on_stop"}); }

  Task<std::string> consult(const Greet& greet) const { co_return co_await probe.ask(greet); }

  RpcEndpointRef probe;
};

class SuspendedHandler : public Routes {
 protected:
  RpcEndpointRef waiter(bool reentrant) {
    return serve<Waiter>({.name = "waiter", .supervision = Supervision(), .reentrant = reentrant}, probe_.ref());
  }
  Responder<std::string> awaited() { return probe_.expect_ask<Greet>().responder; }
  void expect_notes(Phrases texts) {
    for (const std::string_view text : texts) EXPECT_EQ(probe_.expect<Note>().text, text);
  }

  Probe<Greet, Note> probe_{server()};
};
ON_EVERY_ROUTE(SuspendedHandler);

TEST_P(SuspendedHandler, KeepsOtherMailWaitingAndResumesInItsEndpointsTurn) {
  const RpcEndpointRef ref = waiter(false);
  const auto reply = ref.ask<Greet>("leo");
  ref.send(Note{"next"});
  client().flush().get();
  const auto responder = awaited();
  probe_.expect_nothing(20ms);
  responder.reply("hi");
  expect_notes({"resumed leo"});
  EXPECT_EQ(probe_.last_sender(), ref);
  expect_notes({"next"});
  EXPECT_EQ(reply.get(), "hi");
}

TEST_P(SuspendedHandler, OfAReentrantEndpointLetsMailInAndKeepsItsMessageSenderAndDeadline) {
  const RpcEndpointRef ref = waiter(true);
  const std::string long_name(100, 'n');  // On the heap, so that a sanitizer would see it freed.
  const RpcEndpointRef relay = client().setup_endpoint<Relay>("relay", ref);
  const auto first = relay.with_timeout(1h).with_traceparent("first").ask<Greet>(long_name);
  const auto first_responder = awaited();
  const auto second = ref.with_timeout(2h).ask<Greet>("second");
  const auto second_responder = awaited();
  ref.send(Note{"meanwhile"});
  expect_notes({"meanwhile"});

  second_responder.reply("2");
  EXPECT_EQ(second.get(), "2");
  first_responder.reply("1");
  EXPECT_EQ(first.get(), "1!");
  expect_notes({"resumed second", "resumed " + long_name});
}

TEST_P(SuspendedHandler, IsCancelledByAStopAndEndsBeforeItsObject) {
  const auto reply = waiter(false).ask<Greet>("leo");
  const auto responder = awaited();
  server().stop(server().setup_endpoint_ref("/user/waiter"));
  expect_notes({"leo cancelled", "on_stop", "destroyed"});
  EXPECT_TRUE(fails(reply, cancelled, {"stopping or restarting"}));
  EXPECT_TRUE(responder.cancelled());
}

TEST_P(SuspendedHandler, IsCancelledByARestartAndEndsBeforeItsObject) {
  const RpcEndpointRef ref = waiter(true);
  const std::array replies{ref.ask<Greet>("one"), ref.ask<Greet>("two")};
  const std::array responders{awaited(), awaited()};
  ref.send("crash");
  ref.send(Note{"to the new object"});
  expect_notes({"one cancelled", "two cancelled", "on_stop", "destroyed", "to the new object"});
  for (const auto& reply : replies) EXPECT_TRUE(fails(reply, cancelled));
}

TEST_P(SuspendedHandler, ThatAwaitsAgainAfterAStopIsCancelledAgain) {
  struct Stubborn : Relay {
    using Relay::Relay;
    Task<std::string> receive_and_reply(Greet greet) const {
      std::string codes;
      for (int attempt = 0; attempt < 2; ++attempt) {
        try {
          if (attempt == 0) co_await next.ask(greet);
          co_await delay(forever);
        } catch (const Error& error) {
          codes += std::string(to_string(error.code())) + " ";
        }
      }
      co_return codes;
    }
  };
  const auto reply = serve<Stubborn>({.name = "stubborn"}, probe_.ref()).ask<Greet>("leo");
  const auto responder = awaited();
  server().stop(server().setup_endpoint_ref("/user/stubborn"));
  EXPECT_EQ(reply.get(), "cancelled cancelled ");
}

/// Greets itself, in the way that it is told to.
struct Narcissus : Greeter {
  using Handles = Messages<Greet, std::string>;
  using Greeter::receive_and_reply;

  Task<std::string> receive_and_reply(std::string way) const {
    if (way == "selection") co_return co_await select(".").ask<Greet>("me");
    if (way == "when_all") co_return std::get<1>(co_await when_all(delay({}), self().ask<Greet>("me")));
    if (way == "get") co_return self().ask<Greet>("me").get();
    co_return co_await self().ask<Greet>("me");
  }
};

using AskToItself = Routes;
ON_EVERY_ROUTE(AskToItself);

TEST_P(AskToItself, FailsAtOnceIfItCouldNeverBeAnswered) {
  const RpcEndpointRef ref = serve<Narcissus>({.name = "narcissus", .own_thread = true}).with_timeout(forever);
  for (const char* way : {"ref", "selection", "when_all", "get"})
    EXPECT_TRUE(fails(ref.ask(way), invalid_argument, {"its own ask", "reentrant"})) << way;
}

TEST_P(AskToItself, IsAnsweredByAReentrantEndpoint) {
  const RpcEndpointRef ref = serve<Narcissus>({.name = "narcissus", .reentrant = true});
  for (const char* way : {"ref", "selection", "when_all"}) EXPECT_EQ(ref.ask(way).get(), "Hello, me");
}

TEST_P(AskToItself, IsAnsweredIfItsReplyGoesToACallback) {
  struct Patient : Greeter {
    explicit Patient(const RpcEndpointRef& observer) {
      self().ask<Greet>("me").then([observer](Result<std::string> reply) { observer.send(reply.value()); });
    }
  };
  Probe<std::string> observer(server());
  server().setup_endpoint<Patient>("patient", observer.ref());
  EXPECT_EQ(observer.expect<std::string>(), "Hello, me");
}

constexpr int many = 100'000;

struct Summer : RpcEndpoint {
  using Handles = Messages<std::string>;
  static Task<int> one() { co_return 1; }
  Task<std::string> receive_and_reply(std::string /*question*/) const {
    int sum = 0;
    std::vector<Future<void>> ready;
    for (int i = 0; i < many; ++i) {
      sum += co_await one();
      co_await delay({});
      ready.push_back(delay({}));
    }
    co_await when_all(ready);
    co_return std::to_string(sum);
  }
};

TEST(Awaits, ThatAreReadyAtOnceDoNotGrowTheStack) {
  testkit::TestEnv env;
  EXPECT_EQ(env.setup_endpoint<Summer>("summer").ask("sum").get(), std::to_string(many));
}

}  // namespace
}  // namespace askbus::test::dispatch_test
