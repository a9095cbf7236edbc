// A user's code and threads, and the places of the library that they must not hold up.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <csignal>
#include <future>
#include <latch>

#include "remote/zmq/poll_lease.hpp"
#include "support/bus.hpp"
#include "support/full.hpp"
#include "support/traced.hpp"

namespace askbus::test::user_code_test {
namespace {

using namespace std::chrono_literals;

struct Start {
  using Reply = void;
};

struct Echo : RpcEndpoint {
  using Handles = Messages<std::string, RawMessage>;
  static std::string receive_and_reply(std::string text) { return text; }
  static void receive(const RawMessage& /*message*/) {}
};

TEST(LogSink, HoldsUpNoTrafficWhileItIsBlockedOnALineOfThePollLoop) {
  Journal journal;
  const Bus bus;
  const auto server = bus.env({.name = "server", .log = [&](LogLevel, std::string_view line) {
                                 journal.note(std::string(line.substr(0, 9)));
                                 journal.hold();
                               }});
  server->setup_endpoint<Echo>("echo");
  journal.wait_for("connected");
  EXPECT_EQ(bus.env()->select("askbus://server/user/echo").ask("hi").get(), "hi");
  journal.release();
  journal.wait_for("a session");
}

struct Reader : RpcEndpoint {
  using Handles = Messages<std::string, Start>;
  explicit Reader(Journal* journal) : journal(journal) {}
  Task<> receive_and_reply(Start /*start*/) { co_await subscribe("log"); }
  void receive(const std::string& line) const { journal->note(line); }
  Journal* journal;
};

TEST(LogSink, MayPublishTheLinesOfThePollLoop) {
  Journal journal;
  const Bus bus;
  const auto reading = bus.env();
  reading->setup_endpoint<Reader>("reader", &journal).ask(Start{}).get();

  std::atomic<RpcEnv*> self = nullptr;
  const auto logging = bus.env({.name = "logging", .log = [&self](LogLevel, std::string_view line) {
                                  if (RpcEnv* const env = self) env->publish("log", line);
                                }});
  self = logging.get();
  logging->setup_endpoint<Echo>("echo");
  bus.env({.name = "visitor"})->select("askbus://logging/user/echo").ask("hi").get();
  journal.wait_for("a session with env \"visitor\" has opened");
}

/// Notes where it is destroyed.
class Captured {
 public:
  explicit Captured(std::atomic<int>& outside_turns, std::latch& gone) : outside_turns_(outside_turns), gone_(gone) {}
  Captured(const Captured&) = delete;
  Captured& operator=(const Captured&) = delete;
  ~Captured() {
    if (detail::current_runtime() == nullptr) ++outside_turns_;
    gone_.count_down();
  }

 private:
  std::atomic<int>& outside_turns_;
  std::latch& gone_;
};

struct Schedule {
  Duration time;
  std::unique_ptr<Captured> captured;
  using Reply = Timer;
};

struct Scheduler : RpcEndpoint {
  using Handles = Messages<Schedule>;
  Timer receive_and_reply(Schedule schedule) {
    return schedule_once(schedule.time, [kept = std::move(schedule.captured)] {});
  }
};

TEST(TimerCaptures, AreDestroyedInTheTurnOfTheirEndpoint) {
  constexpr std::ptrdiff_t count = 2000;
  std::atomic<int> outside_turns = 0;
  std::latch gone(2 * count);
  RpcEnv env;
  const RpcEndpointRef scheduler = env.setup_endpoint<Scheduler>("scheduler");
  for (std::ptrdiff_t each = 0; each < count; ++each) {
    scheduler.ask(Schedule{0ms, std::make_unique<Captured>(outside_turns, gone)}).get();
    scheduler.ask(Schedule{1h, std::make_unique<Captured>(outside_turns, gone)}).get().cancel();
  }
  gone.wait();
  EXPECT_EQ(outside_turns, 0);
}

/// Blocks whoever moves it, until the journal is released.
struct SlowToMove {
  explicit SlowToMove(Journal* journal) : journal(journal) {}
  SlowToMove(SlowToMove&& other) noexcept : journal(other.journal) {
    journal->note("moving");
    journal->hold();
  }
  Journal* journal;
};

struct GetSlow {
  Journal* journal;
  using Reply = SlowToMove;
};

struct Maker : RpcEndpoint {
  using Handles = Messages<GetSlow>;
  static SlowToMove receive_and_reply(GetSlow get) { return SlowToMove(get.journal); }
};

TEST(SpinLocks, AreNotHeldOverTheConstructorOfAReply) {
  Journal journal;
  RpcEnv env;
  const auto reply = env.setup_endpoint<Maker>("maker").ask(GetSlow{&journal});
  journal.wait_for("moving");
  reply.cancel();
  EXPECT_TRUE(reply.ready());
  journal.release();
}

// The copy meets a page that cannot be read, and the handler of that fault waits for another thread's ask.
TEST(SpinLocks, AreNotHeldOverTheCopyOfALargeMessage) {
  if (sanitized) GTEST_SKIP() << "a sanitizer has a handler of its own for faults";
  const Bus bus;
  const auto server = bus.env({.name = "server"});
  server->setup_endpoint<Echo>("echo");
  const auto client = bus.env();
  const RpcEndpointRef echo = client->setup_endpoint_ref("askbus://server/user/echo");

  RawMessage large = RawMessage::from(std::string(4 * mib, 'x'));
  static const auto page_size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  static char* page = nullptr;
  static std::atomic_flag copying;
  static std::atomic_flag answered;
  copying.clear();
  answered.clear();
  page = large.bytes.data() + mib;
  page -= reinterpret_cast<std::uintptr_t>(page) % page_size;
  mprotect(page, page_size, PROT_NONE);
  const auto before = std::signal(SIGSEGV, [](int) {
    copying.test_and_set();
    while (!answered.test()) sched_yield();
    mprotect(page, page_size, PROT_READ | PROT_WRITE);
  });

  std::jthread sender([&] { echo.send(std::move(large)); });
  while (!copying.test()) std::this_thread::yield();
  EXPECT_EQ(echo.ask("meanwhile").get(), "meanwhile");
  answered.test_and_set();
  sender.join();
  std::signal(SIGSEGV, before);
}

TEST(PollLease, IsNotLentToAThreadThatMayWaitLongerForACoreThanTheLoopDoes) {
  using Round = detail::PollLease::Round;
  struct Loop : detail::PollLease::Owner {
    Round go_round_borrowed(TimePoint /*now*/) override { return Round::busy; }
    void go_round_once(std::span<const int> /*bells*/, TimePoint /*now*/) override {}
    void take_back() override {}
  } loop;
  detail::PollLease lease;
  lease.take_as_own_thread();
  lease.offer(&loop);
  const auto borrow_after = [&](void (*change)()) {
    return std::async(std::launch::async,
                      [&] {
                        change();
                        return lease.poll(std::chrono::steady_clock::now(), detail::PollLease::Caller::other);
                      })
        .get();
  };
  EXPECT_EQ(borrow_after([] {}), Round::busy);
  EXPECT_EQ(borrow_after([] {
              const sched_param no_priority{};
              sched_setscheduler(0, SCHED_IDLE, &no_priority);
            }),
            Round::none);
  if (getpriority(PRIO_PROCESS, 0) == 19) return;
  EXPECT_EQ(borrow_after([] { setpriority(PRIO_PROCESS, 0, 19); }), Round::none);
}

}  // namespace

}  // namespace askbus::test::user_code_test
