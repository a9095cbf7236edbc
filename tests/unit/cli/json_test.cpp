#include "json/json.hpp"

#include <askbus/askbus.hpp>

#include <gmock/gmock.h>

#include <random>

#include "support/full.hpp"

namespace askbus::cli::json_test {
namespace {

using namespace std::string_literals;

void expect_both_ways(const std::string& body, std::string_view json) {
  EXPECT_EQ(to_json(body), json);
  EXPECT_EQ(from_json(json), body) << json;
}

void expect_refused(std::string_view json, const std::string& cause) {
  EXPECT_THAT([json] { from_json(json); }, testing::ThrowsMessage<Error>(testing::HasSubstr(cause)))
      << json.substr(0, 100);
}

std::string repeated(std::string_view text, std::size_t times) {
  std::string whole;
  for (; times > 0; --times) whole += text;
  return whole;
}

TEST(Json, PlainValuesAreThemselves) {
  expect_both_ways("\xc0", "null");
  expect_both_ways("\x92\xc3\xc2", "[true,false]");
  expect_both_ways("\x92\x90\x80", "[[],{}]");
  expect_both_ways("\x82\xa1z\x01\xa1y\xa2\xc3\xa9", R"({"z":1,"y":"é"})");
}

TEST(Json, IntegersKeepAll64Bits) {
  expect_both_ways("\xcf\xff\xff\xff\xff\xff\xff\xff\xff", "18446744073709551615");
  expect_both_ways("\xd3\x80\0\0\0\0\0\0\0"s, "-9223372036854775808");
  expect_refused("18446744073709551616", "does not fit in 64 bits");
  expect_refused("-9223372036854775809", "does not fit in 64 bits");
}

TEST(Json, FloatsStayFloats) {
  using Limits = std::numeric_limits<double>;
  const auto packed = [](double number) { return RawMessage::from(number).bytes; };
  expect_both_ways(packed(2), "2.0");
  expect_both_ways(packed(-0.0), "-0.0");
  expect_both_ways(packed(0.1), "0.1");
  expect_both_ways(packed(Limits::denorm_min()), "5e-324");
  expect_both_ways(packed(Limits::lowest()), "-1.7976931348623157e+308");
  expect_both_ways(packed(Limits::quiet_NaN()), R"({"$float":"nan"})");
  expect_both_ways(packed(Limits::infinity()), R"({"$float":"inf"})");
  expect_both_ways(packed(-Limits::infinity()), R"({"$float":"-inf"})");
  EXPECT_EQ(to_json("\xca\x3f\xc0\0\0"s), "1.5");
  expect_refused("1e999", "overflow");
}

TEST(Json, AFloat32ComesBackAsTheSameNumberInAFieldOfEitherWidth) {
  using Limits = std::numeric_limits<float>;
  EXPECT_EQ(to_json(RawMessage::from(2.0F).bytes), "2.0");
  EXPECT_EQ(to_json(RawMessage::from(0.1F).bytes), "0.10000000149011612");
  for (const float number : {0.1F, 1e10F, Limits::max(), Limits::denorm_min(), -Limits::infinity()}) {
    const RawMessage back{.bytes = from_json(to_json(RawMessage::from(number).bytes))};
    EXPECT_EQ(back.as<float>(), number);
    EXPECT_EQ(back.as<double>(), number);
  }
}

TEST(Json, WhatJsonLacksIsTagged) {
  expect_both_ways("\xc4\x02\0\xff"s, R"({"$binary":"00ff"})");
  expect_both_ways("\xa2z\xff", R"({"$text":"7aff"})");
  expect_both_ways("\xa3\xed\xa0\x80", R"({"$text":"eda080"})");
  expect_both_ways("\xd6\xff\0\0\0\x01"s, R"({"$ext":[-1,"00000001"]})");
}

TEST(Json, AMapThatAnObjectWouldMisstateIsAListOfPairs) {
  expect_both_ways("\x81\x01\x02", R"({"$map":[[1,2]]})");
  expect_both_ways("\x81\xa1\xff\x02", R"({"$map":[[{"$text":"ff"},2]]})");
  expect_both_ways("\x83\xa1k\x01\xa1z\x02\xa1k\x03", R"({"$map":[["k",1],["z",2],["k",3]]})");
  expect_both_ways("\x81\xa5$text\xa0", R"({"$map":[["$text",""]]})");
  expect_both_ways("\x81\xa4$ref\x01", R"({"$ref":1})");
  expect_both_ways("\x82\xa5$text\x01\xa1z\x02", R"({"$text":1,"z":2})");
}

TEST(Json, ControlCharactersAreEscaped) {
  expect_both_ways("\xab\0\x1b\x7f\xc2\x9b\n\"\\\t\xc2\xa0"s, "\"\\u0000\\u001b\\u007f\\u009b\\n\\\"\\\\\\t\xc2\xa0\"");
}

TEST(Json, ABodyThatIsNotOneValueIsShownAsItsBytes) {
  EXPECT_EQ(to_json(""), R"({"$malformed":""})");
  EXPECT_EQ(to_json("\x01\x02"), R"({"$malformed":"0102"})");
  EXPECT_EQ(to_json("\xdd\xff\xff\xff\xff"), R"({"$malformed":"ddffffffff"})");
  expect_refused(R"({"$malformed":"c1"})", "not sent");
}

TEST(Json, MalformedInputIsRefusedWithItsCause) {
  expect_refused("", "unexpected end of input");
  expect_refused("[1,]", "at byte 4");
  expect_refused("1 2", "expected end of input");
  expect_refused("1\0 2"s, "NUL");
  expect_refused("\"caf\xe9\"", "UTF-8");
  expect_refused(R"({"$binary":"0g"})", "in $binary: expected pairs of hex digits");
  expect_refused(R"({"$binary":"abc"})", "pairs of hex digits");
  expect_refused(R"({"$text":1})", "expected a string");
  expect_refused(R"({"$float":"big"})", "in $float");
  expect_refused(R"({"$ext":[128,""]})", "from -128 to 127");
  expect_refused(R"({"$map":[[1]]})", "[key, value]");
}

TEST(Json, NestingIsLimitedInBothDirections) {
  expect_both_ways(repeated("\x91", max_nesting) + "\x01",
                   repeated("[", max_nesting) + "1" + repeated("]", max_nesting));
  expect_both_ways(repeated("\x81\x01", max_nesting) + "\xd4\x01\x02",
                   repeated(R"({"$map":[[1,)", max_nesting) + R"({"$ext":[1,"02"]})" + repeated("]]}", max_nesting));
  expect_refused(repeated("[", max_nesting + 1) + repeated("]", max_nesting + 1), "nested more than 64 deep");
  expect_refused(repeated("[", 1'000'000), "nested more than 64 deep");
  EXPECT_THAT(to_json(repeated("\x91", 1'000'000) + "\x01"), testing::StartsWith(R"({"$malformed")"));
}

TEST(Json, AnyBytesGivePrintableJsonThatReadsBackTheSame) {
  std::mt19937 random(7);
  std::size_t values = 0;
  for (int round = test::short_or_full(3'000, 300'000); round > 0; --round) {
    std::string bytes(64, '\0');
    std::ranges::generate(bytes, [&] { return static_cast<char>(random()); });
    try {
      bytes = std::string(detail::Reader(bytes).skip());
    } catch (const Error&) {
      EXPECT_THAT(to_json(bytes), testing::StartsWith(R"({"$malformed")"));
      continue;
    }
    ++values;
    const std::string json = to_json(bytes);
    ASSERT_EQ(printable(json), json);
    ASSERT_EQ(to_json(from_json(json)), json);
  }
  EXPECT_GT(values, 1'000);
}

}  // namespace
}  // namespace askbus::cli::json_test
