// Which handler a message reaches, what travels with it, and each way in which an ask fails.
#include "support/errors.hpp"
#include "support/greetings.hpp"
#include "support/routes.hpp"

namespace askbus::test::ask_test {
namespace {

using namespace greetings;
using namespace std::chrono_literals;
using testkit::expect_error;
using testkit::Probe;
using enum ErrorCode;

struct Introduce {
  RpcEndpointRef ref;
  using Reply = RpcEndpointRef;
  ASKBUS_MESSAGE("test.Introduce", ref);
};

/// Greets whom it is introduced to, and replies with itself.
struct Guest : RpcEndpoint {
  using Handles = Messages<Introduce, Greet>;
  Task<RpcEndpointRef> receive_and_reply(Introduce introduce) const {
    co_await introduce.ref.ask<Greet>(self().name());
    co_return self();
  }
  std::string receive_and_reply(const Greet& /*greet*/) const { return self().name(); }
};

enum class How : std::uint8_t { well, throws, throws_int, refuses, fails, drops, lets_error_escape };

struct Behave {
  How how = How::well;
  std::string text;
  using Reply = void;
  ASKBUS_MESSAGE("test.Behave", how, text);
};

struct BehaveLater {
  How how = How::well;
  std::string text;
  using Reply = void;
  ASKBUS_MESSAGE("test.BehaveLater", how, text);
};

struct CountErrors {
  using Reply = int;
  ASKBUS_MESSAGE("test.CountErrors");
};

struct Moody : RpcEndpoint {
  using Handles = Messages<Behave, BehaveLater, CountErrors>;

  static void receive_and_reply(const Behave& order, Responder<void> responder) {
    throw_as_told(order.how, order.text);
    if (order.how == How::fails) responder.fail(order.text);
    if (order.how == How::well) responder.reply();
  }

  Task<> receive_and_reply(BehaveLater order) {
    co_await delay({});
    throw_as_told(order.how, order.text);
    if (order.how == How::lets_error_escape) co_await select("/user/nobody").ask<Greet>(order.text);
  }

  int receive_and_reply(CountErrors /*request*/) const { return errors; }
  void on_error(const std::exception& /*cause*/) { ++errors; }

  static void throw_as_told(How how, const std::string& text) {
    if (how == How::throws) throw std::runtime_error(text);
    if (how == How::throws_int) throw 7;
    if (how == How::refuses) throw Refusal("sold_out", text);
  }

  int errors = 0;
};

/// Its msgpack adaptor throws on request.
struct Brittle {
  bool breaks = false;
  void msgpack_pack(auto& packer) const {
    if (breaks) throw std::runtime_error("it broke");
    packer.pack_nil();
  }
  void msgpack_unpack(const msgpack::object& /*nil*/) {}
};

struct Load {
  std::string padding;
  Brittle part;
  ASKBUS_FIELDS(padding, part);
};

struct Fetch {
  Load load;
  std::size_t reply_size = 0;
  bool reply_breaks = false;
  using Reply = Load;
  ASKBUS_MESSAGE("test.Fetch", load, reply_size, reply_breaks);
};

struct Store : RpcEndpoint {
  using Handles = Messages<Fetch>;
  static Load receive_and_reply(const Fetch& fetch) {
    return {.padding = std::string(fetch.reply_size, 'x'), .part = {fetch.reply_breaks}};
  }
};

struct Parcel {
  std::unique_ptr<int> content;
  using Reply = std::unique_ptr<int>;
};

struct Courier : RpcEndpoint {
  using Handles = Messages<Parcel>;
  static std::unique_ptr<int> receive_and_reply(Parcel parcel) { return std::move(parcel.content); }
};

using Delivery = Routes;
ON_EVERY_ROUTE(Delivery);

TEST_P(Delivery, OfAnAskIsRelayedAndAnswered) {
  Probe<Greet> probe(server());
  const auto reply = serve<Relay>({.name = "relay"}, probe.ref()).ask<Greet>("leo");
  const auto [greet, responder] = probe.expect_ask<Greet>();
  responder.reply("Hello, " + greet.name);
  responder.reply("only the first answer counts");
  EXPECT_EQ(reply.get(), "Hello, leo!");
}

TEST_P(Delivery, OfASendIsToReceiveAndOfAnAskToReceiveAndReply) {
  Probe<std::string> probe(server());
  const RpcEndpointRef ref = client().setup_endpoint_ref(probe.ref().uri());
  ref.send("sent");
  const auto reply = ref.ask(std::string_view("asked"));
  EXPECT_EQ(probe.expect<std::string>(), "sent");
  const auto [text, responder] = probe.expect_ask<std::string>();
  responder.reply(text + " and answered");
  EXPECT_EQ(reply.get(), "asked and answered");
}

struct Listener : RpcEndpoint {
  using Handles = Messages<std::string>;
  static void receive(const std::string& /*text*/) { ADD_FAILURE() << "an ask reached receive"; }
};

TEST_P(Delivery, NeverFallsBackOnTheOtherKindOfHandler) {
  EXPECT_TRUE(fails(serve<Listener>({.name = "listener"}).ask("hello"), unhandled, {"no receive_and_reply"}));

  Probe<> office(client());
  office.watch_dead_letters();
  serve<Greeter>({.name = "greeter"}).send(Greet{"leo"});
  const DeadLetter letter = office.expect_dead_letter();
  EXPECT_EQ(std::tuple(letter.reason, letter.type, letter.target),
            std::tuple(unhandled, "test.Greet", uri("/user/greeter")));
}

TEST_P(Delivery, NamesTheSendingEndpointOrNobody) {
  Probe<Note> here(client());
  Probe<Note, Greet> there(server());
  const RpcEndpointRef ref = client().setup_endpoint_ref(there.ref().uri());
  here.send(ref, Note{"ping"});
  there.expect<Note>();
  EXPECT_EQ(there.last_sender(), here.ref());
  there.last_sender().send(Note{"pong"});
  EXPECT_EQ(here.expect<Note>().text, "pong");

  const RpcEndpointRef relay = client().setup_endpoint<Relay>("relay", ref);
  relay.ask<Greet>("leo");
  there.expect_ask<Greet>();
  EXPECT_EQ(there.last_sender(), relay);

  ref.send(Note{"from outside"});
  there.expect<Note>();
  EXPECT_FALSE(there.last_sender());
}

TEST_P(Delivery, OfARefInAMessageOrAReplyLeavesItWorking) {
  const RpcEndpointRef guest = serve<Guest>({.name = "guest"});
  const RpcEndpointRef returned = guest.ask<Introduce>(client().setup_endpoint<Greeter>("host")).get();
  EXPECT_EQ(returned.ask<Greet>("leo").get(), "guest");
  EXPECT_EQ(returned, guest);
  EXPECT_EQ(std::hash<RpcEndpointRef>()(returned), std::hash<RpcEndpointRef>()(guest));
  EXPECT_EQ(returned.uri(), uri("/user/guest"));
}

TEST_P(Delivery, OfAnEmptyRefFailsTheAskMadeOfIt) {
  EXPECT_TRUE(fails(serve<Guest>({.name = "guest"}).ask(Introduce()), not_found, {"the ref is empty"}));
}

TEST_P(Delivery, OfEveryUnlistedTypeIsToTheRawHandler) {
  Probe<Note, RawMessage> probe(server());
  const RpcEndpointRef ref = client().setup_endpoint_ref(probe.ref().uri());
  ref.send(RawMessage::from(Note{"listed"}));
  EXPECT_EQ(probe.expect<Note>().text, "listed");

  for (const RawMessage& odd : {RawMessage{"test.Odd", "\x07"}, RawMessage{"", "\x07"}, RawMessage{"test.Odd", ""},
                                RawMessage{"test.Odd", "\xc1 not msgpack"}}) {
    ref.send(odd);
    EXPECT_EQ(probe.expect<RawMessage>(), odd);
  }

  const auto reply = ref.ask<Greet>("leo");
  const auto [raw, responder] = probe.expect_ask<RawMessage>();
  EXPECT_EQ(raw.type, "test.Greet");
  responder.reply(RawMessage::from("Hello, " + raw.as<Greet>().name));
  EXPECT_EQ(reply.get(), "Hello, leo");
}

TEST_P(Delivery, OfARawAskIsToTheTypedHandlerAndItsReplyIsRaw) {
  const RawMessage reply = serve<Greeter>({.name = "greeter"}).ask(RawMessage::from(Greet{"leo"})).get();
  EXPECT_EQ(reply, RawMessage::from("Hello, leo"));
  const RawMessage nothing = serve<Moody>({.name = "moody"}).ask(RawMessage::from(Behave())).get();
  EXPECT_EQ(nothing.bytes, "\xc0");
}

TEST_P(Delivery, GoesByTypeNameAndNotByCppType) {
  struct NewerGreet {
    int age = 0;
    std::string name;
    using Reply = std::optional<std::string>;
    ASKBUS_MESSAGE("test.Greet", age, name);
  };
  EXPECT_EQ(serve<Greeter>({.name = "greeter"}).ask<NewerGreet>(7, "leo").get(), "Hello, leo");
}

TEST(LocalDelivery, MovesAMessageThatCouldNotBeEncodedOrCopied) {
  testkit::TestEnv env;
  auto content = std::make_unique<int>(7);
  const int* const address = content.get();
  EXPECT_EQ(env.setup_endpoint<Courier>("courier").ask<Parcel>(std::move(content)).get().get(), address);
}

TEST(LocalDelivery, NeverEncodesSoNoSizeLimitApplies) {
  testkit::TestEnv env({.max_message_size = 64 * kib});
  const Fetch fetch{.load = {std::string(mib, 'x'), {true}}, .reply_size = mib, .reply_breaks = true};
  EXPECT_EQ(env.setup_endpoint<Store>("store").ask(fetch).get().padding.size(), mib);
}

TEST(LocalDelivery, TakesATypeWithAnyLengthOfName) {
  using Pair = std::pair<Greet, Note>;
  using Long = std::array<std::tuple<Pair, Pair, Pair, Pair, int>, 1>;
  static_assert(detail::message_type<Long>.name.size() > max_name_length);
  testkit::TestEnv env;
  Probe<Long> probe(env);
  probe.ref().send(Long{{{{}, {}, {}, {}, 7}}});
  EXPECT_EQ(std::get<int>(probe.expect<Long>()[0]), 7);
}

class FailedAsk : public Routes {
 protected:
  const RpcEndpointRef& moody() {
    if (!moody_) moody_ = serve<Moody>({.name = "moody"});
    return moody_;
  }
  int supervised_errors() { return moody().ask<CountErrors>().get(); }

 private:
  RpcEndpointRef moody_;
};
ON_EVERY_ROUTE(FailedAsk);

TEST_P(FailedAsk, WhoseHandlerThrewHasTheExceptionsText) {
  const Error error = expect_error(moody().ask<Behave>(How::throws, "disk full"));
  EXPECT_EQ(error.what(), "ask test.Behave to " + uri("/user/moody") + ": the handler threw: disk full");
  EXPECT_EQ(error.code(), handler_failed);
  EXPECT_TRUE(error.may_have_run());
  EXPECT_TRUE(fails(moody().ask<BehaveLater>(How::throws, "disk full"), handler_failed, {"disk full"}));
  EXPECT_TRUE(fails(moody().ask<Behave>(How::throws_int, ""), handler_failed, {"not a std::exception"}));
  EXPECT_EQ(supervised_errors(), 3);
}

TEST_P(FailedAsk, HasNoControlCharactersInItsText) {
  EXPECT_TRUE(fails(moody().ask<Behave>(How::throws, "a\nb\x1b[2J"), handler_failed, {R"(a\x0ab\x1b[2J)"}));
}

TEST_P(FailedAsk, KeepsItsCodeWhenItsTextIsOverTheSizeLimit) {
  client_options.max_message_size = 64 * kib;
  Probe<Greet> probe(server());
  const auto reply = client().setup_endpoint_ref(probe.ref().uri()).ask<Greet>("leo");
  probe.expect_ask<Greet>().responder.fail(Refusal("wordy", "because " + std::string(mib, 'x')));
  EXPECT_TRUE(fails(reply, refused, {"wordy", "because"}));
}

TEST_P(FailedAsk, WhoseResponderWasDroppedOrFailedIsNoCrash) {
  EXPECT_TRUE(fails(moody().ask<Behave>(How::drops, ""), handler_failed, {"dropped its Responder"}));
  EXPECT_TRUE(fails(moody().ask<Behave>(How::fails, "not today"), handler_failed, {"not today"}));
  EXPECT_EQ(supervised_errors(), 0);
}

TEST_P(FailedAsk, HasTheCodeThatItsResponderGaveOnAnotherThread) {
  Probe<Greet> probe(server());
  const auto reply = client().setup_endpoint_ref(probe.ref().uri()).ask<Greet>("leo");
  probe.expect_ask<Greet>().responder.fail(Error(denied, "members only"));
  const Error error = expect_error(reply);
  EXPECT_TRUE(is_error(error, denied, {"members only"}));
  EXPECT_TRUE(error.may_have_run());
}

TEST_P(FailedAsk, ThatWasRefusedHasTheCodeAndTextAndIsNoCrash) {
  for (const Error& error : {expect_error(moody().ask<Behave>(How::refuses, "none left")),
                             expect_error(moody().ask<BehaveLater>(How::refuses, "none left"))}) {
    EXPECT_TRUE(is_error(error, refused, {"/user/moody", "sold_out", "none left"}));
    EXPECT_EQ(error.refusal_code(), "sold_out");
    EXPECT_EQ(error.refusal_text(), "none left");
  }
  EXPECT_EQ(supervised_errors(), 0);
}

TEST_P(FailedAsk, ThatAwaitedAnotherHasThatOnesErrorAndIsNoCrash) {
  const Error error = expect_error(moody().ask<BehaveLater>(How::lets_error_escape, ""));
  EXPECT_TRUE(is_error(error, not_found, {"test.BehaveLater", "/user/moody", "test.Greet", "/user/nobody"}));
  EXPECT_TRUE(error.may_have_run());
  EXPECT_EQ(supervised_errors(), 0);
}

TEST_P(FailedAsk, OfAnUnknownTypeOrWithABadBodyHasNotRunAndIsNoCrash) {
  const Error unknown = expect_error(moody().ask<Greet>("leo"));
  EXPECT_TRUE(is_error(unknown, unhandled, {"test.Greet", uri("/user/moody")}));
  EXPECT_FALSE(unknown.may_have_run());

  const std::string only_text = RawMessage::from(Note()).bytes;
  for (const char* type : {"test.Behave", "test.BehaveLater"}) {
    const Error misfit = expect_error(moody().ask(RawMessage{type, only_text}));
    EXPECT_TRUE(is_error(misfit, bad_message, {type, R"(field "how": it is missing)"}));
    EXPECT_FALSE(misfit.may_have_run());
  }
  EXPECT_TRUE(fails(moody().ask(RawMessage{"test.Behave", "\xc1"}), bad_message, {"not msgpack"}));
  EXPECT_TRUE(fails(moody().ask(RawMessage{std::string(256, 't'), ""}), bad_message, {"longer than 255"}));
  EXPECT_EQ(supervised_errors(), 0);
  EXPECT_EQ(client().stats().dead_letters, 5);
}

TEST_P(FailedAsk, ThatAShutdownInterruptedMayHaveRun) {
  server_options.shutdown_timeout = 100ms;
  Probe<Greet> probe(server());
  const auto reply = serve<Relay>({.name = "relay"}, probe.ref()).ask<Greet>("leo");
  const auto unanswered = probe.expect_ask<Greet>();
  server().shutdown();
  EXPECT_TRUE(expect_error(reply).may_have_run());
}

TEST_P(FailedAsk, WhoseReplyDoesNotFitSaysSo) {
  struct ExpectsNumber {
    std::string name;
    using Reply = int;
    ASKBUS_MESSAGE("test.Greet", name);
  };
  const Error error = expect_error(serve<Greeter>({.name = "greeter"}).ask<ExpectsNumber>("leo"));
  EXPECT_TRUE(is_error(error, bad_message, {"its reply does not fit", "expected an integer, found a string"}));
  EXPECT_TRUE(error.may_have_run());
}

TEST_P(FailedAsk, ThatTimedOutNamesTargetTypeAndLimitAndLeavesNothingBehind) {
  Probe<Greet> silent(server());
  const RpcEndpointRef ref = client().setup_endpoint_ref(silent.ref().uri());
  EXPECT_TRUE(fails(ref.with_timeout(20ms).ask<Greet>("leo"), timeout,
                    {silent.ref().uri(), "test.Greet", "within 20 ms", "ask_timeout"}));
  EXPECT_EQ(client().stats().pending_asks, 0);
}

struct Hoarder : RpcEndpoint {
  using Handles = Messages<Greet, std::string>;
  void receive_and_reply(const Greet& /*greet*/, Responder<std::string> responder) { kept = std::move(responder); }
  std::string receive_and_reply(const std::string& /*prompt*/) const {
    if (kept) kept->reply("late");
    return kept ? "replied" : "it expired in the inbox";
  }
  std::optional<Responder<std::string>> kept;
};

TEST_P(FailedAsk, DropsAndCountsAReplyThatComesAfterItsTimeout) {
  const RpcEndpointRef hoarder = serve<Hoarder>({.name = "hoarder"});
  auto limit = 10ms;
  do {  // Until the limit is one that this machine can start the handler in.
    ASSERT_TRUE(fails(hoarder.with_timeout(limit *= 2).ask<Greet>("leo"), timeout));
  } while (hoarder.ask("reply now").get() != "replied");
  EXPECT_EQ(client().stats().late_replies, 1);
  EXPECT_EQ(client().stats().pending_asks, 0);
}

class BetweenEnvs : public Routes {
 protected:
  static constexpr std::size_t limit = 64 * kib;

  /// The ask has no time limit, so it can end only by failing at once. The store must go on serving.
  void expect_failure(const Fetch& fetch, ErrorCode code, Phrases phrases, bool may_have_run) {
    const RpcEndpointRef store = client().setup_endpoint_ref(uri("/user/store")).with_timeout(forever);
    const Error error = expect_error(store.ask(fetch));
    EXPECT_TRUE(is_error(error, code, phrases));
    EXPECT_EQ(error.may_have_run(), may_have_run) << error.what();
    EXPECT_EQ(store.ask(Fetch{.reply_size = 3}).get().padding, "xxx");
  }

  void expect_limit_in_both_directions() {
    server().setup_endpoint<Store>("store");
    for (const std::size_t size : {limit + 1, 20 * limit}) {
      expect_failure({.load = {std::string(size, 'x')}}, too_large, {"test.Fetch", "64 KiB", "max_message_size"},
                     false);
      expect_failure({.reply_size = size}, too_large, {"its reply", "64 KiB", "max_message_size"}, true);
    }
  }
};
ON_REMOTE_ROUTES(BetweenEnvs);

TEST_P(BetweenEnvs, ARequestOrReplyOverTheCallersLimitFailsAtOnce) {
  client_options.max_message_size = limit;
  expect_limit_in_both_directions();
}

TEST_P(BetweenEnvs, ARequestOrReplyOverTheTargetsLimitFailsAtOnce) {
  server_options.max_message_size = limit;
  expect_limit_in_both_directions();
}

TEST(ThroughABroker, ARequestOrReplyOverTheBrokersLimitFailsAtOnce) {
  const Broker broker({.listen = "127.0.0.1:0", .max_message_size = 64 * kib});
  RpcEnv server({.brokers = {broker.address()}, .log = no_log});
  RpcEnv client({.brokers = {broker.address()}, .ask_timeout = forever, .log = no_log});
  const RpcEndpointRef store = client.setup_endpoint_ref(server.setup_endpoint<Store>("store").uri());
  EXPECT_TRUE(fails(store.ask(Fetch{.load = {std::string(mib, 'x')}}), too_large, {"64 KiB of the broker"}));
  EXPECT_TRUE(fails(store.ask(Fetch{.reply_size = mib}), too_large, {"its reply", "64 KiB of the broker"}));
  EXPECT_EQ(store.ask(Fetch{.reply_size = 3}).get().padding, "xxx");
}

TEST_P(BetweenEnvs, ABodyOfExactlyTheLimitPassesAndASendOfOneByteMoreThrows) {
  client_options.max_message_size = server_options.max_message_size = limit;
  Probe<std::string> probe(server());
  const RpcEndpointRef ref = client().setup_endpoint_ref(probe.ref().uri());
  const std::string longest(limit - 3, 'x');
  ASSERT_EQ(RawMessage::from(longest).bytes.size(), limit);
  ref.send(longest);
  EXPECT_TRUE(probe.expect<std::string>() == longest);
  EXPECT_TRUE(throws([&] { ref.send(longest + "x"); }, too_large, {"send string", ref.uri(), "max_message_size"}));
  EXPECT_EQ(client().stats().dead_letters, 1);
}

TEST_P(BetweenEnvs, ARequestOrReplyThatCannotBeEncodedFailsAtOnce) {
  server().setup_endpoint<Store>("store");
  expect_failure({.load = {.part = {true}}}, bad_message, {"cannot be encoded", "it broke"}, false);
  expect_failure({.reply_breaks = true}, bad_message, {"its reply", "cannot be encoded", "it broke"}, true);
}

TEST_P(BetweenEnvs, AMessageWithoutTheMacroStaysAtHome) {
  const RpcEndpointRef courier = serve<Courier>({.name = "courier"});
  EXPECT_TRUE(fails(courier.ask(Parcel()), bad_message, {"Parcel has no ASKBUS_MESSAGE"}));
  EXPECT_TRUE(throws([&] { courier.send(Parcel()); }, bad_message, {"Parcel has no ASKBUS_MESSAGE"}));
}

TEST_P(BetweenEnvs, ARefWorksAtAThirdEnvThatHasARouteToIt) {
  const auto third = start({.listen = GetParam() == Route::direct ? "127.0.0.1:0" : "", .log = no_log});
  const RpcEndpointRef guest = client().setup_endpoint_ref(third->setup_endpoint<Guest>("guest").uri());
  EXPECT_EQ(guest.ask<Introduce>(serve<Greeter>({.name = "host"})).get(), guest);
}

TEST_P(BetweenEnvs, ARefIsUnreachableAtAnEnvThatHasNoRouteToIt) {
  RpcEnv island({.name = "island", .log = no_log});
  const RpcEndpointRef castaway = island.setup_endpoint<Greeter>("castaway");
  EXPECT_TRUE(fails(serve<Guest>({.name = "guest"}).ask<Introduce>(castaway), unreachable,
                    {"askbus://island/user/castaway", "no route"}));
}

TEST(ErrorCodes, HaveNamesThatParseBack) {
  for (int number = 0; number <= static_cast<int>(invalid_argument); ++number) {
    const auto code = static_cast<ErrorCode>(number);
    EXPECT_EQ(parse_error_code(to_string(code)), code);
  }
  EXPECT_EQ(to_string(handler_failed), "handler_failed");
  EXPECT_EQ(parse_error_code("fine"), std::nullopt);
}

}  // namespace
}  // namespace askbus::test::ask_test
