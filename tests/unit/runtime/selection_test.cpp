// Names, incarnations, paths and selections.
#include <random>
#include <regex>

#include "ask/runtime.hpp"
#include "names.hpp"
#include "support/traced.hpp"

namespace askbus::test::selection_test {
namespace {

using Strings = std::vector<std::string>;

Strings paths_of(const Selection& selection) {
  Strings paths;
  for (const RpcEndpointRef& ref : selection.identify().get()) paths.push_back(ref.path());
  return paths;
}

struct Identify {
  std::string path;
  using Reply = std::vector<RpcEndpointRef>;
  ASKBUS_MESSAGE("askbus.Identify", path);
};

using Naming = Stepped;

TEST_F(Naming, ANameInUseIsRefusedOnlyAmongSiblings) {
  const auto first = add({.name = "a"});
  EXPECT_THAT([&] { add({.name = "a"}); }, throws_error(ErrorCode::name_taken, "askbus://test/user/a"));
  add_child(first, {.name = "a"});
  in_turn_of(first, [](Traced& parent) {
    EXPECT_THAT([&] { parent.add({.name = "a"}); }, throws_error(ErrorCode::name_taken, "/user/a/a"));
  });
  EXPECT_THAT(story(), Contains("a constructor").Times(2));
}

TEST_F(Naming, ANameIsInUseUntilItsEndpointHasEnded) {
  env.stop(add({.name = "a"}));
  EXPECT_THAT([&] { add({.name = "a"}); }, throws_error(ErrorCode::name_taken, "/user/a"));
  env.run();
  EXPECT_EQ(add({.name = "a"}).ask(Count{}).get(), 1);
}

TEST_F(Naming, ANameThatCouldNotBeInAPathIsRefusedWithTheReason) {
  const std::map<std::string, std::string> reasons{{"", "empty"},
                                                   {".", "meaning in paths"},
                                                   {"..", "meaning in paths"},
                                                   {"a/b", "contains \"/\""},
                                                   {"a*", "contains \"*\""},
                                                   {"?a", "contains \"?\""},
                                                   {"a#1", "contains \"#\""},
                                                   {"a\nb", "control character"},
                                                   {"\xff", "invalid UTF-8"},
                                                   {std::string(256, 'a'), "longer than 255"}};
  const auto parent = add({.name = "p"});
  for (const auto& entry : reasons) {
    const auto refused = throws_error(ErrorCode::invalid_argument, entry.second);
    EXPECT_THAT([&] { add({.name = entry.first}); }, refused);
    in_turn_of(parent, [&](Traced& traced) { EXPECT_THAT([&] { traced.add({.name = entry.first}); }, refused); });
  }
}

TEST_F(Naming, ARelativePathStartsFromTheEndpointOrFromUser) {
  const auto parent = add({.name = "p"});
  const auto child = add_child(parent, {.name = "c"});
  add_child(parent, {.name = "s"});
  add_child(child, {.name = "g"});
  const std::map<std::string, Strings> expected{{".", {"/user/p/c"}},
                                                {"g", {"/user/p/c/g"}},
                                                {"..", {"/user/p"}},
                                                {"../s", {"/user/p/s"}},
                                                {"../*", {"/user/p/c", "/user/p/s"}},
                                                {"../../p/./s", {"/user/p/s"}},
                                                {"/user/p", {"/user/p"}},
                                                {"g/", {"/user/p/c/g"}},
                                                {"../", {"/user/p"}},
                                                {"s", {}}};
  for (const auto& entry : expected) {
    std::optional<Selection> selection;
    in_turn_of(child, [&](Traced& traced) { selection = traced.select(entry.first); });
    EXPECT_EQ(paths_of(*selection), entry.second) << entry.first;
  }
  EXPECT_THAT(paths_of(env.select("p/c")), ElementsAre("/user/p/c"));
}

TEST_F(Naming, AMalformedPathIsQuotedBack) {
  for (const std::string path : {"", "/", "../..", "a//b", "a#1", "http://a/b"}) {
    EXPECT_THAT([&] { return env.select(path); }, throws_error(ErrorCode::invalid_argument, quote(path)));
  }
}

TEST_F(Naming, AMoveOnlyMessageToSeveralMatchesIsADeadLetter) {
  struct Parcel {
    std::unique_ptr<int> content;
  };
  Probe<Parcel> first(env, "probe-1");
  const Probe<Parcel> second(env, "probe-2");
  first.watch_dead_letters();
  env.select("probe-?").send(Parcel{std::make_unique<int>(7)});
  const DeadLetter letter = first.expect_dead_letter();
  EXPECT_EQ(letter.reason, ErrorCode::invalid_argument);
  ASSERT_NE(letter.original<Parcel>(), nullptr);
  EXPECT_EQ(*letter.original<Parcel>()->content, 7);
}

TEST_F(Naming, APatternThatIsUsedAgainFollowsEndpointsAsTheyComeAndGo) {
  for (int other = 0; other < 40; ++other) add({.name = "other-" + std::to_string(other)});
  const auto expect = [&](const Strings& paths) {
    for (int again = 0; again < 2; ++again) {
      EXPECT_EQ(paths_of(env.select("w*")), paths);
      EXPECT_THAT(paths_of(env.select("*r-7")), ElementsAre("/user/other-7"));
    }
  };
  expect({});
  const auto first = add({.name = "w1"});
  expect({"/user/w1"});
  add({.name = "w2"});
  expect({"/user/w1", "/user/w2"});
  env.stop(first);
  env.run();
  expect({"/user/w2"});
}

TEST(Wildcards, AgreeWithRegularExpressionsOnRandomNames) {
  const Strings symbols{"a", "b", "é", "€", "*", "?"};
  const Strings expressions{"a", "b", "é", "€", "(a|b|é|€)*", "(a|b|é|€)"};
  std::mt19937 random(1);
  int matched = 0;
  for (int round = 0; round < 300; ++round) {
    std::string pattern;
    std::string expression;
    for (auto left = 1 + random() % 5; left > 0; --left) {
      const auto symbol = random() % symbols.size();
      pattern += symbols[symbol];
      expression += expressions[symbol];
    }
    const std::regex oracle(expression);
    for (int attempt = 0; attempt < 20; ++attempt) {
      std::string name;
      for (auto left = 1 + random() % 5; left > 0; --left) name += symbols[random() % 4];
      ASSERT_EQ(matches(pattern, name), std::regex_match(name, oracle)) << pattern << " on " << name;
      matched += matches(pattern, name) ? 1 : 0;
    }
  }
  EXPECT_GT(matched, 300);
}

class Selecting : public TracedRoutes {
 protected:
  Selection select(const std::string& path) { return client().select(uri(path)); }
};
ON_EVERY_ROUTE(Selecting);

TEST_P(Selecting, ASuccessorHasTheSamePathAndAnotherRefAndGetsNoneOfTheOldOnesMail) {
  Probe<> letters(client());
  letters.watch_dead_letters();
  const auto old = add({.name = "a"});
  const Selection selection = select("/user/a");
  EXPECT_EQ(selection.ask(Count{}).get(), 1);
  server().graceful_stop(in_server(old), forever).get();
  const auto successor = add({.name = "a"});
  EXPECT_EQ(old.uri(), successor.uri());
  EXPECT_NE(old, successor);
  EXPECT_EQ((std::unordered_set{old, successor, in_client(successor)}.size()), 2U);

  old.send(Note{"for the old one"});
  const DeadLetter letter = letters.expect_dead_letter();
  EXPECT_EQ(letter.reason, ErrorCode::stopped);
  EXPECT_EQ(letter.target, old.uri());
  EXPECT_EQ(expect_error(old.ask(Count{})).code(), ErrorCode::stopped);
  EXPECT_EQ(selection.ask(Count{}).get(), 1);
  EXPECT_THAT(journal.take(), Not(Contains("a for the old one")));
}

TEST_P(Selecting, OddNamesWorkInUris) {
  for (const std::string& name : Strings{"a b", "...", "a@b:1", "%2F", "größe", std::string(255, 'n')}) {
    const auto ref = add({.name = name});
    EXPECT_EQ(ref.name(), name);
    EXPECT_EQ(client().select(ref.uri()).ask(Count{}).get(), 1);
  }
}

// Uri::parse drops a final slash, but a client in another language may send one.
TEST_P(Selecting, AFinalSlashOnTheWireChangesNothing) {
  const auto parent = add({.name = "p"});
  const auto child = in_client(add_child(in_server(parent), {.name = "c"}));
  const auto identify = [&](const char* path) { return select("/system/lookup").ask<Identify>(path).get(); };
  EXPECT_THAT(identify("/user/p/"), ElementsAre(parent));
  EXPECT_THAT(identify("/user/*/"), ElementsAre(parent));
  EXPECT_THAT(identify("/user/p/*/"), ElementsAre(child));
  EXPECT_THAT(identify("/user/p//"), IsEmpty());
  if (is_local()) return;

  const detail::Recipient& far = *parent.recipient();
  for (const std::uint64_t uid : {std::uint64_t{0}, far.uid()}) {
    const RpcEndpointRef slashed(far.runtime().bind(far.env(), "/user/p/", uid));
    EXPECT_EQ(slashed.ask(Count{}).get(), uid == 0 ? 1 : 2);
  }
}

TEST_P(Selecting, APatternMatchesWholeNamesWithinOneSegment) {
  const auto first = in_server(add({.name = "worker-1"}));
  for (const char* name : {"worker-22", "coworker-3", "worker-", "worker-é"}) add({.name = name});
  add_child(first, {.name = "worker-4"});
  const std::map<std::string, Strings> expected{
      {"/user/worker-*", {"/user/worker-1", "/user/worker-22", "/user/worker-", "/user/worker-é"}},
      {"/user/worker-?", {"/user/worker-1", "/user/worker-é"}},
      {"/user/*-3", {"/user/coworker-3"}},
      {"/user/*/*", {"/user/worker-1/worker-4"}},
      {"/u*r/worker-1/../w*r-?2", {"/user/worker-22"}},
      {"/user/*4", {}},
      {"/user/worker", {}},
      {"/user/worker.?", {}},
      {"/user/none/*", {}}};
  for (const auto& [pattern, paths] : expected) EXPECT_EQ(paths_of(select(pattern)), paths) << pattern;
}

// A matcher that backtracks would try some 10^70 ways.
TEST_P(Selecting, APatternWithManyStarsIsMatchedWithoutBacktracking) {
  add({.name = std::string(255, 'a')});
  std::string stars = "/user/";
  for (int star = 0; star < 127; ++star) stars += "*a";
  EXPECT_THAT(paths_of(select(stars + "b")), IsEmpty());
  EXPECT_THAT(paths_of(select(stars + "a")), testing::SizeIs(1));
}

TEST_P(Selecting, SendReachesEveryMatchWholeAndInOrder) {
  Probe<Note> first(server(), "w1");
  Probe<Note> second(server(), "w2");
  Probe<Note> other(server(), "x");
  const std::string long_text(100, 't');  // So that a move would show.
  select("/user/w*").send(Note{long_text});
  select("/user/*").send(Note{"to all"});
  for (auto* probe : {&first, &second}) EXPECT_EQ(probe->expect<Note>().text, long_text);
  for (auto* probe : {&first, &second, &other}) EXPECT_EQ(probe->expect<Note>().text, "to all");
}

TEST_P(Selecting, SendToNoMatchIsOneDeadLetter) {
  Probe<> letters(client());
  letters.watch_dead_letters();
  select("/user/none-*").send(Note{"lost"});
  const DeadLetter letter = letters.expect_dead_letter();
  EXPECT_EQ(letter.reason, ErrorCode::not_found);
  EXPECT_EQ(letter.target, uri("/user/none-*"));
  EXPECT_EQ(client().stats().dead_letters, 1U);
}

TEST_P(Selecting, AskNeedsExactlyOneMatch) {
  const Selection selection = select("/user/w*");
  EXPECT_THAT(expect_error(selection.ask(Count{})), is_error(ErrorCode::not_found, "/user/w*"));
  add({.name = "w1"});
  EXPECT_EQ(selection.ask<Count>().get(), 1);
  add({.name = "w2"});
  EXPECT_THAT(expect_error(selection.ask(Count{})), is_error(ErrorCode::invalid_argument, "2 endpoints match"));
}

TEST_P(Selecting, IdentifyGivesWorkingRefsWhileEveryWorkerIsBlockedAndTheInboxIsFull) {
  server_options.threads = 1;
  server_options.inbox_limit.messages = 2;
  const auto busy = add({.name = "w1"});
  const auto starved = add({.name = "w2"});
  hold(busy);
  while (busy.try_send(Note{"filling"})) flush();
  const std::vector<RpcEndpointRef> refs = select("/user/w?").identify().get();
  ASSERT_THAT(refs, ElementsAre(busy, starved));
  journal.release();
  EXPECT_EQ(refs.back().ask(Count{}).get(), 1);
}

TEST_P(Selecting, AnEndpointThatSelectsIsTheSender) {
  Probe<Note> probe(server(), "probe");
  const auto ref = client().setup_endpoint<Traced>("a", std::ref(journal));
  in_turn_of(ref, [target = uri("/user/pro*")](Traced& traced) { traced.select(target).send(Note{"hello"}); });
  probe.expect<Note>();
  EXPECT_EQ(probe.last_sender(), ref);
}

}  // namespace
}  // namespace askbus::test::selection_test
