#include "groups.hpp"

#include <gmock/gmock.h>

#include "text.hpp"

namespace askbus::broker::groups_test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using wire::GroupKind;

/// A broker's groups, with links that note down in words what they are told.
class BrokerGroups : public testing::Test, InboundLinks {
 protected:
  void connect(const std::string& env, std::uint64_t incarnation = 1) {
    const LinkId link = ids_.next();
    names_[link] = env;
    groups_.on_admitted(link, {.name = env, .incarnation = incarnation});
  }

  void cut(const std::string& env) { groups_.on_closed(env, false, {}); }
  void leave(const std::string& env) { groups_.on_closed(env, true, {}); }
  void say(const std::string& env, const wire::Header& header) { groups_.on_frame(env, {.header = header}); }
  void pass(Duration time) { groups_.tick(now_ += time); }

  void subscribe(const std::string& env, std::string_view pattern, std::uint64_t id = 1) {
    say(env, wire::Join{.id = id, .kind = GroupKind::topic, .name = pattern, .ticket_uid = 1});
  }

  void follow(const std::string& env, std::string_view topic, std::uint64_t id = 1) {
    say(env, wire::Follow{.id = id, .kind = GroupKind::topic, .name = topic, .lease_ms = 1500});
  }

  void hear_all(const std::string& env) { say(env, wire::Heard{.number = last_number_[env]}); }

  /// What it has been told since the last call.
  std::vector<std::string> told(const std::string& env) { return std::exchange(told_[env], {}); }

  /// The broker is no longer young, "sub" subscribes to "news" in term 1, and "pub" has that in its list.
  void introduce_pub_and_sub() {
    pass(grace);
    connect("pub");
    connect("sub");
    subscribe("sub", "news");
    follow("pub", "news");
    hear_all("pub");
    told_.clear();
  }

  static constexpr Duration grace = 2s;
  std::size_t room = std::numeric_limits<std::size_t>::max();  ///< Frames that a link takes until told() is called.

 private:
  void admit(LinkId /*link*/) override {}
  void reject(LinkId /*link*/, const Error& why) override { ADD_FAILURE() << why.what(); }

  [[nodiscard]] bool congested(LinkId link) const override {
    const auto frames = told_.find(names_.at(link));
    return frames != told_.end() && frames->second.size() >= room;
  }

  void send(LinkId link, std::string_view bytes) override {
    const wire::Frame frame = wire::decode_frame(bytes);
    const std::string& env = names_.at(link);
    std::string& words = told_[env].emplace_back("sync");
    if (const auto* news = frame.as<wire::Members>()) {
      last_number_[env] = news->number;
      words = "members";
      for (const wire::Member& member : wire::read_members(frame.payload)) words += concat(" ", member.env);
    } else if (const auto* settled = frame.as<wire::Settled>()) {
      words = settled->term == 0 ? "settled" : concat("settled in term ", settled->term);
    } else if (const auto* gap = frame.as<wire::Gap>()) {
      last_number_[env] = gap->number;
      words = concat("gap of ", gap->count, " in ", gap->topic);
    }
  }

  TimePoint now_{1h};
  LinkIds ids_;
  std::map<LinkId, std::string> names_;
  std::map<std::string, std::vector<std::string>> told_;
  std::map<std::string, std::uint64_t> last_number_;
  Groups groups_{*this, "default", grace, now_};
};

TEST_F(BrokerGroups, AYoungBrokerCallsNoListWholeThoughItHasMembers) {
  connect("member");
  connect("caller");
  say("member", wire::Join{.id = 1, .name = "work", .ticket_uid = 1, .path = "/user/a", .uid = 1});
  say("caller", wire::Follow{.id = 1, .name = "work", .cluster = "default"});
  EXPECT_THAT(told("member"), ElementsAre("settled"));
  EXPECT_THAT(told("caller"), ElementsAre("members member"));
  pass(grace);
  EXPECT_THAT(told("caller"), ElementsAre("settled"));
}

TEST_F(BrokerGroups, ASilentFollowerHoldsJoinsUpForOneLeaseHoweverManyThereAre) {
  introduce_pub_and_sub();
  subscribe("sub", "n*", 2);
  pass(1499ms);
  EXPECT_THAT(told("sub"), IsEmpty());
  pass(1ms);
  EXPECT_THAT(told("sub"), ElementsAre("settled in term 2"));
  subscribe("sub", "*", 3);
  EXPECT_THAT(told("sub"), ElementsAre("settled in term 3"));

  say("pub", wire::Sync{1});
  subscribe("sub", "*s", 4);
  EXPECT_THAT(told("sub"), IsEmpty());
  hear_all("pub");
  EXPECT_THAT(told("sub"), ElementsAre("settled in term 4"));
}

TEST_F(BrokerGroups, ASubscriberThatIsCutOffIsListedUntilItsTimeoutAndHearsIfItWasThenLeftOut) {
  introduce_pub_and_sub();
  cut("sub");
  pass(10s);
  connect("early");
  follow("early", "news");
  EXPECT_THAT(told("early"), ElementsAre("members sub", "settled"));
  leave("early");
  pass(2s);
  connect("late");
  follow("late", "news");
  EXPECT_THAT(told("late"), ElementsAre("members", "settled"));
  leave("late");
  leave("pub");

  connect("sub");
  subscribe("sub", "news");
  EXPECT_THAT(told("sub"), ElementsAre("settled in term 2"));
}

TEST_F(BrokerGroups, ASubscriberThatTimedOutAndWasLeftOutOfNothingKeepsItsTerm) {
  introduce_pub_and_sub();
  cut("sub");
  pass(30s);
  connect("sub");
  subscribe("sub", "news");
  EXPECT_THAT(told("pub"), ElementsAre("members sub"));
  hear_all("pub");
  EXPECT_THAT(told("sub"), ElementsAre("settled in term 1"));
}

TEST_F(BrokerGroups, APublisherThatVanishesIsReportedAndOneThatLeavesIsNot) {
  introduce_pub_and_sub();
  connect("polite");
  follow("polite", "news");
  leave("polite");
  cut("pub");
  pass(10s);
  EXPECT_THAT(told("sub"), IsEmpty());
  connect("pub", 2);
  EXPECT_THAT(told("sub"), ElementsAre("gap of 0 in news"));
}

TEST_F(BrokerGroups, AGapIsToldOnEachLinkUntilItHasBeenHeard) {
  introduce_pub_and_sub();
  cut("sub");
  say("pub", wire::Gap{.env = "sub", .incarnation = 1, .topic = "news", .count = 3, .publication = 9});
  leave("pub");
  for (const bool hears : {false, true}) {
    connect("sub");
    EXPECT_THAT(told("sub"), ElementsAre("gap of 3 in news"));
    if (hears) hear_all("sub");
    cut("sub");
  }
  connect("sub");
  EXPECT_THAT(told("sub"), IsEmpty());
}

TEST_F(BrokerGroups, NewsForACongestedLinkWaitsAndIsMergedAndASyncStaysBehindIt) {
  constexpr std::uint64_t topics = 1000;
  pass(grace);
  connect("pub");
  for (std::uint64_t id = 1; id <= topics; ++id) follow("pub", concat("t", id), id);
  told("pub");

  room = 10;
  for (const char* env : {"a", "b", "c"}) {
    connect(env);
    subscribe(env, "t*");
  }
  say("pub", wire::Sync{1});
  std::vector<std::string> all;
  for (auto frames = told("pub"); !frames.empty(); frames = told("pub")) {
    ASSERT_LE(frames.size(), room + 1);
    all.insert(all.end(), frames.begin(), frames.end());
    pass({});
  }
  EXPECT_EQ(std::ranges::count(all, "members a b c"), topics - room);
  EXPECT_EQ(std::ranges::count(all, "members b c"), room);
  EXPECT_EQ(all.back(), "sync");
}

}  // namespace
}  // namespace askbus::broker::groups_test
