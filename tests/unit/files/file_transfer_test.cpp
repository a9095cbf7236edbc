// Fetching and uploading, as users see them.
#include <sys/stat.h>

#include <future>
#include <latch>

#include "fixture.hpp"
#include "support/full.hpp"

namespace askbus::test::file_transfer_test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;

using Files = FileRoutes;
ON_EVERY_ROUTE(Files);

using RemoteFiles = FileRoutes;
ON_REMOTE_ROUTES(RemoteFiles);

/// Holds a transfer at its first progress report, until it is released.
class Gate {
 public:
  ~Gate() { release(); }

  [[nodiscard]] ProgressCallback callback() const {
    return midway([state = state_] {
      state->reached.count_down();
      state->released.wait(false);
    });
  }
  void await_transfer() const { state_->reached.wait(); }
  void release() const {
    state_->released = true;
    state_->released.notify_all();
  }

 private:
  struct State {
    std::latch reached{1};
    std::atomic<bool> released = false;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

TEST_P(Files, OfEverySizeArriveByteForByteInBothDirections) {
  const std::string directory = serve_theirs();
  open_theirs();
  for (const std::size_t size : {0UL, 1UL, 60 * kib - 1, 60 * kib, 60 * kib + 1, short_or_full(3 * mib, 200 * mib)}) {
    const std::string name = std::to_string(size);
    const std::string content = noise(size);
    EXPECT_EQ(client().upload_file(ours.write(name, content), file_uri(directory, name)), size);
    EXPECT_TRUE(theirs.read(name) == content) << size;
    EXPECT_EQ(client().fetch_file(file_uri(directory, name), ours / "copy"), size);
    EXPECT_TRUE(ours.read("copy") == content) << size;
  }
  stop();
  EXPECT_EQ(theirs.names().size(), 6);
  EXPECT_EQ(ours.names().size(), 7);
}

TEST_P(Files, WithOddNamesAreServedFetchedAndUploaded) {
  const std::string directory = serve_theirs();
  open_theirs();
  for (const std::string& name : std::vector<std::string>{"a b", "*?#%", "%41", "line\nbreak\r", "\xff\xfe", "...",
                                                          "-rf", "ünï", "a\\b", "x:@y", std::string(255, 'n')}) {
    client().upload_file(ours.write(name, name), directory + "/");
    const std::string added = server().file_server().add_file(theirs / name);
    for (const std::string& file : {added, file_uri(directory, name)}) {
      EXPECT_EQ(printable(file), file);
      client().fetch_file(file, ours / "copy");
      EXPECT_EQ(ours.read("copy"), name);
      fs::remove(ours / "copy");
    }
  }
}

TEST_P(Files, CanBeNamedAsTyped) {
  theirs.write("sub dir/100% #1?.txt", "typed");
  client().fetch_file(serve_theirs() + "/sub dir/100% #1?.txt", ours / "copy");
  EXPECT_EQ(ours.read("copy"), "typed");
}

TEST_P(Files, AreFoundUnderTheLongestNameThatFits) {
  const FileServer& files = server().file_server();
  theirs.write("root/a/x", "root");
  theirs.write("root/ab/x", "beside");
  theirs.write("inner/x", "inner");
  EXPECT_EQ(files.add_directory("", theirs / "root"), uri("/files"));
  EXPECT_EQ(files.add_directory("/a/", theirs / "inner"), uri("/files/a"));
  EXPECT_EQ(files.add_directory(theirs / "inner/"), uri("/files/inner"));
  EXPECT_EQ(files.add_file("a/one", theirs.write("single", "single")), uri("/files/a/one"));
  for (const auto& [name, content] : {std::pair("a/x", "inner"), {"ab/x", "beside"}, {"a/one", "single"}}) {
    client().fetch_file(uri("/files/") + name, ours / "copy");
    EXPECT_EQ(ours.read("copy"), content);
  }
}

TEST_P(Files, ReportProgressUpToTheirSize) {
  std::vector<std::uint64_t> done;
  const auto record = [&done](Progress progress) {
    EXPECT_EQ(progress.total, long_enough);
    done.push_back(progress.done);
  };
  const auto check = [&done] {
    ASSERT_GT(done.size(), 10);
    EXPECT_EQ(std::ranges::adjacent_find(done, std::greater_equal()), done.end());
    EXPECT_EQ(std::exchange(done, {}).back(), long_enough);
  };
  client().upload_file(ours.write("f", noise(long_enough)), open_theirs() + "/f", {.on_progress = record});
  check();
  client().fetch_file(serve_theirs() + "/f", ours / "copy", {.on_progress = record});
  check();
}

struct Download {
  std::string uri;
  std::string path;
  using Reply = std::uint64_t;
};

struct Downloader : RpcEndpoint {
  using Handles = Messages<Download, std::string>;

  Task<std::uint64_t> receive_and_reply(Download download) {
    FetchOptions options{.on_progress = [this](Progress progress) {
      (void)schedule_once(forever, [] {});  // Throws outside this endpoint's turn.
      reported = progress.done;
    }};
    const auto fetched = env().async_fetch_file(download.uri, download.path, std::move(options));
    EXPECT_EQ(co_await fetched, long_enough);
    co_return reported;
  }

  std::string receive_and_reply(const std::string& path) {
    return std::to_string(env().fetch_file("askbus://server/files/f", path));
  }

  std::uint64_t reported = 0;
};

TEST_P(Files, AreAwaitedByAnEndpointWhichGetsProgressInItsOwnTurn) {
  const std::string file = server().file_server().add_file(theirs.write("f", noise(long_enough)));
  const auto downloader = client().setup_endpoint<Downloader>("downloader").with_timeout(forever);
  EXPECT_EQ(downloader.ask<Download>(file, ours / "copy").get(), long_enough);
}

TEST_P(Files, AreNotFetchedByABlockingCallOnThePool) {
  server().file_server().add_file(theirs.write("f", "x"));
  const auto downloader = client().setup_endpoint<Downloader>("downloader");
  EXPECT_THAT([&] { downloader.ask(ours / "copy").get(); }, fails(ErrorCode::handler_failed, "co_await"));
  EXPECT_THAT(client().select("/system/transfers").identify().get(), IsEmpty());
}

TEST_P(RemoteFiles, MoveWhileEveryWorkerOfTheServerIsBlocked) {
  struct Blocker : RpcEndpoint {
    Blocker(std::latch* blocked, const std::shared_future<void>& released) {
      blocked->count_down();
      released.wait();
    }
  };
  server_options.threads = 1;
  std::latch blocked(1);
  std::promise<void> release;
  server().setup_endpoint<Blocker>("blocker", &blocked, release.get_future().share());
  blocked.wait();
  EXPECT_EQ(client().upload_file(ours.write("f", noise(mib)), open_theirs() + "/f"), mib);
  EXPECT_EQ(client().fetch_file(serve_theirs() + "/f", ours / "copy"), mib);
  release.set_value();
  stop();
}

TEST_P(Files, CostNothingInAnEnvThatNeverUsesThem) {
  EXPECT_THAT(server().select("/system/files").identify().get(), IsEmpty());
  EXPECT_THAT(server().select("/system/transfers").identify().get(), IsEmpty());
  EXPECT_THAT(fetching(uri("/files/f")),
              fails(ErrorCode::not_found, uri("/files/f") + ": that env has no file server"));
  EXPECT_THAT(uploading(theirs.write("f", "x"), uri("/files/f")), fails(ErrorCode::not_found, "has no file server"));
  expect_nothing_left_in(ours);
}

TEST_P(Files, ManyAtOnceAllArriveThoughTheServerTakesTwoAtATime) {
  server().file_server().set_max_transfers(2);
  const std::string directory = serve_theirs();
  open_theirs();
  std::vector<Future<std::uint64_t>> transfers;
  for (unsigned each = 1; each <= 10; ++each) {
    const std::string down = "down" + std::to_string(each);
    theirs.write(down, noise(100 * kib, each));
    transfers.push_back(client().async_fetch_file(file_uri(directory, down), ours / down));
    const std::string up = ours.write("up" + std::to_string(each), noise(100 * kib, each + 10));
    transfers.push_back(client().async_upload_file(up, directory + "/"));
  }
  for (const auto& transfer : transfers) EXPECT_EQ(transfer.get(), 100 * kib);
  ASSERT_EQ(ours.names(), theirs.names());
  for (const std::string& name : ours.names()) EXPECT_TRUE(ours.read(name) == theirs.read(name)) << name;
}

TEST_P(Files, BeyondFourWithOneServerWaitAndCanBeCancelledThere) {
  const std::string file = server().file_server().add_file(theirs.write("f", "x"));
  std::array<Gate, 4> gates;
  std::vector<Future<std::uint64_t>> held;
  for (const Gate& gate : gates) {
    held.push_back(client().async_fetch_file(file, ours / "copy", {.on_progress = gate.callback()}));
    gate.await_transfer();
  }
  const auto fifth = client().async_fetch_file(file, ours / "fifth");
  const auto sixth = client().async_fetch_file(file, ours / "sixth");
  fifth.cancel();
  gates.front().release();
  EXPECT_EQ(sixth.get(), 1);
  EXPECT_THAT(ours.names(), ElementsAre("copy", "sixth"));
}

TEST_P(Files, FitTheSmallestMessageLimitOnEitherSide) {
  const std::string content = noise(20 * kib);
  server_options.max_message_size = kib;
  client().upload_file(ours.write("f", content), open_theirs() + "/f");
  client().fetch_file(serve_theirs() + "/f", ours / "copy");
  EXPECT_TRUE(ours.read("copy") == content);
  if (is_local()) return;
  const auto roomy = start({.name = "roomy", .listen = "127.0.0.1:0"});
  server().fetch_file(roomy->file_server().add_file(ours / "f"), theirs / "back");
  EXPECT_TRUE(theirs.read("back") == content);
}

TEST(FilesThroughABroker, FitItsSmallestMessageLimit) {
  const Scratch scratch;
  const Broker broker({.listen = "127.0.0.1:0", .max_message_size = kib});
  RpcEnv server({.brokers = {broker.address()}});
  RpcEnv client({.brokers = {broker.address()}});
  EXPECT_EQ(client.fetch_file(server.file_server().add_file(scratch.write("f", noise(mib))), scratch / "copy"), mib);
}

TEST(FilesInATestEnv, MoveAsItIsStepped) {
  const Scratch scratch;
  testkit::TestEnv env;
  env.file_server().add_file(scratch.write("f", noise(mib)));
  EXPECT_EQ(env.fetch_file("/files/f", scratch / "copy"), mib);
}

TEST_P(Files, AFetchReplacesALocalFileAndKeepsItPrivateUnlessToldNotTo) {
  const std::string file = server().file_server().add_file(theirs.write("f", "new"));
  fs::permissions(ours.write("copy", "old"), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_THAT(fetching(file, {.overwrite = false}), fails(ErrorCode::name_taken, "exists already"));
  EXPECT_EQ(ours.read("copy"), "old");
  fetching(file)();
  EXPECT_EQ(ours.read("copy"), "new");
  EXPECT_EQ(fs::status(ours / "copy").permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_THAT(ours.names(), ElementsAre("copy"));
}

TEST_P(Files, AFetchNamesWhatIsWrongWithItsDestination) {
  const std::string file = server().file_server().add_file(theirs.write("f", "x"));
  ASSERT_EQ(mkfifo((ours / "fifo").c_str(), 0600), 0);
  const auto to = [&](const std::string& path) { return [&, path] { client().fetch_file(file, path); }; };
  EXPECT_THAT(to(ours / "missing/copy"), fails(ErrorCode::not_found, ours / "missing/copy"));
  EXPECT_THAT(to(ours.path()), fails(ErrorCode::denied, "is a directory"));
  EXPECT_THAT(to(ours / ""), fails(ErrorCode::denied, "is a directory"));
  EXPECT_THAT(to(ours / "fifo"), fails(ErrorCode::denied, "is not a regular file"));
  EXPECT_THAT(to(""), fails(ErrorCode::invalid_argument, "empty"));
  EXPECT_THAT(to(ours / std::string("a\0b", 3)), fails(ErrorCode::invalid_argument, "NUL"));
  EXPECT_TRUE(fs::is_fifo(ours / "fifo"));
}

TEST_P(Files, ThatChangeMidwayAreAnErrorAndTheOldCopyStays) {
  const std::string file = serve_theirs() + "/f";
  const std::string path = theirs / "f";
  const std::vector<std::function<void()>> changes{[&] { std::ofstream(path, std::ios::app) << "more"; },
                                                   [&] { fs::resize_file(path, 10); },
                                                   [&] {
                                                     const auto before = fs::last_write_time(path);
                                                     std::fstream(path) << "same size, same time";
                                                     fs::last_write_time(path, before);
                                                   }};
  ours.write("copy", "old");
  const std::string content = noise(long_enough);
  for (const auto& change : changes) {
    theirs.write("f", content);
    EXPECT_THAT(fetching(file, {.on_progress = midway(change)}), fails(ErrorCode::handler_failed, "changed while"));
    EXPECT_EQ(ours.read("copy"), "old");
    EXPECT_THAT(ours.names(), ElementsAre("copy"));
  }
}

TEST_P(Files, ThatChangeDuringAnUploadAreNotStored) {
  const std::string path = ours.write("f", noise(long_enough));
  EXPECT_THAT(uploading(path, open_theirs() + "/f", {.on_progress = midway([&] { std::fstream(path) << "x"; })}),
              fails(ErrorCode::handler_failed, path + "\" changed while"));
  expect_nothing_left_in(theirs);
}

TEST_P(Files, ThatHoldMoreThanTheirSizeSaysAreAnErrorAndNotEmpty) {
  EXPECT_THAT(fetching(server().file_server().add_file("/proc/self/status")),
              fails(ErrorCode::handler_failed, "changed while"));
}

TEST_P(Files, ACancelledFetchLeavesNothingAndNoDeadLetters) {
  theirs.write("f", noise(long_enough));
  const Gate gate;
  const auto fetch = client().async_fetch_file(serve_theirs() + "/f", ours / "copy", {.on_progress = gate.callback()});
  gate.await_transfer();
  EXPECT_THAT(ours.open_files(), testing::SizeIs(1));
  fetch.cancel();
  const Error error = fetch.result().error();
  EXPECT_EQ(error.code(), ErrorCode::cancelled);
  EXPECT_FALSE(error.may_have_run());
  gate.release();
  expect_nothing_left_in(ours);
  EXPECT_EQ(client().stats().dead_letters + server().stats().dead_letters, 0);
}

TEST_P(Files, CancelledAtTheirLastChunkAreNotStored) {
  const std::string directory = serve_theirs();
  open_theirs();
  theirs.write("down", "x");
  const Gate down;
  const Gate up;
  const auto fetch = client().async_fetch_file(directory + "/down", ours / "down", {.on_progress = down.callback()});
  const auto upload =
      client().async_upload_file(ours.write("up", "x"), directory + "/", {.on_progress = up.callback()});
  down.await_transfer();
  up.await_transfer();
  fetch.cancel();
  upload.cancel();
  down.release();
  up.release();
  settle(client());
  settle(server());
  EXPECT_THAT(ours.names(), ElementsAre("up"));
  EXPECT_THAT(theirs.names(), ElementsAre("down"));
}

TEST_P(Files, ACancelledUploadLeavesNothingAndFreesItsQuota) {
  const std::string path = ours.write("f", noise(long_enough));
  const std::string file = open_theirs({.quota = long_enough}) + "/f";
  const Gate gate;
  const auto upload = client().async_upload_file(path, file, {.on_progress = gate.callback()});
  gate.await_transfer();
  upload.cancel();
  EXPECT_THAT([&] { upload.get(); }, fails(ErrorCode::cancelled, "upload to " + file));
  gate.release();
  expect_nothing_left_in(theirs);
  EXPECT_EQ(client().upload_file(path, file), long_enough);
}

TEST_P(Files, AProgressCallbackThatThrowsEndsTheTransfer) {
  theirs.write("f", noise(long_enough));
  EXPECT_THAT(fetching(serve_theirs() + "/f", {.on_progress = [](Progress) { throw std::runtime_error("enough"); }}),
              fails(ErrorCode::handler_failed, "the progress callback threw: enough"));
  expect_nothing_left_in(ours);
}

TEST_P(Files, AreRefusedOnceTheEnvIsShuttingDown) {
  const std::string file = server().file_server().add_file(theirs.write("f", "x"));
  client().shutdown();
  EXPECT_THAT(fetching(file), fails(ErrorCode::shutting_down, file));
}

TEST_P(Files, UnderWayOrWaitingFailWhenTheirEnvShutsDownAndLeaveNothing) {
  const std::string directory = serve_theirs();
  open_theirs();
  theirs.write("down", noise(long_enough));
  ours.write("up", noise(long_enough));
  std::array<Gate, 4> gates;
  std::vector<Future<std::uint64_t>> transfers;
  for (const Gate& gate : gates) {
    transfers.push_back(
        transfers.size() % 2 == 0
            ? client().async_fetch_file(directory + "/down", ours / "down", {.on_progress = gate.callback()})
            : client().async_upload_file(ours / "up", directory + "/", {.on_progress = gate.callback()}));
    gate.await_transfer();
  }
  transfers.push_back(client().async_fetch_file(directory + "/down", ours / "waiting"));
  client().shutdown();
  client().await_termination();
  for (const Gate& gate : gates) gate.release();
  for (const auto& transfer : transfers)
    EXPECT_THAT([&] { transfer.get(); }, fails(ErrorCode::shutting_down, directory));
  stop();
  EXPECT_THAT(ours.names(), ElementsAre("up"));
  EXPECT_THAT(theirs.names(), ElementsAre("down"));
  EXPECT_THAT(ours.open_files(), IsEmpty());
  EXPECT_THAT(theirs.open_files(), IsEmpty());
}

TEST_P(RemoteFiles, AFetchFailsWhenTheServerShutsDownMidway) {
  client_options.connect_timeout = std::chrono::seconds(3);
  theirs.write("f", noise(long_enough));
  const auto end_server = [this] {
    server().shutdown();
    server().await_termination();
  };
  EXPECT_THROW(fetching(serve_theirs() + "/f", {.on_progress = midway(end_server)})(), Error);
  EXPECT_THAT(ours.names(), IsEmpty());
  EXPECT_THAT(ours.open_files(), IsEmpty());
}

TEST_P(RemoteFiles, LetOtherAsksThroughWhileATransferIsStuck) {
  theirs.write("f", noise(long_enough));
  const Gate gate;
  const auto stuck = client().async_fetch_file(serve_theirs() + "/f", ours / "f", {.on_progress = gate.callback()});
  gate.await_transfer();
  EXPECT_EQ(client().fetch_file(serve_theirs() + "/f", ours / "copy"), long_enough);
  EXPECT_FALSE(stuck.ready());
  gate.release();
  EXPECT_EQ(stuck.get(), long_enough);
}

TEST_P(Files, UploadsAreOffUnlessTheOwnerAcceptsThem) {
  const std::string path = ours.write("f", "x");
  EXPECT_THAT(uploading(path, serve_theirs() + "/f"), fails(ErrorCode::denied, "accept_uploads"));
  EXPECT_THAT(theirs.names(), IsEmpty());
}

TEST_P(Files, UploadsCannotBeReadBackUnlessTheDirectoryIsServed) {
  const std::string file = open_theirs() + "/f";
  client().upload_file(ours.write("f", "x"), file);
  EXPECT_THAT(fetching(file), fails(ErrorCode::not_found, "no file is served"));
}

TEST_P(Files, UploadsOverwriteOnlyIfBothSidesSaySo) {
  const std::string path = ours.write("f", "new");
  const std::string strict = open_theirs() + "/f";
  const std::string lenient = server().file_server().accept_uploads(theirs.path(), {.allow_overwrite = true}) + "/f";
  theirs.write("f", "old");
  EXPECT_THAT(uploading(path, strict), fails(ErrorCode::name_taken, "exists already"));
  EXPECT_THAT(uploading(path, lenient), fails(ErrorCode::name_taken, "exists already"));
  EXPECT_THAT(uploading(path, strict, {.overwrite = true}), fails(ErrorCode::denied, "allow_overwrite"));
  EXPECT_EQ(theirs.read("f"), "old");
  uploading(path, lenient, {.overwrite = true})();
  EXPECT_EQ(theirs.read("f"), "new");
  EXPECT_THAT(theirs.names(), ElementsAre("f"));
}

TEST_P(Files, OfTwoUploadsToOneNameTheFirstToFinishStays) {
  const std::string file = open_theirs() + "/f";
  const auto overtake = [&] { client().upload_file(ours.write("quick", "quick"), file); };
  EXPECT_THAT(uploading(ours.write("slow", noise(long_enough)), file, {.on_progress = midway(overtake)}),
              fails(ErrorCode::name_taken, "exists already"));
  EXPECT_EQ(theirs.read("f"), "quick");
  EXPECT_THAT(theirs.names(), ElementsAre("f"));
}

TEST_P(Files, TheQuotaCountsWhatIsThereAndSeesWhatWasRemoved) {
  theirs.write("sub/old", noise(600));
  const std::string directory = open_theirs({.quota = 1000}) + "/";
  EXPECT_THAT(uploading(ours.write("401", noise(401)), directory), fails(ErrorCode::too_large, "quota of 1000 bytes"));
  EXPECT_EQ(client().upload_file(ours.write("400", noise(400)), directory + "sub/"), 400);
  EXPECT_THAT(uploading(ours.write("1", "x"), directory), fails(ErrorCode::too_large, "it holds 1000 bytes"));
  fs::remove(theirs / "sub/old");
  EXPECT_EQ(client().upload_file(ours / "401", directory), 401);
}

TEST_P(Files, TheQuotaCountsUploadsUnderWay) {
  const std::string directory = open_theirs({.quota = long_enough + 1}) + "/";
  const auto meanwhile = [&] {
    EXPECT_THAT(uploading(ours.write("two", "xx"), directory), fails(ErrorCode::too_large, "2 MiB are under way"));
    uploading(ours.write("one", "x"), directory)();
  };
  uploading(ours.write("big", noise(long_enough)), directory, {.on_progress = midway(meanwhile)})();
  EXPECT_THAT(theirs.names(), ElementsAre("big", "one"));
}

TEST_P(Files, EmptyUploadsAreBoundedByNumber) {
  const std::string directory = open_theirs({.max_files = 2});
  const std::string empty = ours.write("empty", "");
  client().upload_file(empty, directory + "/1");
  client().upload_file(empty, directory + "/2");
  EXPECT_THAT(uploading(empty, directory + "/3"), fails(ErrorCode::too_large, "max_files"));
}

}  // namespace
}  // namespace askbus::test::file_transfer_test
