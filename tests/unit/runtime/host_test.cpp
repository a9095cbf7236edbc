// An env as a guest in its process: signals, forks, exits, and limits on threads and CPU.
#include <askbus/broker.hpp>

#include <gmock/gmock.h>
#include <malloc.h>
#include <sys/resource.h>

#include <filesystem>
#include <fstream>
#include <latch>

#include "ask/runtime.hpp"
#include "cpu_budget.hpp"
#include "support/errors.hpp"
#include "support/full.hpp"
#include "support/scratch.hpp"
#include "thread.hpp"

namespace askbus::test::host_test {
namespace {

using namespace std::chrono_literals;
using testing::ExitedWithCode;
using testing::KilledBySignal;

struct Call {
  std::function<void()> function;
  using Reply = void;
};

struct Caller : RpcEndpoint {
  using Handles = Messages<Call>;
  static void receive_and_reply(const Call& call) { call.function(); }
};

struct Echo : RpcEndpoint {
  using Handles = Messages<std::string>;
  static std::string receive_and_reply(std::string text) { return text; }
};

/// A number from a `status` file of /proc.
std::uint64_t status_of(const std::filesystem::path& task, const std::string& name, int base) {
  std::ifstream file(task / "status");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(name + ":")) return std::stoull(line.substr(name.size() + 1), nullptr, base);
  }
  throw std::runtime_error("no " + name + " in " + task.string());
}

std::vector<std::filesystem::path> threads() {
  return {std::filesystem::directory_iterator("/proc/self/task"), std::filesystem::directory_iterator()};
}

bool blocks(const std::filesystem::path& thread, unsigned signal) {
  return ((status_of(thread, "SigBlk", 16) >> (signal - 1)) & 1U) != 0;
}

TEST(Host, KeepsItsSignalsFromEveryThreadOfAnEnvAndOfABroker) {
  std::jthread([] {}).join();  // A sanitizer starts its own thread with the first.
  const auto before = threads();
  const Broker broker({.listen = "127.0.0.1:0"});
  RpcEnv env({.listen = "127.0.0.1:0", .brokers = {broker.address()}});
  const auto fault_is_free = [] { EXPECT_FALSE(blocks("/proc/thread-self", SIGSEGV)); };
  env.setup_endpoint<Caller>({.name = "caller", .own_thread = true}).ask(Call{fault_is_free}).get();

  auto added = threads();
  std::erase_if(added, [&](const auto& thread) { return std::ranges::count(before, thread) > 0; });
  EXPECT_GE(added.size(), 6);
  for (const auto& thread : added) EXPECT_TRUE(blocks(thread, SIGTERM) && blocks(thread, SIGCHLD)) << thread;
  EXPECT_FALSE(blocks("/proc/thread-self", SIGTERM));
}

TEST(Host, IsToldThatAnEnvIsOfNoUseAfterAFork) {
  GTEST_FLAG_SET(death_test_style, "fast");  // Which is a plain fork.
  std::optional<RpcEnv> env(std::in_place);
  const RpcEndpointRef caller = env->setup_endpoint<Caller>("caller");
  std::latch release(1);
  const Future<void> answer = caller.ask(Call{[&] { release.wait(); }});
  const auto in_the_child = [&] {
    const auto is_refused = [](const auto& use) { return throws(use, ErrorCode::invalid_argument, {"fork()"}); };
    const bool all_refused = is_refused([&] { caller.ask(Call{}); }) && is_refused([&] { answer.get(); }) &&
                             is_refused([&] { env->setup_endpoint<Caller>("other"); }) &&
                             is_refused([&] { env->flush(); });
    env.reset();
    _exit(all_refused ? 0 : 1);
  };
  EXPECT_EXIT(in_the_child(), ExitedWithCode(0), "was made before fork");
  release.count_down();
  EXPECT_NO_THROW(answer.get());
}

class HostInANewProcess : public testing::Test {
 protected:
  HostInANewProcess() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  static constexpr const char* own_thread = "is being destroyed in one of its own handlers or callbacks";
};

TEST_F(HostInANewProcess, IsToldWhenAHandlerCallsExit) {
  const auto run = [](bool with_own_thread) {
    static RpcEnv env;
    const auto caller = env.setup_endpoint<Caller>({.name = "caller", .own_thread = with_own_thread});
    caller.ask(Call{[] { std::exit(0); }}).get();  // NOLINT(concurrency-mt-unsafe): that is the mistake
  };
  EXPECT_EXIT(run(false), KilledBySignal(SIGABRT), own_thread);
  EXPECT_EXIT(run(true), KilledBySignal(SIGABRT), own_thread);
}

TEST_F(HostInANewProcess, IsToldWhenACallbackDestroysItsEnv) {
  const auto run = [] {
    auto* const env = new RpcEnv();                                    // NOLINT(*-owning-memory): the callback owns it
    env->flush().then([env](const auto& /*result*/) { delete env; });  // NOLINT(*-owning-memory)
    for (;;) pause();
  };
  EXPECT_EXIT(run(), KilledBySignal(SIGABRT), own_thread);
}

TEST_F(HostInANewProcess, GetsAnErrorWhicheverThreadCannotStart) {
  if (sanitized) GTEST_SKIP() << "a sanitizer needs all of the address space";
  const auto start_with_room_for = [](std::size_t count) {
    constexpr std::size_t stack = 4096 * mib;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack);
    pthread_setattr_default_np(&attributes);
    const rlim_t room = (status_of("/proc/self", "VmSize", 10) * kib) + (count * stack) + (stack / 2);
    const rlimit limit{room, room};
    setrlimit(RLIMIT_AS, &limit);
    try {
      const RpcEnv env({.threads = 2});
    } catch (const std::system_error&) {
      _exit(1);
    }
    _exit(0);
  };
  constexpr std::size_t needed = 5;  // Two workers, the system thread, the log's and the poll loop.
  for (std::size_t count = 0; count <= needed; ++count)
    EXPECT_EXIT(start_with_room_for(count), ExitedWithCode(count < needed ? 1 : 0), "") << count;
}

TEST_F(HostInANewProcess, KeepsTheSettingsOfItsMalloc) {
  if (sanitized) GTEST_SKIP() << "a sanitizer has a malloc of its own";
  const auto run = [] {
    const Broker broker({.listen = "127.0.0.1:0"});
    const RpcEnv env({.brokers = {broker.address()}});
    const std::size_t mapped = mallinfo2().hblks;
    void* volatile block = std::malloc(3 * mib);
    const bool is_mapped_apart = mallinfo2().hblks == mapped + 1;
    std::free(block);
    _exit(is_mapped_apart ? 0 : 1);
  };
  EXPECT_EXIT(run(), ExitedWithCode(0), "");
}

TEST(Host, HasNoThreadRescheduledWithSpinningOff) {
  const Broker broker({.listen = "127.0.0.1:0", .spin = false});
  RpcEnv server({.name = "server", .brokers = {broker.address()}, .spin = false});
  RpcEnv client({.brokers = {broker.address()}, .spin = false});
  server.setup_endpoint<Echo>("echo");
  const RpcEndpointRef echo = client.setup_endpoint_ref("askbus://server/user/echo");
  EXPECT_EQ(echo.recipient()->runtime().engine().idle_hook(), nullptr);

  const auto all = threads();
  for (int count = 0; count < 500; ++count) {
    echo.ask("dense").get();
    for (const auto& thread : all) ASSERT_NE(sched_getscheduler(std::stoi(thread.filename())), SCHED_BATCH);
  }
}

struct Quotas : testing::Test {
  double read(std::string_view groups) const {
    root.write("proc/self/cgroup", groups);
    return CpuBudget::read(root.path()).quota;
  }

  Scratch root;
};

TEST_F(Quotas, TheLowestOfAGroupAndItsAncestorsCounts) {
  root.write("sys/fs/cgroup/pods/cpu.max", "50000 100000\n");
  root.write("sys/fs/cgroup/pods/a:b/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pods/a:b/c/cpu.max", "200000 100000\n");
  EXPECT_EQ(read("0::/pods/a:b/c\n"), 0.5);
  EXPECT_EQ(read("0::/\n"), CpuBudget().quota);
}

TEST_F(Quotas, AreFoundInVersionOneWhereAContainerSeesItsGroupAsTheRoot) {
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000\n");
  EXPECT_EQ(read("3:cpuset:/docker/1\n2:cpu,cpuacct:/docker/1\n"), 1.5);
  EXPECT_EQ(read("3:cpuset:/docker/1\n"), CpuBudget().quota);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(read("2:cpu,cpuacct:/docker/1\n"), CpuBudget().quota);
}

TEST_F(Quotas, LimitTheWorkersAndForbidSpinningWhenTheyAreSmall) {
  EXPECT_EQ((CpuBudget{.cores = 64, .quota = 2.5}).usable_cores(), 3);
  EXPECT_EQ((CpuBudget{.cores = 2, .quota = 8}).usable_cores(), 2);
  EXPECT_FALSE((CpuBudget{.cores = 64, .quota = 3.9}).allows_spinning());
  EXPECT_FALSE((CpuBudget{.cores = 2, .quota = 0.25}).allows_spinning());
  EXPECT_TRUE((CpuBudget{.cores = 64, .quota = 4}).allows_spinning());
  EXPECT_TRUE((CpuBudget{.cores = 2, .quota = 2}).allows_spinning());
}

TEST(WaitInSteps, GivesTheLibraryNoDeadlineThatCouldOverflow) {
  int waits = 0;
  wait_in_steps(TimePoint::max(), [&](TimePoint step) {
    EXPECT_LE(step, std::chrono::steady_clock::now() + 24h);
    return ++waits == 3;
  });
  EXPECT_EQ(waits, 3);

  const TimePoint soon = std::chrono::steady_clock::now() + 1s;
  std::vector<TimePoint> steps;
  wait_in_steps(soon, [&](TimePoint step) {
    steps.push_back(step);
    return false;
  });
  EXPECT_THAT(steps, testing::ElementsAre(soon));
}

}  // namespace
}  // namespace askbus::test::host_test
