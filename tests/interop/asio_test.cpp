#include <askbus/asio.hpp>

#include <thread>

#include "support/errors.hpp"
#include "support/routes.hpp"

namespace askbus::test::asio_test {
namespace {

using namespace std::chrono_literals;

struct Greet {
  std::string name;
  using Reply = std::string;
  ASKBUS_MESSAGE("test.Greet", name);
};

struct Spell {
  std::string word;
  using Reply = Stream<char>;
  ASKBUS_MESSAGE("test.Spell", word);
};

struct Greeter : RpcEndpoint {
  using Handles = Messages<Greet, Spell>;

  explicit Greeter(std::shared_future<void> its_start) : start(std::move(its_start)) {}

  [[nodiscard]] std::string receive_and_reply(const Greet& greet) const {
    start.wait();
    if (greet.name.empty()) throw Refusal("nameless", "who?");
    return "Hello, " + greet.name;
  }

  void receive(const Greet& /*greet*/) const { start.wait(); }

  static Stream<char> receive_and_reply(Spell spell) {
    for (const char letter : spell.word) co_yield letter;
  }

  std::shared_future<void> start;
};

class AsioRoutes : public Routes {
 protected:
  void TearDown() override { stop(); }

  RpcEndpointRef greeter() {
    return serve<Greeter>({.name = "greeter", .own_thread = true}, start.get_future().share());
  }

  /// On this thread, until it has no work left.
  template <class T>
  T run(asio::awaitable<T> work) {
    std::future<T> result = asio::co_spawn(loop, std::move(work), asio::use_future);
    loop.run();
    return result.get();
  }

  std::promise<void> start;
  asio::io_context loop;
};

ON_ROUTES(AsioRoutes, Route::local, Route::direct, Route::ring);

asio::awaitable<std::string> converse(RpcEndpointRef greeter, std::thread::id loop_thread) {
  std::string text = co_await async_ask<Greet>(greeter, "leo");
  Stream<char> letters = co_await async_ask<Spell>(greeter, "!?");
  while (const auto letter = co_await async_wait(letters.next())) text += *letter;
  try {
    co_await async_wait(greeter.ask<Greet>(""));
  } catch (const Error& error) {
    text += error.refusal_code();
  }
  EXPECT_EQ(std::this_thread::get_id(), loop_thread);
  co_return text;
}

TEST_P(AsioRoutes, ACoroutineAwaitsAsksAndStreamsOnItsOwnThread) {
  const RpcEndpointRef target = greeter();
  start.set_value();
  EXPECT_EQ(run(converse(target, std::this_thread::get_id())), "Hello, leo!?nameless");
}

asio::awaitable<std::string> flood(RpcEndpointRef greeter, std::promise<void>& start) {
  const Greet large{std::string(100 * kib, 'x')};
  while (greeter.try_send(large)) {
  }
  // Only this thread can let the greeter go on, so neither call may block it.
  asio::post(co_await asio::this_coro::executor, [&start] { start.set_value(); });
  for (int count = 0; count < 20; ++count) co_await async_send(greeter, large);
  co_return co_await async_ask<Greet>(greeter, "leo");
}

TEST_P(AsioRoutes, AFullTargetHoldsUpTheCoroutineAndNotItsThread) {
  server_options.inbox_limit.bytes = 200 * kib;
  EXPECT_EQ(run(flood(greeter(), start)), "Hello, leo");
}

asio::awaitable<void> greet(RpcEndpointRef greeter) { co_await async_ask<Greet>(greeter, "leo"); }

TEST_P(AsioRoutes, CancellingTheCoroutineCancelsItsAsk) {
  testkit::Probe<Greet> probe(server(), "probe");
  asio::cancellation_signal signal;
  std::exception_ptr thrown;
  asio::co_spawn(loop, greet(client().setup_endpoint_ref(uri("/user/probe"))),
                 asio::bind_cancellation_slot(signal.slot(), [&](std::exception_ptr why) { thrown = std::move(why); }));
  loop.poll();
  const auto asked = probe.expect_ask<Greet>();
  signal.emit(asio::cancellation_type::terminal);
  loop.run();
  EXPECT_TRUE(thrown);
  while (!asked.responder.cancelled()) std::this_thread::yield();
  EXPECT_LT(std::chrono::steady_clock::now(), asked.responder.deadline());
}

TEST_P(AsioRoutes, SoDoesDestroyingItsLoop) {
  testkit::Probe<Greet> probe(server(), "probe");
  std::optional<asio::io_context> doomed(std::in_place);
  asio::co_spawn(*doomed, greet(client().setup_endpoint_ref(uri("/user/probe"))), asio::detached);
  doomed->poll();
  const auto asked = probe.expect_ask<Greet>();
  doomed.reset();
  while (!asked.responder.cancelled()) std::this_thread::yield();
  EXPECT_LT(std::chrono::steady_clock::now(), asked.responder.deadline());
}

asio::awaitable<std::string> nap(std::string name, std::promise<void>* began, std::promise<void>* interrupted) {
  if (name.empty()) throw std::runtime_error("nobody naps");
  asio::steady_timer timer(co_await asio::this_coro::executor, name == "long" ? Duration(1h) : Duration(1ms));
  if (name == "long") began->set_value();
  try {
    co_await timer.async_wait(asio::use_awaitable);
  } catch (const std::system_error&) {
    interrupted->set_value();
  }
  co_return name + " napped";
}

struct Napper : RpcEndpoint {
  using Handles = Messages<Greet>;

  Napper(asio::io_context* its_loop, std::array<std::promise<void>, 2>* its_signs)
      : loop(*its_loop), signs(*its_signs) {}

  Task<std::string> receive_and_reply(Greet greet) {
    co_return co_await spawn_on(loop.get_executor(), nap(greet.name, &signs.front(), &signs.back()));
  }

  asio::io_context& loop;
  std::array<std::promise<void>, 2>& signs;
};

TEST_P(AsioRoutes, AHandlerAwaitsAnAsioCoroutineWhichIsCancelledWithItsAsk) {
  std::array<std::promise<void>, 2> signs;
  auto work = asio::make_work_guard(loop);
  const std::jthread thread([this] { loop.run(); });
  const RpcEndpointRef napper = serve<Napper>({.name = "napper"}, &loop, &signs);
  EXPECT_EQ(napper.ask<Greet>("leo").get(), "leo napped");
  EXPECT_TRUE(fails(napper.ask<Greet>(""), ErrorCode::handler_failed, {"nobody naps"}));
  const auto reply = napper.ask<Greet>("long");
  signs.front().get_future().wait();
  reply.cancel();
  signs.back().get_future().wait();
  stop();
  work.reset();
}

}  // namespace
}  // namespace askbus::test::asio_test
