// Peers that use ZeroMQ's own framing to end a process or to use up its memory, below anything that askbus reads.
#include <askbus/askbus.hpp>

#include <csignal>
#include <fstream>
#include <list>

#include "keys/rules.hpp"
#include "net/socket.hpp"
#include "programs.hpp"
#include "raw_link.hpp"
#include "support/full.hpp"
#include "support/routes.hpp"
#include "support/scratch.hpp"
#include "text.hpp"

namespace askbus::test::hostile_peer_test {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

const std::string zmtp_ping = "\4\7\4PING\0\0"s;

std::string repeated(std::string_view piece, std::size_t count) {
  std::string bytes;
  for (; count > 0; --count) bytes += piece;
  return bytes;
}

std::string command(std::string_view body) { return '\6' + RawLink::part(body).substr(1); }

std::string short_part(const wire::Header& header) {
  const wire::Buffer frame = wire::encode_frame(header);
  return "\0"s + static_cast<char>(frame.size()) + std::string(frame.view());
}

std::string largest_ping() {
  return RawLink::part(wire::encode_frame(wire::Ping{}, std::string(16 * mib, 'x')).view());
}

/// A mebibyte of a message that goes on.
std::string large_part() { return RawLink::part(std::string(mib, 'x'), true); }
std::string empty_parts() { return repeated("\1\0"s, mib / 2); }

void write_times(RawLink& link, std::string_view bytes, std::size_t count) {
  for (; count > 0; --count) link.write(bytes);
}

/// Returns once all that the link sent before has been read.
void await_pong(RawLink& link) {
  link.say(wire::Ping{});
  link.next_of_kind<wire::Pong>();
}

/// A sanitizer's own memory would drown the figure, so there it is 0.
std::size_t peak_memory(const Process& process) {
  std::ifstream status(concat("/proc/", process.id(), "/status"));
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  std::size_t size = 0;
  status >> size;
  testing::Test::RecordProperty("peak_mib", static_cast<int>(size / kib));
  return sanitized ? 0 : size * kib;
}

/// A whole message of 400 MiB, which stock libzmq sends part by part.
void send_many_parts(zmq::socket_t& socket) {
  zmq::message_t part(std::string(mib, 'x'));
  for (int left = 400; left > 0; --left) {
    zmq::message_t shared;
    shared.copy(part);
    ASSERT_TRUE(socket.send(shared, left > 1 ? zmq::send_flags::sndmore : zmq::send_flags::none));
  }
}

/// A broker or a listening env, with its log on its standard output.
class Target : public testing::TestWithParam<Route> {
 protected:
  void start(const Words& flags = {}) {
    const Words serve = GetParam() == Route::brokered ? Words{program("askbus-broker"), "--no-shortcuts"}
                                                      : Words{program("askbus"), "echo", "--name", "echo"};
    target.emplace(merged(serve + Words{"--listen", "127.0.0.1:0"} + flags));
    const std::string line = line_with(*target, "ready ");
    address = line.substr(line.rfind(' ') + 1);
  }

  void TearDown() override {
    links_.clear();
    target->signal(SIGTERM);
    EXPECT_EQ(target->wait(), 0) << target->out().substr(target->out().size() - std::min(kib, target->out().size()));
  }

  void greet(RawLink& link) {
    const std::string verdict = link.verdict_on(RawLink::hello(concat("raw-", ++count_)));
    if (verdict != "welcome") throw std::runtime_error(verdict);
  }

  RawLink& new_link() {
    greet(links_.emplace_back(address));
    return links_.back();
  }

  std::optional<Process> target;
  std::string address;

 private:
  std::list<RawLink> links_;
  int count_ = 0;
};

class HostilePeer : public Target {
 protected:
  void SetUp() override { start(); }

  /// One that has said hello under a routing id of its own choice.
  zmq::socket_t dealer_called(const std::string& routing_id, std::string_view name) {
    zmq::socket_t dealer(context_, zmq::socket_type::dealer);
    dealer.set(zmq::sockopt::linger, 0);
    dealer.set(zmq::sockopt::rcvtimeo, static_cast<int>(Process::patience / std::chrono::milliseconds(1)));
    dealer.set(zmq::sockopt::routing_id, routing_id);
    dealer.connect("tcp://" + address);
    EXPECT_TRUE(dealer.send(zmq::buffer(wire::encode_frame(RawLink::hello(name)).view())));
    return dealer;
  }

  template <class Kind>
  static bool is_told(zmq::socket_t& dealer) {
    zmq::message_t frame;
    return dealer.recv(frame) && wire::decode_frame(frame.to_string_view()).as<Kind>() != nullptr;
  }

 private:
  zmq::context_t context_;
};
ON_ENV_AND_BROKER(HostilePeer);

TEST_P(HostilePeer, ThatPingsInABurstAndResetsEndsNothing) {
  const std::string burst = repeated(repeated(short_part(wire::Ping{}), 20) + zmtp_ping, 500);
  for (int round = 0; round < (sanitized ? 20 : 200); ++round) {
    RawLink link(address);
    greet(link);
    link.write(burst);  // Closing with the answers unread resets the connection.
  }
  await_pong(new_link());
}

TEST_P(HostilePeer, ThatNeverEndsAMessageOfLargePartsIsCut) {
  RawLink& link = new_link();
  write_times(link, large_part(), 400);
  ASSERT_LT(peak_memory(*target), 200 * mib);
  EXPECT_TRUE(link.is_cut());
  EXPECT_THAT(line_with(*target, "cut the connection with 127.0.0.1"), HasSubstr("unfinished message"));
  await_pong(new_link());
}

TEST_P(HostilePeer, ThatNeverEndsAMessageOfEmptyPartsIsCutEachTime) {
  const std::string parts = empty_parts();
  for (int round = 0; round < (sanitized ? 1 : 8); ++round) {
    RawLink& link = new_link();
    write_times(link, parts, sanitized ? 20 : 15);  // Fewer bytes than a legal frame, where memory can be measured.
    ASSERT_TRUE(link.is_cut());
    ASSERT_LT(peak_memory(*target), 320 * mib);
  }
}

TEST_P(HostilePeer, ThatReadsNothingIsCutAllTheSame) {
  RawLink& link = new_link();
  write_times(link, repeated("\4\27\4PING\0\0"s + std::string(16, 'x'), 10'000) + short_part(wire::Pong{}), 40);
  write_times(link, large_part(), 400);
  ASSERT_LT(peak_memory(*target), 200 * mib);
  line_with(*target, "cut the connection");
}

TEST_P(HostilePeer, WithManyConnectionsHoldsLittleInAllAndTheOldestFrameGetsThrough) {
  if (sanitized) GTEST_SKIP() << "a sanitizer keeps freed memory, for which the frame would be blamed";
  const std::string frame = largest_ping();
  RawLink& oldest = new_link();
  oldest.write(std::string_view(frame).substr(0, frame.size() - 1));
  const std::string part = large_part();
  for (int count = 0; count < 60; ++count) write_times(new_link(), part, 12);
  ASSERT_LT(peak_memory(*target), 400 * mib);
  line_with(*target, "too many unfinished messages");
  oldest.write("x");
  EXPECT_NO_THROW(oldest.next_of_kind<wire::Pong>());
}

TEST_P(HostilePeer, WithManyConnectionsOfEmptyPartsHoldsLittleInAll) {
  if (sanitized) GTEST_SKIP() << "it is all about memory, which a sanitizer distorts";
  RawLink& bystander = new_link();
  const std::string parts = empty_parts().substr(0, mib / 4);
  for (int count = 0; count < 100; ++count) new_link().write(parts);
  for (int turn = 0; turn < 64; ++turn) await_pong(bystander);  // In each, libzmq reads 8 KiB of every connection.
  EXPECT_LT(peak_memory(*target), 400 * mib);
}

TEST_P(HostilePeer, CostsNobodyTheLegalFrameThatIsTricklingIn) {
  if (sanitized) GTEST_SKIP() << "a sanitizer keeps freed memory, for which the frame would be blamed";
  const std::string frame = largest_ping();
  const std::string parts = empty_parts();
  RawLink& honest = new_link();
  RawLink& bystander = new_link();
  for (std::size_t sent = 0; sent < frame.size(); sent += kib) {
    honest.write(std::string_view(frame).substr(sent, kib));
    await_pong(bystander);
    if (sent != 12 * mib) continue;
    RawLink& hostile = new_link();
    write_times(hostile, parts, 15);
    ASSERT_TRUE(hostile.is_cut());
  }
  EXPECT_NO_THROW(honest.next_of_kind<wire::Pong>());
}

TEST_P(HostilePeer, ThatSendsMoreCommandsThanAFrameHoldsBetweenItsFramesIsNotCut) {
  RawLink& link = new_link();
  const std::string note = command("\4NOTE" + std::string(16 * kib, 'x'));
  for (int round = 0; round < 2000; ++round) {
    link.write(note);
    await_pong(link);
  }
}

TEST_P(HostilePeer, ThatFloodsWithValidFramesIsSlowedAndLosesNone) {
  const int batches = sanitized ? 30 : 1000;
  RawLink& link = new_link();
  write_times(link, repeated(short_part(wire::Pong{}), 10'000) + short_part(wire::Ping{}), batches);
  await_pong(new_link());
  for (int count = 0; count < batches; ++count) link.next_of_kind<wire::Pong>();
  EXPECT_LT(peak_memory(*target), 128 * mib);
}

using HostileReaders = HostilePeer;
ON_ROUTES(HostileReaders, Route::brokered);

TEST_P(HostileReaders, ThatAreSentLargeFramesAndReadNoneHoldLittleInAll) {
  constexpr int readers = 20;
  for (int count = 0; count < readers; ++count) new_link();
  RawLink& sender = new_link();
  const std::string from = concat("raw-", readers + 1);
  const std::string payload(15 * mib, 'x');
  for (int count = 0; count < (sanitized ? 1 : 4) * readers; ++count) {
    const std::string to = concat("raw-", 1 + (count % readers));
    sender.say(wire::SessionHeader{.from = from, .from_incarnation = 7, .to = to, .to_incarnation = 7, .token = 1},
               payload);
  }
  await_pong(sender);
  EXPECT_LT(peak_memory(*target), 400 * mib);
}

TEST_P(HostilePeer, ThatDescribesItselfAtLengthInItsHandshakeIsCut) {
  const std::string greeting = RawLink::handshake().substr(0, 64);
  const std::string ready = RawLink::handshake().substr(66) + "\5About\0\x80\0\0"s + std::string(8 * mib, 'x');
  RawLink link(address);
  link.write(greeting + command(ready));
  link.write(short_part(RawLink::hello("wordy")));
  EXPECT_THAT(line_with(*target, "cut the connection"), HasSubstr("handshake"));
}

TEST_P(HostilePeer, ThatSendsABurstOfRequestsGetsEveryAnswer) {
  constexpr int requests = 150'000;  // More than may wait outside libzmq. The kernel has room for all the answers.
  RawLink& link = new_link();
  link.write(repeated(short_part(wire::Ping{}), requests));
  for (int count = 0; count < requests; ++count) link.next_of_kind<wire::Pong>();
}

TEST_P(HostilePeer, ThatFloodsDoesNotHoldUpAShutdown) {
  RawLink& link = new_link();
  const std::string batch = short_part(wire::Ping{}) + repeated(short_part(wire::Pong{}), 100'000);
  const std::jthread flood([&] { write_times(link, batch, 1000); });
  for (int count = 0; count < 3; ++count) link.next_of_kind<wire::Pong>();
  target->signal(SIGTERM);
  EXPECT_EQ(target->wait(), 0);
}

TEST_P(HostilePeer, ThatClaimsARoutingIdInUseGetsALinkOfItsOwn) {
  zmq::socket_t first = dealer_called("same", "first");
  ASSERT_TRUE(is_told<wire::Welcome>(first));
  zmq::socket_t second = dealer_called("same", "second");
  ASSERT_TRUE(is_told<wire::Welcome>(second));
  EXPECT_TRUE(first.send(zmq::buffer(wire::encode_frame(wire::Ping{}).view())));
  EXPECT_TRUE(is_told<wire::Pong>(first));
}

TEST_P(HostilePeer, ThatClaimsTheRoutingIdThatLibzmqWillGenerateEndsNothing) {
  zmq::socket_t squatter = dealer_called("\0\x6b\x8b\x45\x68"s, "squatter");  // They count up from an unseeded rand().
  ASSERT_TRUE(is_told<wire::Welcome>(squatter));
  for (int count = 0; count < 3; ++count) await_pong(new_link());
}

TEST(SlowFrame, IsNotBlamedForWhatTheProgramAllocatesMeanwhile) {
  const RpcEnv env({.name = "growing", .listen = "127.0.0.1:0", .log = no_log});
  RawLink link(env.address());
  ASSERT_EQ(link.verdict_on(RawLink::hello("slow")), "welcome");
  const std::string frame = largest_ping();
  std::list<std::string> allocated;
  for (std::size_t sent = 0; sent < frame.size(); sent += 64 * kib) {
    link.write(std::string_view(frame).substr(sent, 64 * kib));
    allocated.emplace_back(sanitized ? kib : mib, 'x');
  }
  EXPECT_NO_THROW(link.next_of_kind<wire::Pong>());
}

using HostilePeerWithAKey = Target;
ON_ENV_AND_BROKER(HostilePeerWithAKey);

TEST_P(HostilePeerWithAKey, IsCutForAMessageOfManyParts) {
  const Scratch scratch;
  generate_keys(scratch / "k");
  start({"--key", scratch / "k.key", "--allow", scratch / "k.pub"});
  const auto keyring = Keyring::load({.secret = scratch / "k.key"});
  zmq::context_t context;
  zmq::socket_t dealer(context, zmq::socket_type::dealer);
  dealer.set(zmq::sockopt::linger, 0);
  dealer.set(zmq::sockopt::curve_serverkey, keyring->public_key);
  dealer.set(zmq::sockopt::curve_publickey, keyring->public_key);
  dealer.set(zmq::sockopt::curve_secretkey, keyring->secret_key);
  dealer.connect("tcp://" + address);
  ASSERT_TRUE(dealer.send(zmq::buffer(wire::encode_frame(RawLink::hello("keyed")).view())));
  zmq::message_t welcome;
  ASSERT_TRUE(dealer.recv(welcome));
  send_many_parts(dealer);
  EXPECT_THAT(line_with(*target, "cut the connection"), HasSubstr("unfinished message"));
  EXPECT_LT(peak_memory(*target), 200 * mib);
}

/// A ROUTER that poses as a broker.
class HostileListener : public testing::Test {
 protected:
  HostileListener() {
    router.set(zmq::sockopt::linger, 0);
    router.set(zmq::sockopt::sndhwm, 0);
    router.bind("tcp://127.0.0.1:0");
    address = router.get(zmq::sockopt::last_endpoint).substr("tcp://"s.size());
  }

  /// Begins a message to the first that says hello.
  void address_the_caller() {
    zmq::message_t caller;
    ASSERT_TRUE(router.recv(caller) && router.send(caller, zmq::send_flags::sndmore));
  }

  zmq::context_t context;
  zmq::socket_t router{context, zmq::socket_type::router};
  std::string address;
};

TEST_F(HostileListener, IsCutForAMessageOfManyParts) {
  Process env(merged({program("askbus"), "echo", "--name", "echo", "--broker", address, "--connect-timeout", "1h"}));
  address_the_caller();
  send_many_parts(router);
  line_with(env, "cut the connection");
  EXPECT_LT(peak_memory(env), 200 * mib);
}

struct Sink : RpcEndpoint {
  using Handles = Messages<std::string>;
  std::string receive_and_reply(const std::string& /*text*/) { return {}; }
};

using BlockedTap = WithBroker;

TEST_F(BlockedTap, TakesInNoMoreThanItCanPrint) {
  Process tap(in_shell(R"(exec "$@" > >(exec tail --pid $$ -f /dev/null))", askbus({"tap", "--json"})));
  tap.ready();
  RpcEnv server({.name = "server", .brokers = {address}, .log = no_log});
  RpcEnv client({.brokers = {address}, .log = no_log});
  server.setup_endpoint<Sink>("sink");
  const RpcEndpointRef sink = client.setup_endpoint_ref("askbus://server/user/sink");
  const std::string text(mib / 4, 'x');
  for (int count = 0; count < (sanitized ? 20 : 1200); ++count) sink.ask(text).get();
  EXPECT_LT(peak_memory(tap), 128 * mib);
}

}  // namespace
}  // namespace askbus::test::hostile_peer_test
