#include "tap/traffic.hpp"

#include <gmock/gmock.h>

#include "tap/format.hpp"

namespace askbus::cli::traffic_test {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using wire::Kind;

class TappedTraffic : public testing::Test {
 protected:
  static constexpr wire::SessionHeader a_to_b{
      .from = "a", .from_incarnation = 1, .to = "b", .to_incarnation = 2, .token = 1};
  static constexpr wire::SessionHeader b_to_a{
      .from = "b", .from_incarnation = 2, .to = "a", .to_incarnation = 1, .token = 1};

  void pass(wire::SessionHeader header, std::uint64_t sequence, const wire::Envelope& envelope,
            std::string_view trailer = {}) {
    header.sequence = sequence;
    wire::Buffer payload;
    wire::write_envelope(payload, envelope);
    payload.write(trailer);
    traffic_.take(time_us, wire::encode_frame(header, payload.view()).view());
  }

  std::uint64_t time_us = 0;
  std::vector<std::uint64_t> ids;
  std::vector<std::string> text;
  std::vector<std::string> json;

 private:
  Traffic traffic_{[this](const Event& event) {
    ids.push_back(event.id);
    text.push_back(as_text(event));
    json.push_back(as_json(event));
  }};
};

TEST_F(TappedTraffic, AReplyGetsTheEndsTypeAndLatencyOfItsAsk) {
  time_us = 86'400'000'005;
  pass(a_to_b, 1, {.kind = Kind::ask, .route = {"/user/t", 1, "/user/s", 1}, .id = 7, .type = "T", .body = "\x01"});
  time_us += 250;
  pass(b_to_a, 1, {.kind = Kind::reply, .id = 7, .body = "\x02"});
  EXPECT_THAT(text, ElementsAre("00:00:00.000005 ask   a/user/s -> b/user/t T #7 1B 1",
                                "00:00:00.000255 reply b/user/t -> a/user/s T #7 250us 1B 2"));
  EXPECT_EQ(json.back(), R"({"time":"1970-01-02T00:00:00.000255Z","kind":"reply","from":"askbus://b/user/t",)"
                         R"("to":"askbus://a/user/s","type":"T","id":7,"bytes":1,"latency_us":250,"body":2})");
}

TEST_F(TappedTraffic, AsksWithOneIdInOppositeDirectionsAreKeptApart) {
  pass(a_to_b, 1, {.kind = Kind::ask, .id = 1});
  time_us = 10;
  pass(b_to_a, 1, {.kind = Kind::ask, .id = 1});
  time_us = 30;
  pass(a_to_b, 2, {.kind = Kind::error, .id = 1});
  pass(b_to_a, 2, {.kind = Kind::reply, .id = 1});
  EXPECT_THAT(text.at(2), EndsWith(" 20us"));
  EXPECT_THAT(text.at(3), EndsWith(" 30us"));
}

TEST_F(TappedTraffic, AReplyWhoseAskWasNotSeenHasNoLatency) {
  pass(b_to_a, 1, {.kind = Kind::reply, .id = 7});
  EXPECT_THAT(json, ElementsAre(EndsWith(R"("id":7,"bytes":0,"body":null})")));
}

TEST_F(TappedTraffic, AResentFrameIsShownOnlyIfItWasNotSeen) {
  for (const std::uint64_t sequence : {5, 7, 4, 5, 6, 7, 8, 4, 6, 8}) pass(a_to_b, sequence, {.id = sequence});
  EXPECT_THAT(ids, ElementsAre(5, 7, 4, 6, 8));
}

TEST_F(TappedTraffic, ANewSessionNumbersItsFramesAfresh) {
  wire::SessionHeader later = a_to_b;
  ++later.token;
  pass(a_to_b, 1, {.id = 1});
  pass(later, 1, {.id = 2});
  EXPECT_THAT(ids, ElementsAre(1, 2));
}

TEST_F(TappedTraffic, ADeadLetterComesFromItsTargetAndSaysHowMany) {
  pass(b_to_a, 1, {.kind = Kind::dead_letter, .route = {.target = "/user/t"}, .id = 3, .type = "T"});
  EXPECT_THAT(text, ElementsAre(EndsWith("dead_letter b/user/t -> a T x3")));
}

TEST_F(TappedTraffic, APeersTextIsNeverAnEscapeSequence) {
  wire::SessionHeader header = a_to_b;
  header.from = "\x1b[1m";
  pass(header, 1, {.route = {.target = "/\n"}, .type = "\x9b", .body = "\xa1\x1b", .traceparent = "\x07"});
  EXPECT_THAT(text, ElementsAre(EndsWith(R"(\x1b[1m -> b/\x0a \x9b 2B "\u001b")")));
  EXPECT_THAT(json, ElementsAre(EndsWith(R"("from":"askbus://\u001b[1m","to":"askbus://b/\n","type":{"$text":"9b"},)"
                                         R"("id":0,"bytes":2,"traceparent":"\u0007","body":"\u001b"})")));
}

TEST_F(TappedTraffic, ALongBodyIsCutBetweenCharactersForPeopleOnly) {
  std::string accents;
  for (int each = 0; each < 100; ++each) accents += "é";
  pass(a_to_b, 1, {.body = "\xd9\xc8" + accents});
  EXPECT_THAT(text, ElementsAre(EndsWith("202B \"" + accents.substr(0, 98) + "...")));
  EXPECT_THAT(json, ElementsAre(HasSubstr(accents)));
}

TEST_F(TappedTraffic, AMalformedEnvelopeIsBlamedOnItsSenderAfterThoseBeforeIt) {
  EXPECT_THAT([this] { pass(a_to_b, 1, {.id = 1}, "\xc1"); }, testing::ThrowsMessage<Error>(HasSubstr(R"(env "a")")));
  EXPECT_THAT(ids, ElementsAre(1));
}

TEST(Recent, ForgetsOnlyWhatHasNotBeenPutForLong) {
  Recent<int, int> recent(10);
  recent.put(0) = 42;
  for (int key = 1; key <= 100; ++key) {
    recent.put(key);
    EXPECT_EQ(recent.put(0), 42);
  }
  EXPECT_NE(recent.find(92), nullptr);
  EXPECT_EQ(recent.find(80), nullptr);
}

}  // namespace
}  // namespace askbus::cli::traffic_test
