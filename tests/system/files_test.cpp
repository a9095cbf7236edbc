// askbus serve, fetch and upload, as real processes.
#include <askbus/rpc_env.hpp>

#include <fcntl.h>

#include <csignal>
#include <latch>
#include <map>

#include "net/descriptor.hpp"
#include "programs.hpp"
#include "support/full.hpp"
#include "support/scratch.hpp"

namespace askbus::test::files_test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// Nothing announces what another process does with its files, so this looks until `holds`.
void await(const std::function<bool()>& holds) {
  const TimePoint deadline = std::chrono::steady_clock::now() + Process::patience;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("waited in vain");
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

std::vector<std::uintmax_t> open_files(const Process& process, const Scratch& directory) {
  return directory.open_files(std::to_string(process.id()));
}

void await_writing(const Process& process, const Scratch& directory, std::uintmax_t at_least = 1) {
  await(
      [&] { return std::ranges::any_of(open_files(process, directory), [&](auto size) { return size >= at_least; }); });
}

/// The most that it has had resident, or 0 once it has ended.
std::size_t peak_memory(const Process& process) {
  std::ifstream status("/proc/" + std::to_string(process.id()) + "/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  std::size_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * kib;
}

class FileCommands : public testing::Test {
 protected:
  FileCommands() { start_broker("127.0.0.1:0"); }

  [[nodiscard]] Words askbus(const Words& arguments) const {
    return Words{program("askbus")} + arguments + Words{"--broker", address};
  }

  [[nodiscard]] Words serve(const Words& options = {}) const {
    return askbus(Words{"serve", "--name", "store", theirs.path()} + options);
  }

  void start_server(const Words& command) { server.emplace(command).ready(); }
  void start_broker(const std::string& listen) {
    address = broker.emplace(Words{program("askbus-broker"), "--no-shortcuts", "--listen", listen}).ready();
  }

  void kill_and_restart_broker() {
    broker->signal(SIGKILL);
    broker->wait();
    start_broker(address);
  }

  /// A file that takes no room, and seconds to move.
  static std::string huge_file(const Scratch& directory) {
    std::string path = directory.write("huge", "");
    fs::resize_file(path, 2048 * mib);
    return path;
  }

  const std::string root = "askbus://store/files/";
  Scratch theirs;
  Scratch ours;
  std::string address;
  std::optional<Process> broker;
  std::optional<Process> server;
};

TEST_F(FileCommands, FetchWhatIsServedAndSayNothing) {
  theirs.write("sub dir/a #1?.bin", noise(mib));
  EXPECT_EQ(server.emplace(serve()).ready(), "store");
  EXPECT_EQ(run(askbus({"fetch", root + "sub dir/a #1?.bin", ours / "copy"})), printed(""));
  EXPECT_TRUE(ours.read("copy") == noise(mib));
  EXPECT_THAT(run(askbus({"fetch", root + "missing", ours / "other"})),
              fails(1, "not_found: fetch " + root + "missing"));
  EXPECT_THAT(run(askbus({"fetch", root + "../x", ours / "other"})), fails(1, "denied"));
  EXPECT_THAT(run(askbus({"upload", ours / "copy", root})), fails(1, "denied"));
  EXPECT_THAT(ours.names(), ElementsAre("copy"));
  server->signal(SIGTERM);
  EXPECT_EQ(finish(*server), (Finished{0, "", "ready store\n"}));
}

TEST_F(FileCommands, WorkWithNoBrokerAndRelativePaths) {
  const Words in_theirs{"env", "-u", "ASKBUS_BROKER", "-C", theirs.path(), program("askbus")};
  const Words in_ours{"env", "-C", ours.path(), program("askbus")};
  server.emplace(in_theirs + Words{"serve", "--name", "store", "--listen", "127.0.0.1:0", "--accept-uploads", "."});
  const std::string direct = "askbus.tcp://store@" + server->ready() + "/files/";
  ours.write("f", "there and back");
  EXPECT_EQ(run(in_ours + Words{"upload", "f", direct}), printed(""));
  EXPECT_EQ(run(in_ours + Words{"fetch", direct + "f", "copy"}), printed(""));
  EXPECT_EQ(ours.read("copy"), "there and back");
}

TEST_F(FileCommands, UploadWithinTheServersLimits) {
  start_server(serve({"--accept-uploads", "--quota", "1KiB", "--max-files", "2", "--allow-overwrite"}));
  EXPECT_EQ(run(askbus({"upload", ours.write("f", "first"), root})), printed(""));
  EXPECT_THAT(run(askbus({"upload", ours.write("f", "second"), root})), fails(1, "name_taken"));
  EXPECT_EQ(run(askbus({"upload", "--overwrite", ours / "f", root})), printed(""));
  EXPECT_EQ(theirs.read("f"), "second");
  EXPECT_THAT(run(askbus({"upload", ours.write("big", noise(kib)), root})), fails(1, "quota of 1 KiB"));
  EXPECT_EQ(run(askbus({"upload", ours / "f", root + "g"})), printed(""));
  EXPECT_THAT(run(askbus({"upload", ours / "f", root + "h"})), fails(1, "limit of 2 files"));
}

TEST_F(FileCommands, RefuseWrongUsage) {
  for (const char* uri : {"f", "/files/f", "askbus://store/user/f", "askbus://store", "http://store/files/f"}) {
    EXPECT_THAT(run(askbus({"fetch", uri, ours / "copy"})), fails(2, "malformed URI")) << uri;
  }
  for (const char* size : {"", "1.5GiB", "1GB", "MiB", "99999999999TiB"}) {
    EXPECT_THAT(run(serve({"--accept-uploads", "--quota", size})), fails(2, "malformed size")) << size;
  }
  EXPECT_THAT(run(askbus({"upload", "f"})), fails(2, "URI is required"));
  EXPECT_THAT(run(serve({"--quota", "1GiB"})), fails(2, "--accept-uploads"));
  EXPECT_THAT(run(askbus({"serve", "--name", "store", ours / "missing"})), fails(2, ours / "missing"));
}

TEST_F(FileCommands, DrawAProgressBarOnATerminal) {
  theirs.write("f", noise(mib));
  start_server(serve());
  const net::Descriptor terminal(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), "posix_openpt");
  ASSERT_EQ(unlockpt(terminal.get()), 0);
  const std::string redirect = R"(exec "$@" 2>)" + std::string(ptsname(terminal.get()));
  EXPECT_EQ(run(in_shell(redirect, askbus({"fetch", root + "f", ours / "copy"}))), printed(""));
  std::string shown;
  for (char byte = 0; read(terminal.get(), &byte, 1) == 1;) shown += byte;
  EXPECT_THAT(shown, HasSubstr("\r  5% [#                       ] 0.1 of 1.0 MiB, "));
  EXPECT_THAT(shown, HasSubstr("\r100% [########################] 1.0 of 1.0 MiB, "));
  EXPECT_THAT(shown, testing::EndsWith("\n"));
}

TEST_F(FileCommands, LeaveNoPartialFileWhenAFetchIsInterruptedOrKilled) {
  huge_file(theirs);
  start_server(serve());
  for (const int signal : {SIGINT, SIGKILL}) {
    Process fetch(askbus({"fetch", root + "huge", ours / "copy"}));
    await_writing(fetch, ours);
    fetch.signal(signal);
    EXPECT_THAT(finish(fetch), signal == SIGINT ? fails(1, "cancelled: fetch") : fails(128 + SIGKILL, ""));
    EXPECT_THAT(ours.names(), IsEmpty());
    await([&] { return open_files(*server, theirs).empty(); });
  }
}

TEST_F(FileCommands, LeaveNoPartialFileAndNoClaimOnTheQuotaWhenAnUploadIsInterruptedOrKilled) {
  start_server(serve({"--accept-uploads", "--quota", "2GiB"}));
  for (const int signal : {SIGKILL, SIGINT}) {
    Process upload(askbus({"upload", huge_file(ours), root}));
    await_writing(*server, theirs);
    upload.signal(signal);
    EXPECT_THAT(finish(upload), signal == SIGINT ? fails(1, "cancelled: upload") : fails(128 + SIGKILL, ""));
    await([&] { return open_files(*server, theirs).empty(); });
    EXPECT_THAT(theirs.names(), IsEmpty());
  }
}

TEST_F(FileCommands, FailAndLeaveNothingWhenTheServerIsKilled) {
  huge_file(theirs);
  start_server(serve({"--accept-uploads", "--quota", "4GiB"}));
  const Scratch source;
  Process fetch(askbus({"fetch", root + "huge", ours / "copy"}));
  Process upload(askbus({"upload", huge_file(source), root + "copy"}));
  await_writing(fetch, ours);
  await([&] { return open_files(*server, theirs).size() == 2; });
  server->signal(SIGKILL);
  EXPECT_THAT(finish(fetch), fails(1, "unreachable: fetch"));
  EXPECT_THAT(finish(upload), fails(1, "unreachable: upload"));
  EXPECT_THAT(ours.names(), IsEmpty());
  EXPECT_THAT(theirs.names(), ElementsAre("huge"));
}

TEST_F(FileCommands, ReportADiskThatTakesNoMoreAndLiveOn) {
  const auto limited = [](const Words& command) { return in_shell(R"(ulimit -f 100 && exec "$@")", command); };
  const std::string big = theirs.write("big", noise(mib));
  start_server(limited(serve({"--accept-uploads"})));
  EXPECT_THAT(run(limited(askbus({"fetch", root + "big", ours / "copy"}))),
              fails(1, "too_large: fetch " + root + "big: cannot write \"" + ours / "copy" + "\": File too large"));
  EXPECT_THAT(run(askbus({"upload", big, root + "copy"})), fails(1, "cannot write \"copy\": File too large"));
  EXPECT_THAT(ours.names(), IsEmpty());
  EXPECT_EQ(run(askbus({"upload", ours.write("small", "x"), root})), printed(""));
  EXPECT_THAT(theirs.names(), ElementsAre("big", "small"));
}

TEST_F(FileCommands, CarryOnThroughABrokerThatIsKilledAndRestarted) {
  const std::string content = noise(4 * mib);
  start_server(serve({"--accept-uploads"}));
  RpcEnv env({.brokers = {address}, .log = [](LogLevel, std::string_view) {}});
  // The callback cannot do it: a Process is killed when the thread that started it ends.
  const auto through_a_restart = [&](const std::function<Future<std::uint64_t>(ProgressCallback)>& start) {
    const auto midway = std::make_shared<std::latch>(1);
    const auto killed = std::make_shared<std::latch>(1);
    const auto transfer = start([midway, killed, first = true](Progress progress) mutable {
      if (progress.done < mib || !std::exchange(first, false)) return;
      midway->count_down();
      killed->wait();
    });
    midway->wait();
    broker->signal(SIGKILL);
    killed->count_down();
    kill_and_restart_broker();
    return transfer.get();
  };
  const std::string path = ours.write("f", content);
  through_a_restart([&](auto hold) { return env.async_upload_file(path, root, {.on_progress = hold}); });
  through_a_restart([&](auto hold) { return env.async_fetch_file(root + "f", ours / "copy", {.on_progress = hold}); });
  EXPECT_TRUE(theirs.read("f") == content);
  EXPECT_TRUE(ours.read("copy") == content);
}

TEST_F(FileCommands, MoveTwoGibibytesThroughABrokerRestartInUnder100MegabytesEach) {
  if (!full() || sanitized) GTEST_SKIP() << "only in the full form, and without a sanitizer's memory";
  theirs.write_noise("big", 2048);
  start_server(serve());
  Process fetch(askbus({"fetch", root + "big", ours / "copy"}));
  await_writing(fetch, ours, 500 * mib);
  std::map<std::string, std::size_t> peaks{{"the first broker", peak_memory(*broker)}};
  kill_and_restart_broker();
  ASSERT_THAT(ours.names(), IsEmpty());
  for (std::size_t peak = peak_memory(fetch); peak > 0; peak = peak_memory(fetch)) {
    peaks["fetch"] = peak;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_EQ(fetch.wait(), 0) << fetch.err();
  peaks["the second broker"] = peak_memory(*broker);
  peaks["serve"] = peak_memory(*server);
  EXPECT_EQ(run({"cmp", theirs / "big", ours / "copy"}), printed(""));
  EXPECT_EQ(peaks.size(), 4);
  for (const auto& [process, peak] : peaks) {
    std::cout << "figure: a fetch of 2 GiB: most resident in " << process << ": " << peak / kib << " KiB\n";
    EXPECT_THAT(peak, testing::AllOf(testing::Gt(0), testing::Lt(100'000'000))) << process;
  }
}

}  // namespace
}  // namespace askbus::test::files_test
