// How threads that wait for work share the cores.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "exec/thread_pool.hpp"
#include "net/io_thread.hpp"
#include "remote/zmq/poll_lease.hpp"
#include "spin_policy.hpp"
#include "support/traced.hpp"

namespace askbus::test::waiting_test {
namespace {

using namespace std::chrono_literals;

class Yielding : public testing::Test {
 protected:
  /// Yields for `length` as soon as it may, and returns how long it then may not.
  Duration yield_for(Duration length) {
    const TimePoint from = std::exchange(now, now + length);
    wariness.yielded(from, now);
    const TimePoint to = now;
    while (!wariness.may_yield(now)) now += 1ms;
    return now - to;
  }

  TimePoint now = TimePoint() + 1h;
  YieldBackoff wariness;
};

TEST_F(Yielding, GoesOnWhileTheCoreComesBackSoonOrIsSeldomLost) {
  for (int count = 0; count < 100; ++count) ASSERT_EQ(yield_for(900us), 0ms);
  for (int count = 0; count < 100; ++count, now += 50ms) ASSERT_EQ(yield_for(4ms), 0ms);
}

TEST_F(Yielding, PausesEverLongerWhileItLosesTheCoreAndForgetsThatAfterwards) {
  for (const Duration pause : {0ms, 1ms, 4ms, 16ms, 64ms, 256ms, 1000ms, 1000ms}) ASSERT_EQ(yield_for(4ms), pause);
  now += 2s;
  EXPECT_EQ(yield_for(4ms), 0ms);
}

/// The scheduling policy of each of libzmq's I/O threads in this process.
std::vector<int> io_policies() {
  std::vector<int> policies;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name.starts_with("ZMQbg/IO/")) policies.push_back(sched_getscheduler(std::stoi(task.path().filename())));
  }
  return policies;
}

/// Two sockets of one context, joined over loopback.
struct Wire {
  Wire() {
    receiver.bind("tcp://127.0.0.1:0");
    sender.connect(receiver.get(zmq::sockopt::last_endpoint));
  }

  std::string carry(const std::string& text) {
    zmq::message_t frame(text);
    io_thread.learn_from(frame);
    EXPECT_TRUE(sender.send(frame, zmq::send_flags::none) && receiver.recv(frame));
    return frame.to_string();
  }

  net::IoThread io_thread;
  zmq::context_t context;
  zmq::socket_t sender{context, zmq::socket_type::pair};
  zmq::socket_t receiver{context, zmq::socket_type::pair};
};

TEST(LibzmqsThread, IsFoundThroughAFrameThatArrivesUnchanged) {
  for (const std::size_t size : {0, 5, 100'000}) {
    Wire wire;
    EXPECT_EQ(wire.carry(std::string(size, 'x')), std::string(size, 'x'));
    wire.carry("by which time the first has been freed");
    wire.io_thread.wait_its_turn(true);
    EXPECT_THAT(io_policies(), ElementsAre(SCHED_BATCH));
    wire.io_thread.wait_its_turn(false);
    EXPECT_THAT(io_policies(), ElementsAre(SCHED_OTHER));
  }
}

TEST(LibzmqsThread, IsNotConfusedWithAThreadThatDropsAFrame) {
  net::IoThread io_thread;
  zmq::message_t frame(std::string("never sent"));
  io_thread.learn_from(frame);
  frame.rebuild();
  io_thread.wait_its_turn(true);
  EXPECT_EQ(sched_getscheduler(0), SCHED_OTHER);
}

TEST(LibzmqsThread, KeepsThePolicyThatTheUserChose) {
  std::jthread([] {
    const sched_param no_priority{};
    ASSERT_EQ(sched_setscheduler(0, SCHED_BATCH, &no_priority), 0);
    Wire wire;
    wire.carry("hello");
    wire.io_thread.wait_its_turn(true);
    wire.io_thread.wait_its_turn(false);
    EXPECT_THAT(io_policies(), ElementsAre(SCHED_BATCH));
  }).join();
}

using AfterDenseTraffic = TracedRoutes;
ON_REMOTE_ROUTES(AfterDenseTraffic);

TEST_P(AfterDenseTraffic, LibzmqsThreadsAreAsTheyWere) {
  const RpcEndpointRef counter = add({.name = "counter"});
  for (int count = 0; count < 300; ++count) counter.ask(Count{}).get();
  const auto all_as_they_were = testing::AllOf(testing::Not(testing::IsEmpty()), testing::Each(SCHED_OTHER));
  const TimePoint deadline = std::chrono::steady_clock::now() + 1min;
  while (!testing::Value(io_policies(), all_as_they_were)) ASSERT_LT(std::chrono::steady_clock::now(), deadline);
}

TEST(KeptWork, IsTakenOverOnceThePollLoopsThreadNoLongerKeepsWatch) {
  Journal journal;
  detail::PollLease lease;
  detail::ThreadPool pool(2, &lease);
  for (int round = 0; round < 200; ++round) {
    lease.stand_by([&] {
      detail::run_on(pool, [&] {
        std::this_thread::sleep_for(round * 1us);  // So that the other worker is caught at each step of falling asleep.
        detail::run_on(pool, [&] { journal.note("taken over"); });
        journal.note("kept");
        journal.wait_for("taken over");
        journal.note("over");
      });
      journal.wait_for("kept");
      std::this_thread::sleep_for(round * 1us);
    });
    journal.wait_for("over");
    ASSERT_THAT(journal.take(), testing::UnorderedElementsAre("kept", "taken over", "over"));
  }
}

}  // namespace
}  // namespace askbus::test::waiting_test
