#include "tap/traffic.hpp"

#include <gmock/gmock.h>

#include "style.hpp"
#include "support/scratch.hpp"
#include "tap/capture.hpp"
#include "tap/filter.hpp"
#include "tap/formats.hpp"
#include "tap/hidden_headers.hpp"
#include "wire/headers.hpp"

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
  std::vector<std::string> aligned;
  std::vector<std::string> text;  ///< With single spaces.
  std::vector<std::string> json;

 private:
  Lines lines_{false, false};
  Traffic traffic_{[this](const Event& event) {
    ids.push_back(event.id);
    aligned.push_back(lines_.line(event));
    std::ranges::unique_copy(aligned.back(), std::back_inserter(text.emplace_back()),
                             [](char one, char next) { return one == ' ' && next == ' '; });
    json.push_back(as_json(event));
  }};
};

TEST_F(TappedTraffic, AReplyGetsTheEndsTypeAndLatencyOfItsAsk) {
  time_us = 86'400'000'005;
  pass(a_to_b, 1, {.kind = Kind::ask, .route = {"/user/t", 1, "/user/s", 1}, .id = 7, .type = "T", .body = "\x01"});
  time_us += 250;
  pass(b_to_a, 1, {.kind = Kind::reply, .id = 7, .body = "\x02"});
  EXPECT_THAT(text, ElementsAre("00:00:00.000005 ask a/user/s -> b/user/t T #7 1B 1",
                                "00:00:00.000255 reply b/user/t -> a/user/s T #7 250us 1B 2"));
  EXPECT_EQ(json.back(), R"({"time":"1970-01-02T00:00:00.000255Z","kind":"reply","from":"askbus://b/user/t",)"
                         R"("to":"askbus://a/user/s","type":"T","id":7,"bytes":1,"latency_us":250,"body":2})");
}

TEST_F(TappedTraffic, AStreamShowsUnderTheAskThatOpenedIt) {
  const wire::Buffer failure = wire::encode_failure({ErrorCode::stopped, "gone", true});
  pass(a_to_b, 1, {.kind = Kind::ask, .route = {"/user/t", 1, "/user/s", 1}, .id = 7, .type = "T", .streams = {20, 1}});
  pass(b_to_a, 1, {.kind = Kind::reply, .id = 7, .streams = {20, 1}});
  pass(b_to_a, 2, {.kind = Kind::credit, .id = 20, .body = "\x91\x01"});
  pass(a_to_b, 2, {.kind = Kind::item, .id = 20, .body = "\x01"});
  pass(b_to_a, 3, {.kind = Kind::drop, .id = 20});
  pass(b_to_a, 4, {.kind = Kind::item, .id = 20, .body = "\x02"});
  pass(b_to_a, 5, {.kind = Kind::end, .id = 20, .type = "error", .body = failure.view()});
  EXPECT_THAT(
      std::vector(text.begin() + 2, text.end()),
      ElementsAre(EndsWith("item a/user/s -> b/user/t T #7 1B 1"), EndsWith("drop b/user/t -> a/user/s T #7 0B"),
                  EndsWith("item b/user/t -> a/user/s T #7 1B 2"), HasSubstr("BROKEN b/user/t -> a/user/s T #7")));
}

TEST_F(TappedTraffic, AMessageInPiecesShowsOnceWhenItIsWholeThoughAPieceComesLate) {
  wire::Buffer whole;
  wire::write_envelope(whole, {.route = {.target = "/user/t"}, .type = "T", .body = "\xa5whole"});
  const auto pass_piece = [&](std::uint64_t sequence, std::size_t offset, std::size_t size) {
    wire::Buffer bytes;
    wire::Piece{offset, whole.size(), whole.view().substr(offset, size)}.write(bytes, 9);
    wire::EnvelopeReader piece(bytes.view());
    piece.next();
    pass(a_to_b, sequence, *piece);
  };
  pass_piece(1, 0, 5);
  pass_piece(4, 10, 100);
  pass(a_to_b, 3, {.type = "between", .body = "\x01"});
  pass_piece(2, 5, 5);
  pass_piece(4, 10, 100);
  EXPECT_THAT(text, ElementsAre(HasSubstr("between"), EndsWith("b/user/t T 6B \"whole\"")));
}

TEST_F(TappedTraffic, AsksWithOneIdInOppositeDirectionsAreKeptApart) {
  pass(a_to_b, 1, {.kind = Kind::ask, .id = 1});
  time_us = 10;
  pass(b_to_a, 1, {.kind = Kind::ask, .id = 1});
  time_us = 30;
  pass(a_to_b, 2, {.kind = Kind::error, .id = 1});
  pass(b_to_a, 2, {.kind = Kind::reply, .id = 1});
  EXPECT_THAT(text.at(2), EndsWith(" 20us 0B"));
  EXPECT_THAT(text.at(3), EndsWith(" 30us 0B"));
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
  EXPECT_THAT(text, ElementsAre(EndsWith("DEAD b/user/t -> a T x3 0B")));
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
  for (int each = 0; each < 125; ++each) accents += "é";
  pass(a_to_b, 1, {.body = "\xd9\xfa" + accents});
  EXPECT_THAT(text, ElementsAre(EndsWith("252B \"" + accents.substr(0, 232) + "...")));
  EXPECT_THAT(json, ElementsAre(HasSubstr(accents)));
}

TEST_F(TappedTraffic, AMalformedEnvelopeIsBlamedOnItsSenderAfterThoseBeforeIt) {
  EXPECT_THAT([this] { pass(a_to_b, 1, {.id = 1}, "\xc1"); }, testing::ThrowsMessage<Error>(HasSubstr(R"(env "a")")));
  EXPECT_THAT(ids, ElementsAre(1));
}

TEST_F(TappedTraffic, AnAskThatTimesOutStandsOutWithItsTypeAndWait) {
  pass(a_to_b, 1, {.kind = Kind::ask, .route = {.target = "/user/t"}, .id = 7, .type = "T"});
  time_us = 2'500'000;
  pass(a_to_b, 2, {.kind = Kind::cancel, .id = 7, .type = "timeout"});
  EXPECT_THAT(text.back(), EndsWith("TIMEOUT a -> b/user/t T #7 2.50s 0B"));
  EXPECT_THAT(json.back(), HasSubstr(R"("latency_us":2500000,"reason":"timeout")"));
}

TEST_F(TappedTraffic, TheEndOfAWatchHasNoLatency) {
  pass(a_to_b, 1, {.kind = Kind::watch, .id = 7});
  pass(b_to_a, 1, {.kind = Kind::reply, .id = 7});
  EXPECT_THAT(json.back(), testing::Not(HasSubstr("latency")));
}

TEST_F(TappedTraffic, ColumnsStayAsWideAsTheWidestNameSoFar) {
  pass(a_to_b, 1, {.route = {.target = "/user/éééééééééééééééé"}, .type = "Long", .body = "\x01"});
  pass(b_to_a, 1, {.kind = Kind::error, .id = 12, .type = "T", .body = "\x02"});
  EXPECT_EQ(width_of(aligned.at(0)), width_of(aligned.at(1)));
}

constexpr Event an_ask{.time_us = 5,
                       .kind = "ask",
                       .from = {"till-1", ""},
                       .to = {"shop", "/user/cart/a"},
                       .type = "shop.Add",
                       .id = 7,
                       .bytes = 1,
                       .body = "\x01",
                       .traceparent = "tp"};
constexpr Event a_timeout{.kind = "cancel", .from = {"a", "/user/s"}, .reason = "timeout", .latency_us = 300};

TEST(TapFilter, NamesAnEnvOrAnEndpointWithAllThatIsBelowIt) {
  const auto reaches = [](std::string_view text) { return Filter{.to = {Filter::parse_party(text)}}.passes(an_ask); };
  for (const char* text : {"shop", "sh?p", "*", "shop/", "shop/user/cart", "shop/user/*/a", "/user/cart",
                           "askbus://shop", "askbus.tcp://shop@127.0.0.1:1/user/cart/a"})
    EXPECT_TRUE(reaches(text)) << text;
  for (const char* text : {"sho", "till-1", "shop/user/car", "shop/user/cart/a/*", "/user/a"})
    EXPECT_FALSE(reaches(text)) << text;
}

TEST(TapFilter, IgnoresAFinalSlashInThePatternAndOnTheWire) {
  const auto reaches = [](std::string_view text, std::string_view path) {
    return Filter{.to = {Filter::parse_party(text)}}.passes({.to = {"shop", path}});
  };
  for (const char* path : {"/user/cart", "/user/cart/"}) {
    for (const char* text : {"shop/user/cart", "shop/user/cart/", "/user/*/", "askbus://shop/", "askbus://shop/user/"})
      EXPECT_TRUE(reaches(text, path)) << text << " on " << path;
    for (const char* text : {"shop/user/cart/*", "shop/user/cart/*/"})
      EXPECT_FALSE(reaches(text, path)) << text << " on " << path;
  }
}

TEST(TapFilter, NeedsEveryListAndAnyEntryOfEach) {
  EXPECT_TRUE(
      (Filter{.from = {"x", "till-*"}, .with = {"shop"}, .types = {"shop.*"}, .kinds = {"ask"}}.passes(an_ask)));
  EXPECT_TRUE(Filter{.with = {"till-1"}}.passes(an_ask));
  EXPECT_FALSE((Filter{.from = {"till-*"}, .kinds = {"send"}}.passes(an_ask)));
  EXPECT_FALSE((Filter{.from = {"shop"}, .kinds = {"ask"}}.passes(an_ask)));
  EXPECT_FALSE(Filter{.types = {"shop"}}.passes(an_ask));
}

TEST(TapFilter, SlowerThanPassesOnlyWhatTookLonger) {
  using std::chrono::microseconds;
  EXPECT_TRUE(Filter{.slower_than = microseconds(299)}.passes(a_timeout));
  EXPECT_FALSE(Filter{.slower_than = microseconds(300)}.passes(a_timeout));
  EXPECT_FALSE(Filter{.slower_than = microseconds(1)}.passes(an_ask));
}

TEST(TapDiagram, DeclaresEachEndOnceAndKeepsAPeersTextAsText) {
  Diagram diagram;
  EXPECT_EQ(diagram.lines(an_ask),
            "  participant p1 as till-1\n  participant p2 as shop/user/cart/a\n  p1->>p2: shop.Add");
  Event crafted = an_ask;
  crafted.type = "a;\n<b>%%{";
  EXPECT_EQ(diagram.lines(crafted), "  p1->>p2: a#59;#92;x0a#60;b#62;#37;#37;#123;");
}

TEST(Style, KeepsAboutThreeDigitsAcrossEachUnit) {
  using std::chrono::microseconds;
  EXPECT_THAT((std::vector{brief(microseconds(999)), brief(microseconds(1000)), brief(microseconds(999'600)),
                           brief(std::chrono::seconds(125)), brief(std::chrono::minutes(185))}),
              ElementsAre("999us", "1.00ms", "1.00s", "2m05s", "3h05m"));
  EXPECT_THAT((std::vector{brief(999.4), brief(999.6), brief(99'960.0), brief(4.1e6)}),
              ElementsAre("999", "1.00k", "100k", "4.10M"));
}

class Capture : public testing::Test {
 protected:
  /// Version 1, byte for byte: `an_ask`, a remark and `a_timeout`. Every later release must read it.
  static std::string version_1() {
    using std::string_literals::operator""s;
    return "askbus-capture-1\n"
           "\0\0\0\x34\x9e\0\x05\xa3"
           "ask\xa6till-1\xa0\xa4shop\xac/user/cart/a\xa8shop.Add\x07\x01\xa2tp\xa0\xc0\xc4\x01\x01"
           "\0\0\0\x09\x92\x01\xa6missed"
           "\0\0\0\x26\x9e\0\0\xa6"
           "cancel\xa1"
           "a\xa7/user/s\xa0\xa0\xa0\0\0\xa0\xa7timeout\xcd\x01\x2c\xc0"s;
  }

  std::vector<std::string> read(std::string_view bytes) {
    CaptureReader reader(scratch.write("read", bytes));
    std::vector<std::string> records;
    while (reader.next()) records.emplace_back(reader.is_remark() ? reader.remark() : as_json(reader.event()));
    cut_short = reader.cut_short();
    return records;
  }

  test::Scratch scratch;
  const std::vector<std::string> all{as_json(an_ask), "missed", as_json(a_timeout)};
  bool cut_short = false;
};

TEST_F(Capture, IsWrittenAndReadAsVersion1) {
  CaptureWriter writer(scratch / "written");
  writer.begin();
  writer.write(an_ask);
  writer.write("missed");
  writer.write(a_timeout);
  writer.flush();
  EXPECT_EQ(scratch.read("written"), version_1());
  EXPECT_EQ(read(version_1()), all);
  EXPECT_FALSE(cut_short);
}

TEST_F(Capture, KeepsHeadersWithOrWithoutTheirValuesAsText) {
  const std::string headers = wire::encode_headers({{"baggage", "b"}, {"to\x1bken", "\"\n\xff"}});
  const wire::Buffer hidden = without_values(headers);
  CaptureWriter writer(scratch / "written");
  writer.begin();
  for (const std::string_view each : {std::string_view(headers), hidden.view()}) writer.write(Event{.headers = each});
  writer.flush();
  const std::vector<std::string> records = read(scratch.read("written"));
  EXPECT_THAT(records, ElementsAre(HasSubstr(R"("to\u001bken":)"),
                                   HasSubstr(R"("headers":{"baggage":"b","to\u001bken":null})")));
  EXPECT_EQ(printable(records.front()), records.front());
}

TEST_F(Capture, CutAtAnyByteGivesTheRecordsThatAreWhole) {
  const std::string whole = version_1();
  const std::set<std::size_t> ends{17, 17 + 56, 17 + 56 + 13};
  for (std::size_t size = 0; size < whole.size(); ++size) {
    const auto count = std::max<std::ptrdiff_t>(std::distance(ends.begin(), ends.upper_bound(size)) - 1, 0);
    EXPECT_EQ(read(whole.substr(0, size)), std::vector(all.begin(), all.begin() + count)) << size;
    EXPECT_EQ(cut_short, !ends.contains(size)) << size;
  }
}

TEST_F(Capture, SkipsWhatALaterReleaseAdded) {
  using std::string_literals::operator""s;
  EXPECT_THAT(read("askbus-capture-1\n\0\0\0\2\x91\x09\0\0\0\5\x93\x01\xa1x\xc0"s), ElementsAre("x"));
}

TEST_F(Capture, ThatCannotBeReadIsRefusedWithTheCause) {
  const auto refused = [](const char* cause) { return testing::ThrowsMessage<Error>(HasSubstr(cause)); };
  EXPECT_THAT([this] { read("{\"time\":1}\n"); }, refused("is not a capture"));
  EXPECT_THAT([this] { read("askbus-capture-2\n"); }, refused("later format"));
  EXPECT_THAT([this] { read("askbus-capture-1\r\n"); }, refused("line ends"));
  EXPECT_THAT([this] { read(version_1() + std::string(8, '\0')); }, refused("damaged in record 4"));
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
