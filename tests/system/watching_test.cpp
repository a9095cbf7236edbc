// The tap's options, ls, top, ping and bench.
#include <askbus/askbus.hpp>

#include <csignal>
#include <list>

#include "support/own_address.hpp"
#include "support/routes.hpp"
#include "support/scratch.hpp"
#include "system/programs.hpp"
#include "text.hpp"

namespace askbus::test::watching_test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;

struct Buy {
  std::string item;
  std::optional<int> count;
  using Reply = double;
  ASKBUS_MESSAGE("shop.Buy", item, count);
};

struct Restock {
  ASKBUS_MESSAGE("shop.Restock");
};

struct Ponder {
  using Reply = void;
  ASKBUS_MESSAGE("shop.Ponder");
};

struct Supplier : RpcEndpoint {
  using Handles = Messages<Ponder>;
  void receive_and_reply(Ponder /*ponder*/, Responder<void> responder) { unanswered.push_back(std::move(responder)); }
  std::vector<Responder<void>> unanswered;
};

struct Till : RpcEndpoint {
  using Handles = Messages<Buy, Restock>;

  static double receive_and_reply(const Buy& buy) {
    if (buy.item.empty()) throw Refusal("empty", "name an item");
    return 1.5;
  }

  Task<> receive(Restock /*restock*/) { co_await supplier.with_timeout(forever).ask<Ponder>(); }

  RpcEndpointRef supplier = spawn<Supplier>("supplier");
};

/// What jq makes of a command's output.
Words through_jq(const std::string& filter, const Words& command) {
  return in_shell(concat(R"(exec "$@" > >(jq --unbuffered -c ')", filter, "')"), command);
}

/// `command` on a terminal of that size.
Words on_terminal(const std::string& size, const Words& command) {
  return in_shell(concat(R"(TERM=xterm SHELL=/bin/bash script -qec "stty )", size, R"(; ${*@Q}" /dev/null)"), command);
}

/// A broker, and a shop that is on it and also listens.
class Watching : public WithBroker {
 protected:
  Watching() { buy("tea"); }  // Once it has answered, its child is there too.

  void buy(const std::string& item) { static_cast<void>(till.ask(Buy{item}).result()); }

  RpcEnv shop{{.name = "shop", .listen = "127.0.0.1:0", .brokers = {address}, .shutdown_timeout = {}, .log = no_log}};
  RpcEndpointRef own_till = shop.setup_endpoint<Till>("till");
  RpcEnv buyer{{.name = "buyer", .brokers = {address}, .log = no_log}};
  RpcEndpointRef till = buyer.setup_endpoint_ref("askbus://shop/user/till");
  Scratch scratch;
};

using TapOptions = Watching;

TEST_F(TapOptions, FiltersChooseWhatIsShownAndCounted) {
  const std::vector<std::pair<Words, std::string>> cases{
      {{"--kind", "error,dead_letter"}, R"(["error","shop.Buy"])"},
      {{"--from", "sh*/user/till", "--kind", "reply"}, R"(["reply","shop.Buy"])"},
      {{"--to", "askbus://shop/user/till/supplier"}, R"(["ask","shop.Ponder"])"},
      {{"--type", "*Ponder", "--slower-than", "1us"}, R"(["cancel","shop.Ponder"])"}};
  std::list<Process> taps;
  for (const auto& [filter, first] : cases)
    taps.emplace_back(through_jq("[.kind, .type]", askbus(Words{"tap", "--json", "--count", "1"} + filter))).ready();
  buy("tea");
  buy("");
  const Future<void> pondered = buyer.select("askbus://shop/user/till/supplier").ask(Ponder{});
  std::next(taps.begin(), 2)->wait();
  pondered.cancel();
  for (const auto& [filter, first] : cases) {
    EXPECT_THAT(finish(taps.front()), FieldsAre(0, first + "\n", testing::_));
    taps.pop_front();
  }
}

TEST_F(TapOptions, AttachesToSeveralBrokersAtOnce) {
  Process second({program("askbus-broker"), "--listen", "127.0.0.1:0"});
  const std::string elsewhere = second.ready();
  Process echo(askbus({"echo", "--name", "far", "--broker", elsewhere}));
  echo.ready();
  Process tap(askbus({"tap", "--kind", "ask", "--broker", address, "--broker", elsewhere}));
  EXPECT_EQ(tap.ready(), address + " " + elsewhere);
  buy("tea");
  EXPECT_THAT(tap.next_line(), HasSubstr("shop/user/till"));
  run(askbus({"ask", "--broker", elsewhere, "askbus://far/user/echo", "T"}));
  EXPECT_THAT(tap.next_line(), HasSubstr("far/user/echo"));
}

TEST_F(TapOptions, StartsWithOneBrokerOfSeveralDownAndAttachesWhenItComes) {
  Process gone({program("askbus-broker"), "--listen", own_address()});
  const std::string elsewhere = gone.ready();
  gone.signal(SIGTERM);
  gone.wait();
  Process tap(merged(askbus({"tap", address, elsewhere})));
  EXPECT_THAT(tap.next_line(), HasSubstr("cannot connect to " + elsewhere));
  EXPECT_THAT(tap.next_line(), HasSubstr("ready "));
  const Process back({program("askbus-broker"), "--listen", elsewhere});
  EXPECT_EQ(tap.next_line(), "askbus: attached to " + elsewhere);
}

TEST_F(TapOptions, ARecordingIsPrivateAndShowsTheSameAgainEvenIfTheTapWasKilled) {
  const std::string file = scratch / "capture";
  const std::string item(200, 'x');
  Process tap(in_shell(R"(umask 0; exec "$@")", askbus({"tap", "--json", "--record", file})));
  tap.ready();
  buy(item);
  const std::string ask = tap.next_line() + "\n";
  const std::string shown = ask + tap.next_line() + "\n";
  tap.signal(SIGKILL);
  tap.wait();
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(file).permissions(), perms::owner_read | perms::owner_write);
  EXPECT_THAT(run(askbus({"tap", "--record", file})), fails(1, "will not record over"));

  EXPECT_EQ(run(askbus({"tap", "--json", "--read", file})), printed(shown));
  EXPECT_THAT(run(askbus({"tap", "--read", file})).out, AllOf(Not(HasSubstr(item)), HasSubstr("xxx...\n")));
  EXPECT_THAT(run(askbus({"tap", "--read", file, "--full"})).out, HasSubstr(item));
  EXPECT_THAT(run(askbus({"tap", "--read", file, "--diagram"})).out,
              MatchesRegex("sequenceDiagram\n  participant p1 as buyer\n  participant p2 as shop/user/till\n"
                           "  p1->>p2: shop.Buy\n  p2-->>p1: reply shop.Buy [0-9.]+[um]?s\n"));
  std::filesystem::resize_file(file, std::filesystem::file_size(file) - 1);
  EXPECT_THAT(run(askbus({"tap", "--json", "--read", file})), FieldsAre(0, ask, HasSubstr("was cut short")));
}

TEST_F(TapOptions, NoBodiesKeepsThemOutOfTheRecordingToo) {
  Process tap(askbus({"tap", "--json", "--no-bodies", "--count", "1", "--record", scratch / "capture"}));
  tap.ready();
  buy("confidential");
  EXPECT_THAT(finish(tap).out, AllOf(HasSubstr(R"("bytes":26})"), Not(HasSubstr("body"))));
  EXPECT_THAT(scratch.read("capture"), AllOf(HasSubstr("shop.Buy"), Not(HasSubstr("confidential"))));
}

TEST_F(TapOptions, ARecordingThatCannotBeWrittenIsAFailure) {
  EXPECT_THAT(run(askbus({"tap", "--record", "/dev/full"})), fails(1, "No space left"));
  EXPECT_THAT(run(askbus({"tap", "--read", scratch.path()})), fails(1, "Is a directory"));
}

TEST_F(TapOptions, ColourIsForATerminalUnlessNoColorIsSet) {
  Process tap(askbus({"tap", "--count", "2", "--record", scratch / "capture"}));
  tap.ready();
  buy("");
  EXPECT_THAT(finish(tap).out, AllOf(HasSubstr(" ERROR "), Not(HasSubstr("\x1b"))));
  const Words replay = askbus({"tap", "--read", scratch / "capture"});
  const auto red = HasSubstr("\x1b[1;31mERROR");
  EXPECT_THAT(run(on_terminal("rows 24", Words{"env", "NO_COLOR="} + replay)).out, red);
  EXPECT_THAT(run(on_terminal("rows 24", Words{"env", "NO_COLOR=1"} + replay)).out,
              AllOf(HasSubstr(" ERROR "), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(run(replay + Words{"--color", "always"}).out, red);
}

TEST_F(TapOptions, TraceFollowsOneRequestWithItsAnswersAlsoInARecording) {
  const std::string trace(32, '7');
  Process all(askbus({"tap", "--count", "6", "--record", scratch / "capture"}));
  Process one(askbus({"tap", "--count", "2", "--json", "--trace", trace}));
  all.ready();
  one.ready();
  buy("plain");
  till.with_traceparent(concat("00-", std::string(32, '8'), "-0000000000000001-01")).ask(Buy{"other"}).get();
  till.with_traceparent(concat("00-", trace, "-0000000000000001-01")).ask(Buy{"wanted"}).get();
  const std::string shown = finish(one).out;
  EXPECT_THAT(shown, MatchesRegex(R"(.*"kind":"ask".*wanted.*"kind":"reply".*)"));
  EXPECT_EQ(all.wait(), 0);
  EXPECT_EQ(run(askbus({"tap", "--json", "--trace", trace, "--read", scratch / "capture"})).out, shown);
  EXPECT_THAT(run(askbus({"tap", "--trace", "77"})), fails(2, "32 hexadecimal digits"));
}

using Ls = Watching;

TEST_F(Ls, ShowsEachEnvsTreeWithTheTypesAndFieldsThatItHandles) {
  const std::string tree = R"(env shop
  /user/till
    ask  shop.Buy {item: string, count: integer?} -> number
    send shop.Restock
    /user/till/supplier
      ask  shop.Ponder -> nil
  session with buyer: broker
)";
  EXPECT_EQ(run(askbus({"ls", "--timeout", "1m"})), printed("env buyer\n  session with shop: broker\n" + tree));
  EXPECT_EQ(run({program("askbus"), "ls", "--timeout", "1m", "shop@" + shop.address()}), printed(tree));
  EXPECT_THAT(run(askbus({"ls", "--timeout", "1m", "--limit", "1", "shop"})).out, HasSubstr("(and 1 more endpoints)"));
  EXPECT_EQ(run(through_jq(".envs[1].endpoints[0].handles[0].fields[1]", askbus({"ls", "--timeout", "1m", "--json"}))),
            printed(R"({"name":"count","shape":"integer?"})"
                    "\n"));
  EXPECT_THAT(run(askbus({"ls", "--timeout", "1m", "shpo"})), fails(1, R"(no env named "shpo")"));
}

TEST_F(Ls, GoesOnWithoutAnEnvThatIsFrozen) {
  Process frozen(askbus({"echo", "--name", "frozen"}));
  frozen.ready();
  frozen.signal(SIGSTOP);
  EXPECT_THAT(run(askbus({"ls"})),
              FieldsAre(0, ContainsRegex("env frozen\n  \\((timeout|unreachable): .*env shop\n"), ""));
}

using Top = Watching;

TEST_F(Top, ShowsWhatAStuckEndpointHasAndAwaitsWithItsQueueErrorsAndDeadLetters) {
  buy("");
  for (int count = 0; count < 4; ++count) till.send(Restock{});
  for (int count = 0; count < 2; ++count) buyer.select("askbus://shop/user/\xc3\xa9").send(Restock{});
  buyer.flush().get();
  Process top(askbus({"top", "--interval", "100ms", "--timeout", "1m"}));
  line_with(top, "STUCK");
  EXPECT_THAT(top.next_line(), MatchesRegex("shop/user/till  shop.Restock for [0-9.]+s, awaiting ask shop.Ponder to "
                                            "askbus.*/user/till/supplier"));
  EXPECT_THAT(line_with(top, "not_found"),
              MatchesRegex("buyer +2 +[0-9.]+m?s  not_found: shop.Restock to askbus.*/user/\xc3\xa9"));
  EXPECT_THAT(line_with(top, "ENDPOINT"),
              MatchesRegex("ENDPOINT +MSG/S +QUEUED +OPEN +ERR/S +HANDLED +FAILURES +REFUSALS"));
  EXPECT_THAT(top.next_line(), MatchesRegex("shop/user/till +0 +3 +1 +0 +3 +0 +1"));
  top.signal(SIGINT);
  EXPECT_EQ(top.wait(), 0);
}

TEST_F(Top, GivesRatesSinceItsLastLookAsJson) {
  Process top(through_jq(".envs[0] | [.handled_rate > 0, .endpoints[0].error_rate > 0, .stats.handled]",
                         askbus({"top", "--json", "--interval", "50ms", "--timeout", "1m", "shop"})));
  EXPECT_EQ(top.next_line(), "[false,false,1]");
  buy("");
  EXPECT_EQ(line_with(top, "[true"), "[true,true,2]");
  EXPECT_EQ(line_with(top, "[false,false"), "[false,false,2]");
  EXPECT_EQ(run(askbus({"top", "--count", "1", "--interval", "1ms", "ghost"})).status, 1);
}

TEST_F(Top, FitsItsTerminalAndExitsQuietlyWhenItsReaderHasGone) {
  for (int count = 0; count < 50; ++count) shop.setup_endpoint<Supplier>(concat("supplier-", count));
  const Words top = askbus({"top", "--interval", "10ms", "--timeout", "1m", "--color", "never"});
  const std::string screen = run(on_terminal("rows 15 cols 40", top + Words{"--count", "1"})).out;
  EXPECT_THAT(screen, MatchesRegex("ready [^\n]*\n\x1b\\[H\x1b\\[J([^\n]{0,40}\r\n){1,14}"));
  EXPECT_THAT(screen, ContainsRegex("\nENDPOINT.*\nand [0-9]+ more"));
  EXPECT_THAT(run(in_shell(R"("$@" | head -n 1)", top)),
              FieldsAre(0, HasSubstr("envs: 2"), MatchesRegex("ready [^\n]*\n")));
}

using Ping = Watching;

TEST_F(Ping, TimesBrokersEnvsEndpointsAndMembersHoweverBusy) {
  till.send(Restock{});
  Process member(askbus({"echo", "--name", "demo", "--join", "resize"}));
  member.ready();
  const Words ping = askbus({"ping", "--count", "2", "--interval", "1ms", "--timeout", "1m"});
  const auto twice = [](const std::string& words) {
    return FieldsAre(0, MatchesRegex("(" + words + " in [0-9.]+[um]?s( \\((broker|direct)\\))?\n){2}"), "");
  };
  EXPECT_THAT(run(ping), twice("broker " + address + ": joined"));
  EXPECT_THAT(run(ping + Words{"shop"}), twice("askbus://shop: answered"));
  EXPECT_THAT(run(ping + Words{"shop@" + shop.address()}), twice("askbus.tcp://shop@[0-9.:]+: answered"));
  EXPECT_THAT(run(ping + Words{"askbus://shop/user/till"}), twice("askbus://shop/user/till: answered"));
  EXPECT_THAT(run(ping + Words{"cluster://default/resize"}), twice("askbus://demo/user/echo: answered"));
  EXPECT_EQ(run(through_jq(".latency_us > 0", ping + Words{"--json", "shop"})), printed("true\ntrue\n"));
  EXPECT_THAT(run(ping + Words{"shop/user/tlil"}),
              FieldsAre(1, HasSubstr("askbus://shop/user/tlil: not_found"), "askbus: 2 of 2 pings failed\n"));
  broker.signal(SIGSTOP);
  EXPECT_THAT(run(askbus({"ping", "--count", "1", "--timeout", "50ms"})),
              FieldsAre(1, HasSubstr("unreachable"), testing::_));
  broker.signal(SIGCONT);
}

using Bench = Watching;

TEST_F(Bench, MeasuresItsOwnEnvAServingOneOrAUsersEndpoint) {
  const std::string sound = "select(.messages > 0 and .latency_us.p50 <= .latency_us.max) | .name";
  const auto bench = [&](const Words& more) {
    return run(through_jq(sound, askbus(Words{"bench", "--json", "--time", "20ms", "--in-flight", "8"} + more)));
  };
  const std::string asks = "\"ask\"\n\"pipelined\"\n";
  EXPECT_EQ(bench({"--size", "1KiB"}), printed(asks + "\"send\"\n"));
  Process server({program("askbus"), "bench", "--serve", "--name", "far", "--listen", "127.0.0.1:0"});
  EXPECT_EQ(bench({"far@" + server.ready()}), printed(asks + "\"send\"\n"));

  const std::uint64_t before = shop.stats().handled;
  EXPECT_EQ(bench({"askbus://shop/user/till", "shop.Buy", R"({"item":"tea"})"}), printed(asks));
  EXPECT_GE(shop.stats().handled - before, 9);
  EXPECT_THAT(bench({"askbus://shop/user/till", "shop.Buy", R"({"item":""})"}), fails(1, "name an item"));
}

}  // namespace
}  // namespace askbus::test::watching_test
