#include <gmock/gmock.h>

#include "directory.hpp"
#include "text.hpp"

namespace askbus::broker::shortcut_grants_test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using Status = wire::Grant::Status;

constexpr LinkId ada{1};
constexpr LinkId bob{2};

class Grants : public testing::Test, InboundLinks {
 protected:
  Grants() { directory.on_hello(ada, {.name = "ada", .incarnation = 1}); }

  void bob_comes() { directory.on_hello(bob, {.name = "bob", .incarnation = 2}); }
  void pass(Duration time) { directory.tick(now_ += time); }
  void bob_goes(bool on_purpose) { directory.on_closed(bob, on_purpose, now_); }

  void say(LinkId from, Status status, std::string_view principal = {}) {
    directory.on_frame(from, {wire::Grant{1, from == ada ? "bob" : "ada", from == ada ? 2U : 1U, principal, status}},
                       now_);
  }

  void both_have_leave() {
    bob_comes();
    pass(2s);
    say(ada, Status::wanted);
    say(bob, Status::wanted);
    ASSERT_THAT(told(), ElementsAre("ada: granted", "bob: granted"));
  }

  std::vector<std::string> told() { return std::exchange(told_, {}); }

  Directory directory{*this, 2s, TimePoint(1h)};

 private:
  void admit(LinkId /*link*/) override {}
  void reject(LinkId /*link*/, const Error& /*why*/) override {}

  void send(LinkId link, std::string_view bytes) override {
    constexpr std::array verdicts{"wanted", "closed", "granted", "refused", "absent"};
    const wire::Frame frame = wire::decode_frame(bytes);
    if (const auto* grant = frame.as<wire::Grant>())
      told_.push_back(concat(link == ada ? "ada: " : "bob: ", verdicts.at(static_cast<std::size_t>(grant->status))));
  }

  TimePoint now_{1h};
  std::vector<std::string> told_;
};

TEST_F(Grants, AYoungBrokerWaitsForThePeer) {
  say(ada, Status::wanted);
  pass(1s);
  EXPECT_THAT(told(), IsEmpty());
  bob_comes();
  EXPECT_THAT(told(), ElementsAre("ada: granted"));
}

TEST_F(Grants, APeerWhoseLinkBreaksIsAbsentOnlyAfterItsGrace) {
  both_have_leave();
  bob_goes(false);
  pass(1s);
  EXPECT_THAT(told(), IsEmpty());
  pass(1s);
  EXPECT_THAT(told(), ElementsAre("ada: absent"));
}

TEST_F(Grants, APeerThatMayNotReturnIsAbsentAtOnce) {
  both_have_leave();
  bob_goes(true);
  EXPECT_THAT(told(), ElementsAre("ada: absent"));
}

TEST_F(Grants, APrincipalThatTheBrokerWouldNotVouchForIsRefused) {
  bob_comes();
  say(ada, Status::wanted, "admin");
  EXPECT_THAT(told(), ElementsAre("ada: refused"));
}

TEST_F(Grants, ATapWaitsUntilOneOfThePairHasClosed) {
  both_have_leave();
  EXPECT_FALSE(directory.set_tapped(true));
  EXPECT_THAT(told(), UnorderedElementsAre("ada: refused", "bob: refused"));
  say(bob, Status::closed);
  EXPECT_TRUE(directory.set_tapped(true));

  say(bob, Status::wanted);
  directory.set_tapped(false);
  say(bob, Status::wanted);
  EXPECT_THAT(told(), ElementsAre("bob: refused", "bob: granted"));
}

TEST_F(Grants, ATapAtAYoungBrokerWaitsForEnvsToComeBack) {
  EXPECT_FALSE(directory.set_tapped(true));
  pass(400ms);
  EXPECT_TRUE(directory.set_tapped(true));
}

TEST_F(Grants, ATapWaitsForAFrozenPairForTwoSecondsAtMost) {
  both_have_leave();
  directory.set_tapped(true);
  pass(1900ms);
  EXPECT_FALSE(directory.set_tapped(true));
  pass(100ms);
  EXPECT_TRUE(directory.set_tapped(true));
}

}  // namespace
}  // namespace askbus::broker::shortcut_grants_test
