// A broker and a listening env under a memory cap are sent what no askbus would send, and are pushed to each limit,
// while a well-behaved client goes on asking.
#include <askbus/askbus.hpp>

#include <csignal>
#include <list>

#include "ask/recipient.hpp"
#include "programs.hpp"
#include "raw_link.hpp"
#include "support/errors.hpp"
#include "support/full.hpp"
#include "support/routes.hpp"
#include "support/scratch.hpp"
#include "text.hpp"

namespace askbus::test::bad_input_test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

/// The sanitizers reserve terabytes, so they get no cap on memory. Arenas and stacks would grow with the cores.
Words capped(std::size_t descriptors, const Words& command) {
  const std::string memory = sanitized ? "" : " -v 1048576 -s 2048";
  return in_shell(concat("ulimit -n ", descriptors, memory, R"( && MALLOC_ARENA_MAX=2 exec "$@")"), command);
}

/// In hundredths of a second.
long processor_time(const Process& process) {
  std::ifstream status(concat("/proc/", process.id(), "/stat"));
  const std::vector<std::string> fields(std::istream_iterator<std::string>(status), {});
  return std::stol(fields.at(13)) + std::stol(fields.at(14));
}

std::string nested(std::size_t depth) { return std::string(depth, '\x91') + '\1'; }

/// `askbus echo`, listening or behind a broker. Bad input goes to whichever of the two listens.
template <std::size_t descriptors>
class Target : public testing::TestWithParam<Route> {
 protected:
  Target() {
    raise_descriptor_limit();
    const Words serve{program("askbus"), "echo", "--name", "echo"};
    if (GetParam() == Route::brokered) {
      address =
          broker.emplace(capped(descriptors, {program("askbus-broker"), "--no-shortcuts", "--listen", "127.0.0.1:0"}))
              .ready();
      echo.emplace(capped(descriptors, serve + Words{"--broker", address})).ready();
    } else {
      address = echo.emplace(capped(descriptors, serve + Words{"--listen", "127.0.0.1:0"})).ready();
    }
    client = new_client();
    ref = find_echo(*client);
  }

  void TearDown() override {
    expect_served();
    client = nullptr;
    for (std::optional<Process>* process : {&echo, &broker}) {
      if (!*process) continue;
      (*process)->signal(SIGTERM);
      EXPECT_EQ((*process)->wait(), 0) << (*process)->err();
    }
  }

  [[nodiscard]] std::unique_ptr<RpcEnv> new_client(EnvOptions options = {}) const {
    if (broker) options.brokers = {address};
    options.threads = 2;
    options.connect_timeout = options.ask_timeout = Process::patience;
    options.log = no_log;
    return std::make_unique<RpcEnv>(std::move(options));
  }

  [[nodiscard]] RpcEndpointRef find_echo(RpcEnv& env) const {
    return env.setup_endpoint_ref(Uri{"echo", broker ? "" : address, "/user/echo"}.to_string());
  }

  void expect_served() {
    const std::string question = concat("question ", ++count_);
    EXPECT_EQ(ref.ask(question).get(), question);
  }

  std::string new_name() { return concat("raw-", ++count_); }
  RawSession session_with_echo() { return {address, new_name(), ref.recipient()->env()}; }

  std::string verdict_on(std::string_view frame) const {
    RawLink link(address);
    link.say_bytes(frame);
    return link.verdict();
  }

  /// The lookup decodes a struct, and passes over a field that it does not know.
  static std::string look_up_with(RawSession& session, const std::string& extra) {
    return session.ask("/system/lookup", "askbus.Identify", "\x82\xa4path\xaa/user/echo\xa1x" + extra);
  }

  std::list<RawLink> silent_crowd() {
    std::list<RawLink> crowd;
    while (crowd.size() < 1000) {
      crowd.emplace_back(address).write(crowd.size() % 2 == 0 ? "" : RawLink::handshake());
      if (crowd.size() % 100 == 0) expect_served();
    }
    const auto newcomer = new_client();
    EXPECT_EQ(find_echo(*newcomer).ask("room for one more?").get(), "room for one more?");
    return crowd;
  }

  std::optional<Process> broker;
  std::optional<Process> echo;
  std::string address;
  std::unique_ptr<RpcEnv> client;
  RpcEndpointRef ref;

 private:
  int count_ = 0;
};

using BadInput = Target<2048>;
ON_ENV_AND_BROKER(BadInput);

TEST_P(BadInput, ThatIsCutShortAtAnyByteEndsOnlyItsOwnLinkOrSession) {
  const std::string hello(wire::encode_frame(RawLink::hello("cut")).view());
  for (std::size_t size = 0; size < RawLink::handshake().size(); ++size) {
    RawLink(address).write(RawLink::handshake().substr(0, size));
    RawLink(address).shake_hands().write(RawLink::part(hello).substr(0, size));
    if (size % 16 == 0) expect_served();
  }
  for (std::size_t size = 0; size < hello.size(); ++size)
    EXPECT_THAT(verdict_on(hello.substr(0, size)), StartsWith("bad_message: malformed frame"));

  const std::string envelope = RawSession::encoded({.route = {.target = "/user/echo"}, .type = "T", .body = "\1"});
  for (std::size_t size = 1; size < envelope.size(); ++size) {
    RawSession session = session_with_echo();
    session.send_bytes(envelope.substr(0, size));
    session.await_reset();
    expect_served();
  }
}

TEST_P(BadInput, ThatClaimsAFrameOverTheLimitLosesItsConnection) {
  constexpr std::uint64_t limit = wire::max_frame_size(default_max_message_size);
  for (const std::uint64_t claim : {limit + kib, std::uint64_t{1} << 32U, std::uint64_t{1} << 63U, ~std::uint64_t{0}}) {
    RawLink link(address);
    ASSERT_EQ(link.verdict_on(RawLink::hello(new_name())), "welcome");  // Or it would be cut for saying nothing.
    link.write(RawLink::part_head(claim) + "and little else");
    EXPECT_TRUE(link.is_cut());
    expect_served();
  }
}

TEST_P(BadInput, ThatClaimsTheLargestFrameAndLeavesKeepsNoMemory) {
  for (int round = 0; round < 100; ++round) {  // Together they claim more than the cap.
    RawLink link(address);
    ASSERT_EQ(link.verdict_on(RawLink::hello(new_name())), "welcome");
    link.write(RawLink::part_head(default_max_message_size) + "and little else");
    expect_served();
  }
  const std::string large = noise(8 * mib);
  EXPECT_TRUE(ref.ask(large).get() == large);
}

TEST_P(BadInput, ThatClaimsBillionsOfElementsOrBytesIsABadMessage) {
  RawSession asker = session_with_echo();
  for (const char lead : {'\xdd', '\xdf', '\xdb', '\xc6', '\xc9'}) {  // An array, map, text, binary and extension.
    const std::string claim = lead + std::string(4, '\xff') + "\1\1";
    EXPECT_THAT(verdict_on(claim), StartsWith("bad_message"));
    EXPECT_THAT(verdict_on("\x92\3" + claim), StartsWith("bad_message"));
    EXPECT_THAT(look_up_with(asker, claim), StartsWith("bad_message"));

    RawSession session = session_with_echo();
    session.send_bytes(claim);
    session.await_reset();
    expect_served();
  }
}

TEST_P(BadInput, ThatIsNestedPastTheLimitIsABadMessage) {
  RawSession session = session_with_echo();
  EXPECT_EQ(look_up_with(session, nested(max_nesting - 1)), "reply");
  for (const std::size_t depth : {max_nesting + 1, std::size_t{1000}, std::size_t{1'000'000}}) {
    EXPECT_THAT(verdict_on("\x92\3" + nested(depth)), AllOf(StartsWith("bad_message"), HasSubstr("nested")));
    EXPECT_THAT(look_up_with(session, nested(depth - 1)), AllOf(StartsWith("bad_message"), HasSubstr("nested")));
    session.send({.route = {.target = "/user/echo"}, .type = "T", .body = nested(depth)});
    EXPECT_TRUE(echo->next_line().starts_with(R"({"$malformed":"9191)"));
    expect_served();
  }
}

TEST_P(BadInput, OfManyPartsIsDroppedWhole) {
  RawSession session = session_with_echo();
  const std::string bye(wire::encode_frame(wire::Bye{}, std::string(kib, 'x')).view());
  for (const int parts : {2, 3, 10'000}) {
    std::string message;
    for (int count = 1; count <= parts; ++count) message += RawLink::part(bye, count < parts);
    session.link.write(message);
    expect_served();
    EXPECT_EQ(session.ask("/user/echo", "T", "\1"), "reply");  // So no part was taken for a bye.
  }
}

TEST_P(BadInput, InAnotherProtocolHarmsNobody) {
  std::list<RawLink> links;
  for (unsigned round = 1; round <= 20; ++round) {
    links.emplace_back(address).write(
        "GET / HTTP/1.1\r\nHost: localhost\r\nUser-Agent: " + noise(std::size_t{50} * round) + "\r\n\r\n");
    links.emplace_back(address).write(noise(4 * kib, round));
    links.emplace_back(address).shake_hands().write(noise(4 * kib, round));
    expect_served();
  }
}

TEST_P(BadInput, BeforeTheHelloIsRejected) {
  const EnvId& target = ref.recipient()->env();
  const std::string envelope = RawSession::encoded({.route = {.target = "/user/echo"}, .type = "T", .body = "\1"});
  for (const wire::Header& header : std::initializer_list<wire::Header>{
           wire::Welcome{}, wire::Reject{}, wire::Ping{}, wire::Pong{}, wire::Bye{}, wire::Locate{"echo"},
           wire::Presence{}, wire::TapRecord{}, wire::Join{}, wire::Follow{}, wire::Withdraw{}, wire::Members{},
           wire::Heard{}, wire::Settled{}, wire::Sync{}, wire::Gap{}, wire::Copy{}, wire::Unknown{},
           wire::SessionHeader{client->name(), client->id().incarnation, target.name, target.incarnation}}) {
    EXPECT_THAT(verdict_on(wire::encode_frame(header, envelope).view()), HasSubstr("must say hello"));
    expect_served();
  }
}

TEST_P(BadInput, WithAnotherEnvAsItsSourceIsDeniedAndNotDelivered) {
  for (int round = 0; round < 9; ++round) {
    RawSession session = session_with_echo();
    if (round % 3 == 0) session.header.from = client->name();
    if (round % 3 == 1) session.header.from_incarnation = client->id().incarnation;
    if (round % 3 == 2) session.header.principal = "admin";
    session.send({.route = {.target = "/user/echo"}, .type = "T", .body = "\1"});
    EXPECT_THAT(session.link.verdict(), StartsWith("denied"));
    expect_served();
  }
  ref.send("the first");
  EXPECT_EQ(echo->next_line(), R"("the first")");
}

TEST_P(BadInput, InACopyFrameIsJudgedAsAnyOtherFrame) {
  if (!broker) GTEST_SKIP() << "only brokers copy";
  const std::string envelope = RawSession::encoded({.route = {.target = "/user/echo"}, .type = "T", .body = "\1"});
  const wire::Copy whole{.length = envelope.size(), .fresh = envelope.size()};

  RawSession forger = session_with_echo();
  forger.header.from = client->name();
  forger.link.say(whole, wire::encode_frame(forger.header, envelope).view());
  EXPECT_THAT(forger.link.verdict(), StartsWith("denied"));

  for (const auto& [copy, inner] : std::initializer_list<std::pair<wire::Copy, wire::Header>>{
           {whole, whole}, {whole, wire::Bye{}}, {{.length = mib}, forger.header}}) {
    RawSession session = session_with_echo();
    session.link.say(copy, wire::encode_frame(inner, envelope).view());
    EXPECT_THAT(session.link.verdict(), StartsWith("bad_message: malformed frame"));
  }
  ref.send("the first");
  EXPECT_EQ(echo->next_line(), R"("the first")");
}

TEST_P(BadInput, ThatAnswersOrAcknowledgesWhatWasNeverSentEndsOnlyItsOwnSession) {
  for (const std::uint64_t ack : {std::uint64_t{2}, std::uint64_t{1000}, ~std::uint64_t{0}}) {
    RawSession session = session_with_echo();
    for (const wire::Kind kind : {wire::Kind::reply, wire::Kind::cancel}) session.send({.kind = kind, .id = ack});
    EXPECT_EQ(session.ask("/user/echo", "T", "\1"), "reply");
    session.header.ack = ack;
    session.link.say(session.header);
    session.await_reset();
    expect_served();
  }
}

TEST_P(BadInput, CannotAnswerOrAcknowledgeAnAskThatWentToAnotherEnv) {
  const auto asker =
      new_client({.listen = "127.0.0.1:0", .shutdown_timeout = 1ms, .heartbeat = 10min, .peer_timeout = 1h});
  const std::string door = broker ? address : asker->address();
  RawSession asked(door, "asked", asker->id());
  ASSERT_EQ(look_up_with(asked, "\1"), "reply");
  const auto answer = asker->select("askbus://asked/user/oracle").ask("well?");
  const auto flushed = asker->flush();
  const std::uint64_t id = asked.receive().id;

  // The forger is given the id and both tokens.
  RawSession forger(door, "forger", asker->id());
  const wire::Envelope reply{.kind = wire::Kind::reply, .id = id, .body = "\xa2no"};
  forger.send(reply);
  forger.send({.kind = wire::Kind::error, .id = id, .body = wire::encode_failure({ErrorCode::denied, "no"}).view()});
  ASSERT_EQ(look_up_with(forger, "\1"), "reply");
  wire::SessionHeader stolen = asked.header;
  ++stolen.sequence;
  stolen.ack = 2;
  stolen.from = "forger";
  forger.link.say(stolen, RawSession::encoded(reply));
  forger.await_reset();
  stolen.from = "asked";
  forger.link.say(stolen, RawSession::encoded(reply));
  EXPECT_THAT(forger.link.verdict(), StartsWith("denied"));
  ASSERT_EQ(look_up_with(asked, "\1"), "reply");
  EXPECT_FALSE(answer.ready());
  EXPECT_FALSE(flushed.ready());

  asked.header.ack = 3;
  asked.send({.kind = wire::Kind::reply, .id = id, .body = "\xa3yes"});
  EXPECT_EQ(answer.get(), "yes");
  EXPECT_EQ(flushed.get(), 0);
}

TEST_P(BadInput, OfAThousandSilentConnectionsKeepsNobodyOut) { EXPECT_EQ(silent_crowd().size(), 1000); }

using Limit = Target<2048>;
ON_ENV_AND_BROKER(Limit);

TEST_P(Limit, OnTheTimeToSayHelloCutsAllButLinks) {
  const TimePoint start = std::chrono::steady_clock::now();
  RawLink link(address);
  ASSERT_EQ(link.verdict_on(RawLink::hello("polite")), "welcome");
  std::list<RawLink> strangers;
  strangers.emplace_back(address);
  strangers.emplace_back(address).shake_hands();
  strangers.emplace_back(address).write("GET / HTTP/1.1\r\n\r\n");
  ASSERT_THAT(strangers.emplace_back(address).verdict_on(RawLink::hello("")), StartsWith("invalid_argument"));
  ASSERT_EQ(strangers.emplace_back(address).verdict_on(RawLink::hello("leaving")), "welcome");
  strangers.back().say(wire::Bye{});

  EXPECT_TRUE(strangers.front().is_cut());
  EXPECT_GE(std::chrono::steady_clock::now() - start, 5s);
  for (RawLink& stranger : strangers) EXPECT_TRUE(stranger.is_cut());
  link.say(wire::Ping{});
  EXPECT_NO_THROW(link.next_of_kind<wire::Pong>());
}

TEST_P(Limit, OnNamesHoldsOnTheWire) {
  const std::string longest(max_name_length, 'n');
  EXPECT_EQ(RawLink(address).verdict_on(RawLink::hello(longest)), "welcome");
  EXPECT_THAT(RawLink(address).verdict_on(RawLink::hello(longest + "n")),
              AllOf(StartsWith("invalid_argument"), HasSubstr("longer than 255 bytes")));

  RawSession session = session_with_echo();
  EXPECT_EQ(session.ask("/user/echo", longest, "\1"), "reply");
  session.send({.route = {.target = "/user/echo"}, .type = longest + "n"});
  session.await_reset();
  if (!broker) return;
  session.link.say(wire::Join{.kind = wire::GroupKind::topic, .name = longest + "*", .ticket_uid = 1});
  EXPECT_EQ(session.link.next_of_kind<wire::Settled>().code, "invalid_argument");
}

TEST_P(Limit, OnTheOpenAsksAndWatchesOfOneEnvRefusesOnlyThatEnv) {
  if (!full()) GTEST_SKIP() << "a million watches take a while; tests/run.sh --full runs it";
  RawSession session = session_with_echo();
  wire::Envelope watch{.kind = wire::Kind::watch, .route = {"/user/echo", ref.recipient()->uid()}, .id = 1U << 30U};
  const auto add_watches = [&](int count) {
    std::string batch;
    for (; count > 0; --count, ++watch.id) batch += RawSession::encoded(watch);
    session.send_bytes(batch);
    return session.ask("/user/echo", "T", "\1");
  };
  for (int round = 0; round < 999; ++round) ASSERT_EQ(add_watches(1000), "reply");
  ASSERT_EQ(add_watches(990), "reply");  // Its last few asks may have been answered and not yet cleared away.
  EXPECT_THAT(add_watches(10), AllOf(StartsWith("overloaded"), HasSubstr("at most 1000000 unanswered asks")));
}

using FewDescriptors = Target<256>;
ON_ENV_AND_BROKER(FewDescriptors);

TEST_P(FewDescriptors, AllowSoManyLinksAndTheNextIsToldWhy) {
  const std::size_t others = broker ? 2 : 1;
  std::list<RawLink> links;
  while (links.size() + others < 256 - 128)
    ASSERT_EQ(links.emplace_back(address).verdict_on(RawLink::hello(new_name())), "welcome");
  EXPECT_THAT(RawLink(address).verdict_on(RawLink::hello("late")),
              AllOf(StartsWith("overloaded"), HasSubstr("128 links"), HasSubstr("ulimit -n")));
  expect_served();

  links.back().say(wire::Bye{});
  ASSERT_THAT(links.back().verdict_on(wire::Ping{}), HasSubstr("must say hello"));
  EXPECT_EQ(RawLink(address).verdict_on(RawLink::hello("late")), "welcome");
}

constexpr std::string_view sanitizers_need_descriptors = "UndefinedBehaviorSanitizer needs a pipe to check an object";

TEST_P(FewDescriptors, AreTakenBackFromSilentConnectionsWithoutSpinning) {
  if (sanitized) GTEST_SKIP() << sanitizers_need_descriptors;
  std::list<RawLink> crowd = silent_crowd();
  EXPECT_TRUE(crowd.front().is_cut());

  const Process& listener = broker ? *broker : *echo;
  const long before = processor_time(listener);
  std::this_thread::sleep_for(1s);  // Not a wait for anything: it is the time that is measured.
  EXPECT_LT(processor_time(listener) - before, 20);
}

TEST(NoDescriptors, FailADialWithTheCauseWhereverTheyRunOut) {
  if (sanitized) GTEST_SKIP() << sanitizers_need_descriptors;
  const Scratch scratch;
  generate_keys(scratch / "k");
  const Words plain{program("askbus"), "ls"};
  const Words keyed = plain + Words{"--key", scratch / "k.key", "--server-key", scratch / "k.pub"};
  const Broker plain_broker({.listen = "127.0.0.1:0"});
  const Broker keyed_broker(
      {.listen = "127.0.0.1:0", .key = scratch / "k.key", .permits = {{.key = scratch / "k.pub", .all = true}}});

  std::size_t enough_to_start = 4;  // More if this process was left some open ones.
  while (enough_to_start < 64 && run(capped(enough_to_start, {program("askbus"), "--version"})).status != 0)
    ++enough_to_start;

  for (const Words& dial :
       {plain + Words{"--broker", plain_broker.address()}, keyed + Words{"--broker", keyed_broker.address()}}) {
    std::size_t limit = enough_to_start;
    const testing::Matcher<Finished> runs_out = fails(1, "Too many open files");
    while (limit < 64 && runs_out.Matches(run(capped(limit, dial + Words{"--connect-timeout", "20ms"})))) ++limit;
    EXPECT_GT(limit, enough_to_start + 4);
    EXPECT_EQ(run(capped(limit, dial)), printed("")) << "with ulimit -n " << limit;
  }
}

TEST(LinkLimit, KeepsItsLastTenthForKeysWithFewLinks) {
  const Scratch scratch;
  for (const char* name : {"broker", "greedy", "modest"}) generate_keys(scratch / name);
  Process broker(
      capped(60, {program("askbus-broker"), "--no-shortcuts", "--listen", "127.0.0.1:0", "--key",
                  scratch / "broker.key", "--allow", scratch / "greedy.pub", scratch / "modest.pub"}));  // So 30 links.
  const std::string address = broker.ready();
  std::list<RpcEnv> envs;
  const auto connect_as = [&](const std::string& key) {
    envs.emplace_back(EnvOptions{
        .brokers = {address}, .threads = 1, .keys = {scratch / key, {scratch / "broker.pub"}}, .log = no_log});
  };
  while (envs.size() < 27) connect_as("greedy.key");
  EXPECT_TRUE(throws([&] { connect_as("greedy.key"); }, ErrorCode::overloaded, {"no more of this key"}));
  while (envs.size() < 30) connect_as("modest.key");
  EXPECT_TRUE(throws([&] { connect_as("modest.key"); }, ErrorCode::overloaded, {"30 links"}));
}

TEST(DescriptorLimit, IsRaisedToTheHardOneByBothPrograms) {
  for (const Words& command : {Words{program("askbus-broker")}, Words{program("askbus"), "echo", "--name", "echo"}}) {
    Process process(capped(512, in_shell(R"(ulimit -Sn 64 && exec "$@" --listen 127.0.0.1:0)", command)));
    process.ready();
    std::ifstream file(concat("/proc/", process.id(), "/limits"));
    EXPECT_THAT(std::string(std::istreambuf_iterator<char>(file), {}), testing::ContainsRegex("open files +512 +512"));
  }
}

using ListingLimit = WithBroker;

TEST_F(ListingLimit, OfOneLinkRefusesOnlyThatLinkUntilItWithdrawsOne) {
  if (sanitized && !full()) GTEST_SKIP() << "slow under a sanitizer; tests/run.sh --full runs it";
  const auto join = [](RawLink& link, std::uint64_t first, std::uint64_t count) {
    for (std::uint64_t id = first; id < first + count; ++id)
      link.say(wire::Join{.id = id, .name = "work", .ticket_uid = 1, .path = "/user/a", .uid = 1});
    std::string refusals;
    for (; count > 0; --count) refusals += link.next_of_kind<wire::Settled>().code;
    return refusals;
  };
  RawLink greedy(address);
  RawLink modest(address);
  ASSERT_EQ(greedy.verdict_on(RawLink::hello("greedy")), "welcome");
  ASSERT_EQ(modest.verdict_on(RawLink::hello("modest")), "welcome");
  for (std::uint64_t id = 0; id < 65'536; id += 1024) ASSERT_EQ(join(greedy, id, 1024), "");
  EXPECT_EQ(join(greedy, 65'536, 1), "overloaded");
  EXPECT_EQ(join(modest, 0, 1), "");
  greedy.say(wire::Withdraw{0});
  EXPECT_EQ(join(greedy, 65'537, 1), "");
}

struct Collector : RpcEndpoint {
  using Handles = Messages<std::string>;
  Task<std::string> receive_and_reply(std::string topic) {
    try {
      co_await subscribe(topic);
    } catch (const Error& why) {
      co_return concat(to_string(why.code()), ": ", why.what());
    }
    co_return topic;
  }
};

TEST(MembershipLimit, OfOneEnvRefusesTheNext) {
  if (sanitized && !full()) GTEST_SKIP() << "slow under a sanitizer; tests/run.sh --full runs it";
  RpcEnv env({.threads = 2, .ask_timeout = forever, .log = no_log});
  const RpcEndpointRef collector = env.setup_endpoint<Collector>("collector");
  for (int count = 1; count < 32'768; ++count) collector.ask(concat("topic-", count));
  EXPECT_EQ(collector.ask("the-last").get(), "the-last");
  EXPECT_THAT(collector.ask("one-more").get(), StartsWith("overloaded: an env has at most 32768"));
}

}  // namespace
}  // namespace askbus::test::bad_input_test
