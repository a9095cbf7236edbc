// What goes with a message: headers, interceptors, forward() and stash().
#include "support/errors.hpp"
#include "support/routes.hpp"

namespace askbus::test::context_test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testkit::Probe;
using testkit::TestCluster;
using testkit::TestEnv;

struct Seen {
  std::vector<std::string> headers;
  RpcEndpointRef sender;
  bool has_deadline = false;
  ASKBUS_FIELDS(headers, sender, has_deadline);
};

struct Look {
  std::vector<std::string> names;
  using Reply = Seen;
  ASKBUS_MESSAGE("test.Look", names);
};

struct Looker : RpcEndpoint {
  using Handles = Messages<Look>;

  Task<> on_start() { co_await join("lookers"); }

  [[nodiscard]] Seen receive_and_reply(const Look& look) const {
    Seen seen{.sender = sender(), .has_deadline = deadline() - now() < 25s};
    for (const std::string& name : look.names) seen.headers.emplace_back(header(name));
    return seen;
  }
};

struct Asker : RpcEndpoint {
  using Handles = Messages<Look>;
  explicit Asker(RpcEndpointRef its_next) : next(std::move(its_next)) {}
  [[nodiscard]] Task<Seen> receive_and_reply(Look look) const { co_return co_await next.ask(look); }
  RpcEndpointRef next;
};

template <class M>
struct Forwarder : RpcEndpoint {
  using Handles = Messages<M>;
  explicit Forwarder(std::string its_next) : next(std::move(its_next)) {}
  detail::ReplyOf<M> receive_and_reply(M message) { return forward(select(next).with_timeout(1h), std::move(message)); }
  void receive(M message) { forward(select(next), std::move(message)); }
  std::string next;
};

using HeaderRoutes = Routes;
ON_EVERY_ROUTE(HeaderRoutes);

TEST_P(HeaderRoutes, GoOneHopUnlessTheyAreInheritedOrForwarded) {
  server_options.inherited_headers = {"Tenant"};
  serve<Looker>({.name = "looker"});
  const RpcEndpointRef asker =
      serve<Asker>({.name = "asker"}, server().setup_endpoint_ref("/user/looker").with_header("baggage", "own"));
  serve<Forwarder<Look>>({.name = "forwarder"}, "/user/looker");
  const std::string binary("a\0\xff", 3);
  const auto headers_at = [&](const auto& target) {
    const auto with = target.with_header("Token", "old").with_header("token", binary).with_header("tenant", "acme");
    return with.with_traceparent("00-1")
        .with_header("tracestate", "s")
        .with_header("baggage", "b")
        .ask(Look{{"TOKEN", "tenant", "traceparent", "tracestate", "baggage", "other"}})
        .get()
        .headers;
  };
  const auto all = ElementsAre(binary, "acme", "00-1", "s", "b", "");
  EXPECT_THAT(headers_at(client().select(uri("/user/looker"))), all);
  EXPECT_THAT(headers_at(client().select(uri("/user/forwarder"))), all);
  EXPECT_THAT(headers_at(asker), ElementsAre("", "acme", "00-1", "s", "own", ""));
  EXPECT_THAT(headers_at(server().select("cluster://default/lookers")), all);
}

TEST_P(HeaderRoutes, DoNotLeakBetweenMessagesOfOneFrame) {
  const RpcEndpointRef looker = serve<Looker>({.name = "looker"});
  std::vector<Future<Seen>> replies;
  replies.reserve(600);
  for (int index = 0; index < 600; ++index)
    replies.push_back((index % 3 == 0 ? looker : looker.with_header("n", std::to_string(index / 2))).ask(Look{{"n"}}));
  for (std::size_t index = 0; index < replies.size(); ++index)
    ASSERT_THAT(replies[index].get().headers, ElementsAre(index % 3 == 0 ? "" : std::to_string(index / 2)));
}

TEST(Headers, HaveLimitsOfNameNumberAndSize) {
  TestCluster cluster;
  cluster.add("server").setup_endpoint<Looker>("looker");
  Selection looker = cluster.add("client").select("askbus://server/user/looker");
  for (const std::string& name : std::vector<std::string>{"", "a b", "a\n", "é", std::string(65, 'n')})
    EXPECT_TRUE(
        throws([&] { return looker.with_header(name, "v"); }, ErrorCode::invalid_argument, {"a header's name"}));
  EXPECT_TRUE(throws([&] { return looker.with_header("n", std::string(8 * kib, 'v')); }, ErrorCode::invalid_argument,
                     {"8 KiB"}));
  for (std::size_t index = 10; index < 10 + max_headers; ++index)
    looker = looker.with_header(std::to_string(index), std::string(254, 'v'));
  EXPECT_TRUE(throws([&] { return looker.with_header("n", ""); }, ErrorCode::invalid_argument, {"at most 32 headers"}));
  EXPECT_EQ(looker.ask(Look{{"41"}}).get().headers.at(0).size(), 254);
  EXPECT_TRUE(throws([] { TestEnv env({.inherited_headers = {"a b"}}); }, ErrorCode::invalid_argument));
}

/// Writes down each call.
struct Diary : Interceptor {
  Diary(std::string its_name, std::vector<std::string>& its_lines) : name(std::move(its_name)), lines(its_lines) {}

  void note(std::string_view what, std::string_view more = {}) {
    lines.push_back(name + " " + std::string(what) + std::string(more));
  }
  static std::string_view outcome(const Error* failure) {
    return failure != nullptr ? to_string(failure->code()) : "ok";
  }

  void on_post(Outgoing& message) override {
    if (message.header("forbidden") == name) throw Error(ErrorCode::denied, "not from here");
    message.set_header("via", std::string(message.header("via")) + name);
    message.state() = name + " " + std::string(message.type());
  }

  void on_answer(Outgoing& ask, const Error* failure) override {
    lines.push_back(std::any_cast<std::string>(ask.state()) + " answered " + std::string(outcome(failure)));
  }

  void on_message(Incoming& message) override {
    note(message.is_remote() ? "gets remote " : "gets ", message.header("via"));
    if (message.header("refuse") == name) throw Refusal("no", "not today");
  }

  void enter(Incoming& /*message*/) override { note("enter"); }
  void leave(Incoming& /*message*/) override { note("leave"); }
  void on_handled(Incoming& /*message*/, const Error* failure) override { note("handled ", outcome(failure)); }

  std::string name;
  std::vector<std::string>& lines;
};

struct Later {
  using Reply = void;
  ASKBUS_MESSAGE("test.Later");
};

struct Drip {
  using Reply = Stream<int>;
  ASKBUS_MESSAGE("test.Drip");
};

struct Sleeper : RpcEndpoint {
  using Handles = Messages<std::string, Later, Drip>;

  Task<std::string> receive_and_reply(std::string text) {
    co_await delay(1s);
    if (text == "crash") throw std::runtime_error("told to");
    co_return text;
  }

  void receive_and_reply(Later /*later*/, Responder<void> responder) {
    schedule_once(1min, [responder = std::move(responder)] { responder.fail("too late"); });
  }

  Stream<int> receive_and_reply(Drip /*drip*/) {
    co_yield 1;
    co_await delay(1h);
  }
};

class Interceptors : public testing::Test {
 protected:
  std::vector<std::string> take() {
    cluster.run();
    return std::exchange(lines, {});
  }

  EnvOptions with(std::string name, const std::vector<std::string>& diaries) {
    EnvOptions options{.name = std::move(name), .log = no_log};
    for (const std::string& each : diaries) options.interceptors.push_back(std::make_shared<Diary>(each, lines));
    return options;
  }

  std::vector<std::string> lines;
  TestCluster cluster;
  RpcEnv& server = cluster.add(with("server", {"a", "b"}));
  RpcEnv& client = cluster.add(with("client", {"x", "y"}));
  RpcEndpointRef sleeper = client.setup_endpoint_ref(server.setup_endpoint<Sleeper>("sleeper").uri()).with_timeout(1h);
};

TEST_F(Interceptors, SetHeadersSurroundEveryResumptionAndSeeEachOutcome) {
  EXPECT_EQ(sleeper.ask("hi").get(), "hi");
  std::vector<std::string> expected{"a gets remote xy", "b gets remote xy"};
  // As the coroutine is made, as it starts, and after its delay.
  for (int resumption = 0; resumption < 3; ++resumption)
    expected.insert(expected.end(), {"a enter", "b enter", "b leave", "a leave"});
  expected.insert(expected.end(), {"b handled ok", "a handled ok", "y string answered ok", "x string answered ok"});
  EXPECT_EQ(take(), expected);

  EXPECT_TRUE(fails(sleeper.ask("crash"), ErrorCode::handler_failed));
  EXPECT_THAT(take(), testing::IsSupersetOf({"a handled handler_failed", "x string answered handler_failed"}));
}

TEST_F(Interceptors, RefuseAMessageBeforeItsHandlerOrBeforeItLeaves) {
  const Error refusal = testkit::expect_error(sleeper.with_header("refuse", "a").ask("hi"));
  EXPECT_EQ(std::tuple(refusal.code(), refusal.refusal_code(), refusal.may_have_run()),
            std::tuple(ErrorCode::refused, "no", false));
  EXPECT_THAT(take(), ElementsAre("a gets remote xy", "a handled refused", "y string answered refused",
                                  "x string answered refused"));

  EXPECT_TRUE(fails(sleeper.with_header("forbidden", "x").ask("hi"), ErrorCode::denied, {"not from here"}));
  EXPECT_EQ(server.stats().handled, 0);
}

TEST_F(Interceptors, SeeAMessageWhateverItsTypeIsCalled) {
  Probe<RawMessage> probe(server, "probe");
  client.select("askbus://server/user/probe").with_header("refuse", "a").send(Missed());
  probe.expect_nothing(1s);
}

TEST_F(Interceptors, SeeTheOutcomeOfAResponderOrAStreamWhenThatEnds) {
  const Future<void> later = sleeper.ask<Later>();
  Stream<int> drips = sleeper.ask<Drip>().get();
  EXPECT_THAT(take(), testing::Each(testing::Not(testing::HasSubstr("handled"))));
  drips = {};
  EXPECT_THAT(take(), testing::Contains("a handled cancelled"));
  cluster.advance(1min);
  EXPECT_THAT(take(), testing::Contains("a handled handler_failed"));
}

struct Note {
  std::string text;
  using Reply = std::string;
  ASKBUS_MESSAGE("test.Note", text);
};

TEST(Forward, KeepsTheSenderDeadlineAndCancellationAcrossThreeEnvs) {
  TestCluster cluster;
  RpcEnv& first = cluster.add({.name = "first", .log = no_log});
  RpcEnv& middle = cluster.add({.name = "middle", .log = no_log});
  RpcEnv& last = cluster.add({.name = "last", .log = no_log});
  last.setup_endpoint<Looker>("looker");
  const RpcEndpointRef looks =
      first.setup_endpoint_ref(middle.setup_endpoint<Forwarder<Look>>("looks", "askbus://last/user/looker").uri());
  const RpcEndpointRef asker = first.setup_endpoint<Asker>("asker", looks);
  const Seen seen = asker.with_timeout(5s).ask(Look{}).get();
  EXPECT_EQ(seen.sender, asker);
  EXPECT_TRUE(seen.has_deadline);
  EXPECT_FALSE(looks.ask(Look{}).get().sender);

  Probe<Note> end(last, "end");
  Probe<Note> start(first);
  const RpcEndpointRef notes =
      first.setup_endpoint_ref(middle.setup_endpoint<Forwarder<Note>>("notes", "askbus://last/user/end").uri());
  start.send(notes, Note{"sent"});
  EXPECT_EQ(end.expect<Note>().text, "sent");
  EXPECT_EQ(end.last_sender(), start.ref());

  const auto cancelled = notes.ask<Note>("asked");
  const auto asked = end.expect_ask<Note>();
  cancelled.cancel();
  cluster.run();
  EXPECT_TRUE(asked.responder.cancelled());

  const auto refused = notes.ask<Note>("refused");
  const auto last_one = end.expect_ask<Note>();
  middle.shutdown();  // It waits for what it has forwarded.
  cluster.advance(1s);
  last_one.responder.fail(Refusal("no", "thanks"));
  EXPECT_EQ(testkit::expect_error(refused).refusal_code(), "no");
}

struct EveryForm : RpcEndpoint {
  using Handles = Messages<Note, std::string, Later>;

  explicit EveryForm(RpcEndpointRef its_next) : next(std::move(its_next)) {}

  Task<std::string> receive_and_reply(Note note) {
    co_await delay(1s);
    co_return forward(next, std::move(note));
  }

  void receive_and_reply(const std::string& text, const Responder<std::string>& responder) {
    forward(next, Note{text});
    responder.reply("ignored");
    EXPECT_TRUE(throws([&] { return forward(next, Note{text}); }, ErrorCode::invalid_argument, {"once"}));
  }

  void receive_and_reply(Later /*later*/) { forward(RpcEndpointRef(), Later()); }

  RpcEndpointRef next;
};

TEST(Forward, WorksInEveryFormOfHandler) {
  TestEnv env({.log = no_log});
  Probe<Note> end(env);
  const RpcEndpointRef forms = env.setup_endpoint<EveryForm>("forms", end.ref());
  for (const Future<std::string>& reply :
       {Future<std::string>(forms.ask<Note>("a")), Future<std::string>(forms.ask("b"))}) {
    const auto asked = end.expect_ask<Note>();
    asked.responder.reply(asked.message.text + "!");
    EXPECT_THAT(reply.get(), testing::EndsWith("!"));
  }
  EXPECT_TRUE(fails(forms.ask<Later>(), ErrorCode::not_found, {"the ref is empty"}));
  EXPECT_EQ(env.stats().failures, 0);
}

struct Door : RpcEndpoint {
  using Handles = Messages<Note, std::string>;

  explicit Door(std::shared_ptr<bool> its_state) : is_open(std::move(its_state)) {}

  std::string receive_and_reply(Note note) {
    if (!*is_open) return stash(std::move(note));
    return std::to_string(++count) + note.text + std::string(header("h"));
  }

  void receive(const std::string& command) {
    *is_open = command != "look";
    if (command == "crash") throw std::runtime_error("told to");
    unstash_all();
  }

  std::shared_ptr<bool> is_open;
  int count = 0;
};

using StashRoutes = Routes;
ON_EVERY_ROUTE(StashRoutes);

TEST_P(StashRoutes, WhatIsUnstashedGoesFirstInOrderAndWithItsContext) {
  const RpcEndpointRef door = serve<Door>({.name = "door"}, std::make_shared<bool>());
  const auto first = door.with_header("h", "!").ask<Note>("a");
  const auto second = door.ask<Note>("b");
  door.send("look");  // They are stashed again.
  door.send("open");
  const auto third = door.ask<Note>("c");
  EXPECT_EQ(std::tuple(first.get(), second.get(), third.get()), std::tuple("1a!", "2b", "3c"));
}

TEST(Stash, IsBoundedOutlastsARestartAndEndsAsDeadLetters) {
  TestEnv env({.inbox_limit = {.messages = 2, .bytes = mib}, .log = no_log});
  const auto is_open = std::make_shared<bool>();
  const RpcEndpointRef door =
      env.setup_endpoint<Door>({.name = "door", .supervision = Supervision{.directive = Directive::restart}}, is_open);
  const auto late = door.with_timeout(1s).ask<Note>("late");
  const auto kept = door.ask<Note>("kept");
  EXPECT_TRUE(fails(door.ask<Note>("more"), ErrorCode::overloaded, {"stash"}));
  EXPECT_TRUE(fails(late, ErrorCode::timeout));
  door.send("crash");
  EXPECT_EQ(kept.get(), "1kept");

  *is_open = false;
  Probe<> probe(env);
  env.run();
  probe.watch_dead_letters();
  const auto lost = door.ask<Note>("lost");
  env.run();
  env.stop(door);
  EXPECT_TRUE(fails(lost, ErrorCode::stopped));
  EXPECT_EQ(probe.expect_dead_letter().original<Note>()->text, "lost");
}

}  // namespace
}  // namespace askbus::test::context_test
