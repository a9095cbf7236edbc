#include "directory.hpp"

#include <gmock/gmock.h>

#include "text.hpp"

namespace askbus::broker::directory_test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

/// A directory whose links note down, in words, what is done with them. An env's incarnation is given with its hello.
class BrokerDirectory : public testing::Test, InboundLinks {
 protected:
  void hello(int link, const std::string& name, std::uint64_t incarnation, std::uint64_t features = 0) {
    directory_.on_hello(id(link), {.name = name, .incarnation = incarnation, .features = features});
  }

  /// Links 1 and 2 are ada#10 and bob#20, and the broker is no longer young.
  void admit_ada_and_bob() {
    hello(1, "ada", 10);
    hello(2, "bob", 20);
    now += grace;
    done();
  }

  void crash(int link) { directory_.on_closed(id(link), false, now); }
  void fall_silent(int link, Duration silence) { directory_.on_silent(id(link), silence); }
  void leave(int link) { directory_.on_closed(id(link), true, now); }

  /// The link that the frame is forwarded to, or 0.
  int frame(int link, const wire::Header& header) {
    return static_cast<int>(directory_.on_frame(id(link), {.header = header}, now).value_or(LinkId{}));
  }

  int forward(int link, std::string_view to, std::uint64_t incarnation) {
    return frame(link, wire::SessionHeader{.to = to, .to_incarnation = incarnation});
  }

  std::vector<std::string> locate(int link, std::string_view name) {
    frame(link, wire::Locate{name});
    return done();
  }

  /// What has been done since the last call.
  std::vector<std::string> done() { return std::exchange(done_, {}); }

  static constexpr Duration grace = 2s;
  TimePoint now{1h};

 private:
  static LinkId id(int link) { return static_cast<LinkId>(link); }
  void note(LinkId link, const auto&... what) { done_.push_back(concat(static_cast<int>(link), ": ", what...)); }

  void admit(LinkId link) override { note(link, "admit"); }
  void reject(LinkId link, const Error& why) override { note(link, "reject ", to_string(why.code())); }

  void send(LinkId link, std::string_view bytes) override {
    constexpr std::array statuses{"here", "unknown", "absent", "closed", "denied", "cut off", "revoked", "silent"};
    const wire::Frame frame = wire::decode_frame(bytes);
    if (frame.as<wire::Ping>() != nullptr) return note(link, "ping");
    const auto& [name, incarnation, status, silence_ms] = std::get<wire::Presence>(frame.header);
    note(link, name, "#", incarnation, " ", statuses.at(static_cast<std::size_t>(status)),
         silence_ms == 0 ? "" : concat(" for ", silence_ms, " ms"));
  }

  std::vector<std::string> done_;
  Directory directory_{*this, grace, now};
};

TEST_F(BrokerDirectory, AdmitsAnEnvWithAFreeNameAndSaysWhereItIs) {
  hello(1, "ada", 10);
  EXPECT_THAT(done(), ElementsAre("1: admit"));
  EXPECT_THAT(locate(1, "ada"), ElementsAre("1: ada#10 here"));
}

TEST_F(BrokerDirectory, TellsOfASilenceOnlyThoseWhoHaveTalkedWithTheEnvAndCountOnIt) {
  admit_ada_and_bob();
  hello(3, "cyd", 30, wire::vouching);
  hello(4, "dan", 40, wire::vouching);
  forward(1, "bob", 20);
  forward(3, "bob", 20);
  done();
  fall_silent(2, 2100ms);
  EXPECT_THAT(done(), ElementsAre("3: bob#20 silent for 2100 ms"));
  hello(5, "bob", 20);
  EXPECT_THAT(done(), testing::Contains("3: bob#20 silent for 1 ms"))
      << "the link that is replaced may have lost frames";
}

TEST_F(BrokerDirectory, ForwardsOnlyToTheIncarnationThatAFrameNames) {
  admit_ada_and_bob();
  EXPECT_EQ(forward(1, "bob", 20), 2);
  EXPECT_THAT(done(), IsEmpty());
  EXPECT_EQ(forward(1, "bob", 19), 0);
  EXPECT_EQ(forward(1, "cyd", 30), 0);
  EXPECT_THAT(done(), ElementsAre("1: bob#20 here", "1: cyd#0 absent"));
}

TEST_F(BrokerDirectory, DeniesANameOnlyOnceEnvsHaveHadTimeToReturn) {
  hello(1, "ada", 10);
  done();
  now += grace - 1ns;
  EXPECT_THAT(locate(1, "bob"), ElementsAre("1: bob#0 unknown"));
  now += 1ns;
  EXPECT_THAT(locate(1, "bob"), ElementsAre("1: bob#0 absent"));
}

TEST_F(BrokerDirectory, ExpectsAnEnvWhoseLinkBrokeForTheGraceAfterItsLatestBreak) {
  admit_ada_and_bob();
  crash(2);
  now += grace / 2;
  hello(3, "bob", 20);
  crash(3);
  done();
  now += grace - 1ns;
  EXPECT_THAT(locate(1, "bob"), ElementsAre("1: bob#0 unknown"));
  now += 1ns;
  EXPECT_THAT(locate(1, "bob"), ElementsAre("1: bob#0 absent"));
}

TEST_F(BrokerDirectory, DoesNotExpectAnEnvThatSaidBye) {
  admit_ada_and_bob();
  leave(2);
  EXPECT_THAT(locate(1, "bob"), ElementsAre("1: bob#0 absent"));
}

TEST_F(BrokerDirectory, TellsOfAClosedLinkThoseWhoTalkedWithItAndNobodyElse) {
  admit_ada_and_bob();
  hello(3, "cyd", 30);
  hello(4, "dan", 40);
  forward(1, "bob", 20);
  forward(2, "cyd", 30);
  forward(2, "bob", 20);
  done();
  crash(2);
  EXPECT_THAT(done(), UnorderedElementsAre("1: bob#20 closed", "3: bob#20 closed"));
  crash(1);
  EXPECT_THAT(done(), IsEmpty());
}

TEST_F(BrokerDirectory, RefusesANameWhoseHolderAnswers) {
  admit_ada_and_bob();
  hello(3, "bob", 21);
  EXPECT_THAT(done(), ElementsAre("2: ping"));
  frame(2, wire::Pong{});
  EXPECT_THAT(done(), ElementsAre("3: reject name_taken"));
  EXPECT_EQ(forward(1, "bob", 20), 2);
}

TEST_F(BrokerDirectory, GivesANameToTheFirstClaimantWhenItsHolderTurnsOutToBeGone) {
  admit_ada_and_bob();
  hello(3, "bob", 21);
  hello(4, "bob", 22);
  done();
  crash(2);
  EXPECT_THAT(done(), ElementsAre("3: admit", "3: ping"));
  frame(3, wire::Pong{});
  EXPECT_THAT(done(), ElementsAre("4: reject name_taken"));
  EXPECT_EQ(forward(1, "bob", 21), 3);
}

TEST_F(BrokerDirectory, ForgetsAClaimantThatGivesUp) {
  admit_ada_and_bob();
  hello(3, "bob", 21);
  done();
  crash(3);
  EXPECT_EQ(forward(1, "bob", 20), 2);
  crash(2);
  EXPECT_THAT(done(), ElementsAre("1: bob#20 closed"));
}

TEST_F(BrokerDirectory, MovesAnEnvThatDialsAgainToItsNewLinkWithoutAlarmingItsPeers) {
  admit_ada_and_bob();
  forward(1, "bob", 20);
  hello(3, "bob", 20);
  crash(2);
  EXPECT_THAT(done(), ElementsAre("2: reject unreachable", "3: admit"));
  crash(1);
  EXPECT_THAT(done(), ElementsAre("3: ada#10 closed"));
  EXPECT_EQ(forward(3, "bob", 20), 3);
}

TEST_F(BrokerDirectory, TakesAnEnvDiallingAgainAsProofThatItLives) {
  admit_ada_and_bob();
  hello(3, "bob", 21);
  done();
  hello(4, "bob", 20);
  EXPECT_THAT(done(), UnorderedElementsAre("2: reject unreachable", "3: reject name_taken", "4: admit"));
}

TEST_F(BrokerDirectory, IgnoresOverlongNamesAndFramesThatAreNotForIt) {
  admit_ada_and_bob();
  EXPECT_THAT(locate(1, std::string(max_name_length + 1, 'n')), IsEmpty());
  EXPECT_EQ(frame(1, wire::Presence{.name = "bob", .incarnation = 20, .status = wire::Presence::Status::closed}), 0);
  EXPECT_EQ(frame(1, wire::Unknown{}), 0);
  EXPECT_THAT(done(), IsEmpty());
}

}  // namespace
}  // namespace askbus::broker::directory_test
