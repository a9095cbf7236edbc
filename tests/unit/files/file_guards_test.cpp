// What the file server refuses, clients that speak its protocol badly, and its parts one by one.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <future>

#include "files/file_uri.hpp"
#include "files/file_writer.hpp"
#include "files/protocol.hpp"
#include "text.hpp"

#include "fixture.hpp"

namespace askbus::test::file_guards_test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using files::Bytes;
using files::Chunk;
using files::Fetch;
using files::FileWriter;
using files::Offer;
using files::Read;
using files::Upload;
using testing::ElementsAre;
using testing::IsEmpty;

using FileGuards = FileRoutes;
ON_EVERY_ROUTE(FileGuards);

using RemoteFileGuards = FileRoutes;
ON_REMOTE_ROUTES(RemoteFileGuards);

TEST_P(FileGuards, AMissingFileIsNotFoundAndTheErrorHidesTheRealPath) {
  const std::string file = serve_theirs() + "/missing";
  const Error error = client().async_fetch_file(file, ours / "copy").result().error();
  EXPECT_EQ(error.code(), ErrorCode::not_found);
  EXPECT_EQ(error.what(), "fetch " + file + ": cannot open \"dir/missing\": No such file or directory");
  EXPECT_FALSE(error.may_have_run());
  EXPECT_THAT(fetching(uri("/files/other")), fails(ErrorCode::not_found, "no file is served as \"other\""));
  EXPECT_THAT(uploading(ours / "missing", open_theirs() + "/"), fails(ErrorCode::not_found, ours / "missing"));
  EXPECT_THAT(uploading(theirs.write("f", "x"), file + "/f"), fails(ErrorCode::not_found, "dir/missing/f"));
  expect_nothing_left_in(ours);
}

TEST_P(FileGuards, PathsThatLeaveTheDirectoryAreRefusedInBothDirections) {
  const Scratch outside;
  const std::string secret = outside.write("secret", "secret");
  const std::string up_and_over = "../" + fs::path(outside.path()).filename().string();
  fs::create_symlink(outside.path(), theirs / "absolute");
  fs::create_symlink(up_and_over, theirs / "relative");
  fs::create_symlink(up_and_over + "/secret", theirs / "file");
  fs::create_symlink(up_and_over + "/new", theirs / "dangling");
  fs::create_symlink("loop", theirs / "loop");
  server().file_server().add_directory("", theirs.path());
  const std::string root = server().file_server().accept_uploads("", theirs.path(), {.allow_overwrite = true}) + "/";
  const Scratch source;
  const std::string path = source.write("f", "overwritten");
  for (const std::string& name : std::vector<std::string>{
           up_and_over + "/secret", "%2e%2E" + up_and_over.substr(2) + "%2Fsecret", "a/../b", "..", secret,
           "absolute/secret", "relative/secret", "relative/new", "file", "dangling", "loop"}) {
    EXPECT_THAT(fetching(root + name), fails(ErrorCode::denied, "")) << name;
    EXPECT_THAT(uploading(path, root + name, {.overwrite = true}), fails(ErrorCode::denied, "")) << name;
  }
  EXPECT_THAT(outside.names(), ElementsAre("secret"));
  EXPECT_EQ(outside.read("secret"), "secret");
  expect_nothing_left_in(ours);
}

TEST_P(FileGuards, MalformedPathsAreRefused) {
  const std::string directory = serve_theirs();
  theirs.write("f", "x");
  for (const std::string& rest : std::vector<std::string>{"/f%00.txt", "//f", "/./f", "/f/",
                                                          "/" + std::string(256, 'n'), std::string(9000, 'n')}) {
    EXPECT_THAT(fetching(directory + rest), fails(ErrorCode::invalid_argument, "")) << rest;
  }
  EXPECT_THAT(fetching(uri("/files/")), fails(ErrorCode::invalid_argument, "names no file"));
}

TEST_P(FileGuards, LinksThatStayInsideAreFollowed) {
  theirs.write("v2/data", "inside");
  fs::create_directory(theirs / "links");
  fs::create_symlink("../v2", theirs / "links/latest");
  fetching(serve_theirs() + "/links/latest/data")();
  EXPECT_EQ(ours.read("copy"), "inside");
}

TEST_P(FileGuards, LinksMeanWhatTheyMeanToTheKernel) {
  theirs.write("a/b/f", "deep");
  theirs.write("a/f", "middle");
  theirs.write("f", "top");
  fs::create_symlink("a/./b//", theirs / "down");
  fs::create_symlink("down/../f", theirs / "beside");
  fs::create_symlink("f/../f", theirs / "through");
  fs::create_symlink("f/", theirs / "slash");
  fs::create_symlink("a/../../" + fs::path(theirs.path()).filename().string() + "/f", theirs / "out-and-in");
  fs::create_symlink("f", theirs / "chain1");
  for (int length = 2; length <= 41; ++length) {
    fs::create_symlink("chain" + std::to_string(length - 1), theirs / ("chain" + std::to_string(length)));
  }
  const std::string root = serve_theirs() + "/";
  for (const char* name : {"down/f", "beside", "chain40"}) {
    fetching(root + name)();
    EXPECT_EQ(ours.read("copy"), theirs.read(name)) << name;
  }
  EXPECT_THAT(fetching(root + "through"), fails(ErrorCode::not_found, "Not a directory"));
  EXPECT_THAT(fetching(root + "slash"), fails(ErrorCode::not_found, "Not a directory"));
  EXPECT_THAT(fetching(root + "chain41"), fails(ErrorCode::denied, "Too many levels"));
  EXPECT_THAT(fetching(root + "out-and-in"), fails(ErrorCode::denied, "leaves the directory"));
}

/// As systemd's RestrictSUIDSGID does, for the calling thread and those that it starts.
void refuse_openat2() {
  std::array<sock_filter, 4> rules{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat2, 0, 1),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog filter{.len = rules.size(), .filter = rules.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
  ASSERT_EQ(syscall(SYS_openat2, AT_FDCWD, ".", nullptr, 0), -1);
  ASSERT_EQ(errno, ENOSYS);
}

TEST(FilesWithoutOpenat2, AreFetchedUploadedAndGuarded) {
  const Scratch scratch;
  scratch.write("served/sub/f", "public");
  scratch.write("secret", "secret");
  fs::create_symlink("sub", scratch / "served/inside");
  fs::create_symlink("..", scratch / "served/outside");
  std::async(std::launch::async, [&] {
    ASSERT_NO_FATAL_FAILURE(refuse_openat2());
    RpcEnv env({.log = no_log});
    const std::string root = env.file_server().add_directory(scratch / "served");
    env.file_server().accept_uploads(scratch / "served");
    env.fetch_file(root + "/inside/f", scratch / "copy");
    env.upload_file(scratch / "copy", root + "/inside/new");
    env.fetch_file(env.file_server().add_file(scratch / "served/sub/new"), scratch / "back");
    EXPECT_EQ(scratch.read("back"), "public");
    EXPECT_THAT([&] { env.fetch_file(root + "/outside/secret", scratch / "copy"); },
                fails(ErrorCode::denied, "leaves"));
    EXPECT_THAT([&] { env.upload_file(scratch / "copy", root + "/outside/new"); }, fails(ErrorCode::denied, "leaves"));
  }).get();
}

TEST_P(FileGuards, FifosDevicesAndDirectoriesAreRefusedWithoutBlocking) {
  ASSERT_EQ(mkfifo((theirs / "fifo").c_str(), 0600), 0);
  fs::create_directory(theirs / "sub");
  const std::string directory = serve_theirs();
  open_theirs({.allow_overwrite = true});
  const std::string path = theirs.write("f", "x");
  for (const char* rest : {"/fifo", "/sub", ""}) {
    EXPECT_THAT(fetching(directory + rest), fails(ErrorCode::denied, "\" is ")) << rest;
    EXPECT_THAT(uploading(path, directory + rest, {.overwrite = true}), fails(ErrorCode::denied, "\" is ")) << rest;
  }
  EXPECT_THAT(uploading(theirs / "fifo", directory + "/new"), fails(ErrorCode::denied, "not a regular file"));
  EXPECT_THAT(uploading("/dev/null", directory + "/new"), fails(ErrorCode::denied, "not a regular file"));
}

TEST_P(FileGuards, ALinkSwappedInForAnAddedFileIsRefused) {
  const std::string file = server().file_server().add_file(theirs.write("f", "public"));
  fs::remove(theirs / "f");
  fs::create_symlink(theirs.write("secret", "secret"), theirs / "f");
  EXPECT_THAT(fetching(file), fails(ErrorCode::denied, "a symbolic link has taken its place"));
}

TEST_P(FileGuards, ALinkSwappedInDuringAnUploadIsNotFollowed) {
  const Scratch outside;
  fs::create_directory(theirs / "sub");
  const auto swap = [&] {
    fs::rename(theirs / "sub", theirs / "moved");
    fs::create_symlink(outside.path(), theirs / "sub");
  };
  uploading(ours.write("f", noise(long_enough)), open_theirs() + "/sub/f", {.on_progress = midway(swap)})();
  EXPECT_THAT(outside.names(), IsEmpty());
  EXPECT_EQ(fs::file_size(theirs / "moved/f"), long_enough);
}

TEST_P(FileGuards, ALinkThatKeepsBeingSwappedInNeverLetsASecretOut) {
  const Scratch outside;
  outside.write("f", "secret");
  theirs.write("sub/f", "public");
  fs::create_symlink(outside.path(), theirs / "link");
  const std::string file = serve_theirs() + "/sub/f";
  const auto swap = [this] {
    ASSERT_EQ(renameat2(AT_FDCWD, (theirs / "sub").c_str(), AT_FDCWD, (theirs / "link").c_str(), RENAME_EXCHANGE), 0);
  };
  for (int round = 0; round < 20; ++round) {
    const auto fetch = client().async_fetch_file(file, ours / "copy");
    while (!fetch.wait_for(20us)) swap();
    if (const auto result = fetch.result()) {
      EXPECT_EQ(ours.read("copy"), "public");
    } else {
      EXPECT_EQ(result.error().code(), ErrorCode::denied) << result.error().what();
    }
  }
}

/// Asks the file server on a test's behalf, so that the request has a sender, and gives every read the same answer.
class Impostor : public RpcEndpoint {
 public:
  using Handles = Messages<Fetch, Upload, Read>;

  /// With no chunk its streams stay empty, and it tells `witness` of each.
  Impostor(std::string server, std::optional<Chunk> chunk, RpcEndpointRef witness = {})
      : server_(std::move(server)), chunk_(std::move(chunk)), witness_(std::move(witness)) {}

  Task<Offer> receive_and_reply(Fetch fetch) { co_return co_await select(server_).ask(fetch); }
  Task<> receive_and_reply(Upload upload) { co_await select(server_).ask(upload); }

  Stream<Chunk> receive_and_reply(const Read& /*read*/) {
    if (!chunk_) {
      witness_.send("read");
      co_await delay(forever);
    }
    co_yield *chunk_;
  }

  static EndpointOptions named(std::string name) { return {.name = std::move(name), .reentrant = true}; }

 private:
  std::string server_;
  std::optional<Chunk> chunk_;
  RpcEndpointRef witness_;
};

/// From `printf abc | b2sum -l 256`.
Bytes hash_of_abc() {
  return {0xbd, 0xdd, 0x81, 0x3c, 0x63, 0x42, 0x39, 0x72, 0x31, 0x71, 0xef, 0x3f, 0xee, 0x98, 0x57, 0x9b,
          0x94, 0x96, 0x4e, 0x3b, 0xb1, 0xcb, 0x3e, 0x42, 0x72, 0x62, 0xc8, 0xc0, 0x68, 0xd5, 0x23, 0x19};
}

TEST_P(FileGuards, OnlyBytesThatMatchTheirSizeAndHashAreStored) {
  open_theirs({.quota = std::numeric_limits<std::uint64_t>::max()});
  int count = 0;
  const auto offering = [&](const Chunk& chunk, std::uint64_t size = 3, std::uint32_t max_chunk = 1000) {
    const auto source =
        client().setup_endpoint<Impostor>(Impostor::named(std::to_string(++count)), uri("/system/files"), chunk);
    return [=] { source.ask<Upload>("dir/f", size, max_chunk, false).get(); };
  };
  const Chunk abc{{'a', 'b', 'c'}, hash_of_abc()};
  EXPECT_THAT(offering({{'a', 'b', 'd'}, hash_of_abc()}), fails(ErrorCode::bad_message, "does not match its hash"));
  EXPECT_THAT(offering({{'a', 'b', 'c'}, std::nullopt}), fails(ErrorCode::bad_message, "does not match its hash"));
  EXPECT_THAT(offering(abc, 2), fails(ErrorCode::bad_message, "a chunk has 3 bytes"));
  EXPECT_THAT(offering(abc, 4), fails(ErrorCode::bad_message, "a chunk has 3 bytes"));
  EXPECT_THAT(offering(abc, 6, 3), fails(ErrorCode::bad_message, "it ends after 3 of its 6 bytes"));
  EXPECT_THAT(offering(abc, 3, 0), fails(ErrorCode::bad_message, "max_chunk"));
  EXPECT_THAT(offering(abc, std::numeric_limits<std::uint64_t>::max()), fails(ErrorCode::too_large, "No space left"));
  EXPECT_THAT([&] { client().select(uri("/system/files")).ask<Upload>("dir/f", 3U, 1000U, false).get(); },
              fails(ErrorCode::invalid_argument, "must come from the endpoint"));
  expect_nothing_left_in(theirs);
  offering(abc)();
  EXPECT_EQ(theirs.read("f"), "abc");
}

TEST_P(FileGuards, ASourceGivesItsChunksInOrderAndTheHashWithTheLast) {
  server().file_server().add_file(theirs.write("f", "abc"));
  const Offer offer = client().select(uri("/system/files")).ask<Fetch>("f").get();
  EXPECT_EQ(offer.size, 3);
  Stream<Chunk> chunks = offer.source.ask<Read>(2U).get();
  const Chunk first = *chunks.next().get();
  EXPECT_THAT(first.bytes, ElementsAre('a', 'b'));
  EXPECT_EQ(first.hash, std::nullopt);
  EXPECT_EQ(chunks.next().get()->hash, hash_of_abc());
  EXPECT_FALSE(chunks.next().get());
  expect_nothing_left_in(ours);
}

TEST_P(FileGuards, ASourceIsReadOnceAndEndsWhenItsStreamIsDropped) {
  server().file_server().add_file(theirs.write("f", noise(long_enough)));
  const Offer offer = client().select(uri("/system/files")).ask<Fetch>("f").get();
  for (const Read& read : {Read{0}, Read{100 * kib}, Read{0xffffffff}})
    EXPECT_THAT([&] { offer.source.ask(read).get(); }, fails(ErrorCode::invalid_argument, "a chunk's length"));
  Stream<Chunk> chunks = offer.source.ask<Read>(1000U).get();
  EXPECT_THAT([&] { offer.source.ask<Read>(1000U).get(); }, fails(ErrorCode::denied, "is over"));
  chunks = {};
  expect_nothing_left_in(ours);
}

TEST_P(FileGuards, OpenTransfersAreBoundedAndEndWithTheirClient) {
  server_options.ask_timeout = 1h;
  server().file_server().add_file(theirs.write("f", "x"));
  server().file_server().set_max_transfers(2);
  const auto idler = client().setup_endpoint<Impostor>(Impostor::named("idler"), uri("/system/files"), Chunk());
  const Offer offer = idler.ask<Fetch>("f").get();
  idler.ask<Fetch>("f").get();
  EXPECT_THAT([&] { idler.ask<Fetch>("f").get(); }, fails(ErrorCode::overloaded, "limit of 2 transfers"));
  EXPECT_THAT([&] { offer.source.ask<Read>(1U).get(); }, fails(ErrorCode::denied, "another env's"));
  EXPECT_THAT(theirs.open_files(), testing::SizeIs(2));
  client().stop(idler);
  expect_nothing_left_in(ours);
}

TEST_P(RemoteFileGuards, AbandonedTransfersAreCleanedUpWhenTheSessionEnds) {
  server_options.ask_timeout = 1h;
  server().file_server().add_file(ours.write("f", "x"));
  open_theirs({.quota = 1});
  {
    const auto leaver = start({.name = "leaver", .shutdown_timeout = 500ms, .log = no_log});
    testkit::Probe<std::string> witness(*leaver);
    const auto idler =
        leaver->setup_endpoint<Impostor>(Impostor::named("idler"), uri("/system/files"), std::nullopt, witness.ref());
    idler.ask<Fetch>("f").get();
    idler.ask<Upload>("dir/f", 1U, 1000U, false);
    witness.expect<std::string>(2min);
    EXPECT_THAT(ours.open_files(), testing::SizeIs(1));
    EXPECT_THAT(theirs.open_files(), testing::SizeIs(1));
  }
  expect_nothing_left_in(theirs);
  EXPECT_EQ(client().upload_file(ours / "f", uri("/files/dir/f")), 1);
}

TEST(FilePatience, ATransferThatStandsStillIsGivenUpAfterAskTimeout) {
  const Scratch scratch;
  testkit::TestEnv env({.ask_timeout = 20s});
  env.file_server().add_file(scratch.write("f", noise(mib)));
  const Offer offer = env.select("/system/files").ask<Fetch>("f").get();
  env.advance(19s);
  const Stream<Chunk> chunks = offer.source.ask<Read>(1000U).get();
  env.advance(19s);
  EXPECT_THAT(scratch.open_files(), testing::SizeIs(1));
  env.advance(2s);
  EXPECT_THAT(scratch.open_files(), IsEmpty());
}

TEST(FilePatience, ABusyServerIsTriedForAskTimeout) {
  const Scratch scratch;
  testkit::TestEnv env({.ask_timeout = 20s});
  env.file_server().add_file(scratch.write("f", noise(mib)));
  env.file_server().accept_uploads("up", scratch.path());
  env.file_server().set_max_transfers(1);
  const Offer hog = env.select("/system/files").ask<Fetch>("f").get();
  const auto fetch = env.async_fetch_file("/files/f", scratch / "copy");
  const auto upload = env.async_upload_file(scratch / "f", "/files/up/copy");
  env.advance(15s);
  const Stream<Chunk> chunks = hog.source.ask<Read>(1000U).get();
  EXPECT_FALSE(fetch.ready() || upload.ready());
  EXPECT_THAT([&] { fetch.get(); }, fails(ErrorCode::overloaded, "set_max_transfers"));
  EXPECT_THAT([&] { upload.get(); }, fails(ErrorCode::overloaded, "set_max_transfers"));
}

TEST(FileNames, StandForOneThingEach) {
  const Scratch scratch;
  testkit::TestEnv env({.name = "e"});
  const FileServer& files = env.file_server();
  EXPECT_EQ(files.add_file(scratch.write("a/x y", "1")), "askbus://e/files/x%20y");
  EXPECT_EQ(files.add_file(scratch / "a/../a/x y"), "askbus://e/files/x%20y");
  EXPECT_THAT([&] { files.add_file(scratch.write("b/x y", "2")); }, fails(ErrorCode::name_taken, scratch / "a/x y"));
  EXPECT_THAT([&] { files.add_directory("x y", scratch / "b"); }, fails(ErrorCode::name_taken, "x%20y"));
  EXPECT_EQ(files.add_directory(scratch / "b"), files.add_directory(scratch / "b/."));
  EXPECT_THAT([&] { files.add_directory("b", scratch / "a"); }, fails(ErrorCode::name_taken, "files/b"));
  files.accept_uploads(scratch / "b");
  EXPECT_THAT([&] { files.accept_uploads(scratch / "b", {.quota = 1}); }, fails(ErrorCode::name_taken, "files/b"));
}

TEST(FileNames, AreRefusedForWhatCannotBeServed) {
  const Scratch scratch;
  testkit::TestEnv env;
  const FileServer& files = env.file_server();
  const std::string file = scratch.write("f", "x");
  EXPECT_THAT([&] { files.add_file(scratch / "missing"); }, fails(ErrorCode::not_found, scratch / "missing"));
  EXPECT_THAT([&] { files.add_file(scratch.path()); }, fails(ErrorCode::denied, "is a directory"));
  EXPECT_THAT([&] { files.add_file("/dev/null"); }, fails(ErrorCode::denied, "is not a regular file"));
  EXPECT_THAT([&] { files.add_directory(file); }, fails(ErrorCode::not_found, "Not a directory"));
  EXPECT_THAT([&] { files.add_file("", file); }, fails(ErrorCode::invalid_argument, "names no file"));
  EXPECT_THAT([&] { files.add_file("a/../b", file); }, fails(ErrorCode::denied, "\"..\""));
  EXPECT_THAT([&] { files.set_max_transfers(0); }, fails(ErrorCode::invalid_argument, "max_transfers"));
}

TEST(FileUris, CarryAnyBytes) {
  for (unsigned seed = 1; seed <= 200; ++seed) {
    const std::string name = noise(seed, seed);
    const auto parsed = files::FileUri::parse(file_uri("askbus.tcp://e@[::1]:7/files", name));
    EXPECT_EQ(parsed.path, name);
    EXPECT_EQ(parsed.server.to_string(), "askbus.tcp://e@[::1]:7/system/files");
  }
  EXPECT_EQ(percent_decode("%4a%4A%4%-1%g0%"), "JJ%4%-1%g0%");
}

TEST(FileUris, ThatAreMalformedAreQuotedBack) {
  for (const char* text : {"", "f", "askbus://e", "askbus://e/files", "askbus://e/user/f", "askbus://e/filesx/f"}) {
    EXPECT_THAT([&] { files::FileUri::parse(text); },
                fails(ErrorCode::invalid_argument, '"' + std::string(text) + '"'));
  }
  EXPECT_THAT([] { files::FileUri::parse("http://e/files/f"); }, fails(ErrorCode::invalid_argument, "askbus://"));
}

TEST(FileWriterWithAHiddenDraft, LeavesOnlyTheWholeFile) {
  const Scratch scratch;
  const auto write = [&](bool overwrite, const std::function<void(FileWriter&)>& finish) {
    FileWriter writer(files::Place::local(scratch / "f"), overwrite, FileWriter::Draft::hidden);
    writer.write(Bytes{'a', 'b', 'c'});
    writer.seal(hash_of_abc());
    EXPECT_THAT(scratch.names(), testing::Contains(testing::StartsWith(".askbus-")));
    finish(writer);
  };
  write(false, [](FileWriter&) {});
  EXPECT_THAT(scratch.names(), IsEmpty());
  for (const bool overwrite : {false, true}) {
    write(overwrite, &FileWriter::publish);
    EXPECT_THAT(scratch.names(), ElementsAre("f"));
    EXPECT_EQ(scratch.read("f"), "abc");
  }
}

}  // namespace
}  // namespace askbus::test::file_guards_test
