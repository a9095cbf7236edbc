#include <askbus/detail/writer.hpp>

#include <gmock/gmock.h>

#include "wire/envelope.hpp"
#include "wire/frame.hpp"

namespace askbus::wire::wire_test {
namespace {

using detail::Reader;
using testing::AllOf;
using testing::HasSubstr;
using testing::Property;
using testing::Throws;

auto refuses_with(const std::string& text) {
  return Throws<Error>(AllOf(Property(&Error::code, ErrorCode::bad_message), Property(&Error::what, HasSubstr(text))));
}

/// Bytes from pairs of hex digits, and from text in single quotes.
std::string bytes(std::string_view notation) {
  std::string all;
  while (!notation.empty()) {
    std::size_t used = 1;
    if (notation[0] == '\'') {
      used = notation.find('\'', 1) + 1;
      all += notation.substr(1, used - 2);
    } else if (notation[0] != ' ') {
      used = 2;
      all += static_cast<char>(std::stoi(std::string(notation.substr(0, 2)), nullptr, 16));
    }
    notation.remove_prefix(used);
  }
  return all;
}

std::string encoded(const Header& header) { return std::string(encode_frame(header).view()); }

std::string encoded(const Envelope& envelope) {
  Buffer frame;
  write_envelope(frame, envelope);
  return std::string(frame.view());
}

std::size_t count_envelopes(std::string_view payload) {
  std::size_t count = 0;
  for (EnvelopeReader reader(payload); reader.next();) ++count;
  return count;
}

const SessionHeader sample_header{.from = "a",
                                  .from_incarnation = 1,
                                  .to = "b",
                                  .to_incarnation = 2,
                                  .address = "h:1",
                                  .max_message_size = 1024,
                                  .token = 3,
                                  .peer_token = 4,
                                  .flags = SessionHeader::urge,
                                  .sequence = 5,
                                  .ack = 6};

const Envelope sample_ask{.kind = Kind::ask,
                          .route = {.target = "/user/a", .target_uid = 7, .sender = "/user/b", .sender_uid = 8},
                          .id = 9,
                          .time_left_ms = 30'000,
                          .type = "T",
                          .body = "\x80",
                          .traceparent = "t"};

TEST(Writer, WritesWhatMsgpackCDoesOnBothSidesOfEveryChangeOfFormat) {
  for (int bits = 0; bits <= 64; ++bits) {
    const std::uint64_t power = bits < 64 ? std::uint64_t{1} << bits : 0;
    for (const std::uint64_t number : {power - 1, power}) {
      Buffer ours;
      Buffer theirs;
      detail::Writer writer(ours);
      msgpack::packer<Buffer> packer(theirs);
      writer.natural(number);
      packer.pack_uint64(number);
      const auto count = static_cast<std::uint32_t>(number);
      writer.array(count);
      writer.map(count);
      packer.pack_array(count).pack_map(count);
      const std::string text(count % 200'000, 'x');
      const auto size = static_cast<std::uint32_t>(text.size());
      writer.text(text);
      writer.binary(text);
      packer.pack_str(size).pack_str_body(text.data(), size).pack_bin(size).pack_bin_body(text.data(), size);
      ASSERT_TRUE(ours.view() == theirs.view()) << number;
    }
  }
}

TEST(Reader, ReadsAnIntegerOfEveryWidth) {
  for (const auto* form :
       {"05", "cc 05", "cd 0005", "ce 00000005", "cf 0000000000000005", "d0 05", "d3 0000000000000005"}) {
    EXPECT_EQ(Reader(bytes(form)).natural(), 5) << form;
  }
  for (const auto* form : {"fb", "d0 fb", "d1 fffb", "d2 fffffffb", "d3 fffffffffffffffb"}) {
    EXPECT_EQ(static_cast<std::int64_t>(Reader(bytes(form)).next().number), -5) << form;
    EXPECT_THAT([&] { Reader(bytes(form)).natural(); }, refuses_with("found a negative integer"));
  }
}

TEST(Reader, TakesTextAndBinaryAlikeAndCopiesNeither) {
  for (const auto* form : {"a2", "d9 02", "da 0002", "db 00000002", "c4 02", "c5 0002", "c6 00000002"}) {
    const std::string input = bytes(form) + "hi";
    const std::string_view read = Reader(input).bytes();
    EXPECT_EQ(read, "hi") << form;
    EXPECT_EQ(static_cast<const void*>(read.data()), input.data() + input.size() - 2) << form;
  }
}

TEST(Reader, RefusesALengthOrCountThatTheInputOnlyClaims) {
  for (const auto* form :
       {"db ffffffff", "c6 ffffffff", "c9 ffffffff 01", "dd ffffffff", "df ffffffff", "dc ffff", "d9 ff"}) {
    const std::string input = bytes(form) + "some more";
    EXPECT_THAT([&] { Reader(input).next(); }, refuses_with("cut short")) << form;
  }
  EXPECT_THAT([] { Reader(bytes("dd ffffffff 00")).array(); }, refuses_with("cut short"));
  EXPECT_THAT([] { Reader(bytes("df ffffffff 00")).map(); }, refuses_with("cut short"));
}

TEST(Reader, RefusesCountsThatFitOneByOneButNotTogether) {
  std::string input;
  for (int level = 0; level < 32; ++level) input += bytes("dc 1000");
  input.append(0x1000, '\0');
  EXPECT_THAT([&] { Reader(input).skip(); }, refuses_with("cut short"));
}

TEST(Reader, AllowsNestingUpToTheLimitAndNoFurther) {
  const auto nested = [](std::size_t depth) { return std::string(depth, '\x91') + bytes("00"); };
  EXPECT_EQ(Reader(nested(max_nesting)).skip().size(), max_nesting + 1);
  EXPECT_THAT([&] { Reader(nested(max_nesting + 1)).skip(); }, refuses_with("nested more than 64 deep"));
  EXPECT_THAT([&] { Reader(nested(1'000'000)).skip(); }, refuses_with("nested more than 64 deep"));
}

TEST(Reader, RefusesTheByteThatMsgpackNeverUses) {
  EXPECT_THAT([] { Reader("\xc1").next(); }, refuses_with("not msgpack"));
}

// Other implementations depend on these bytes.
TEST(Frame, HasTheLayoutThatTheProtocolGives) {
  EXPECT_EQ(encoded(Hello{.name = "a", .incarnation = 7, .max_message_size = 1024, .timeout_ms = 100}),
            bytes("97 00 01 00 a1'a' 07 cd0400 64"));
  EXPECT_EQ(encoded(Welcome{.name = "c", .incarnation = 7, .max_message_size = 1024}),
            bytes("97 01 01 01 a1'c' 07 cd0400 a0"));
  EXPECT_EQ(encoded(Reject{.code = "denied", .text = "no"}), bytes("93 02 a6'denied' a2'no'"));
  EXPECT_EQ(encoded(Ping{}) + encoded(Pong{}) + encoded(Bye{}), bytes("91 03  91 04  91 05"));
  EXPECT_EQ(encoded(Locate{"a"}), bytes("92 06 a1'a'"));
  EXPECT_EQ(encoded(Presence{"a", 7, Presence::Status::closed}), bytes("94 07 a1'a' 07 03"));
  EXPECT_EQ(encoded(sample_header), bytes("9d 08 a1'a' 01 a1'b' 02 a0 a3'h:1' cd0400 03 04 20 05 06"));
  EXPECT_EQ(encoded(TapRecord{.number = 1, .time_us = 2}), bytes("93 09 01 02"));
}

TEST(Frame, IsReadBackWithItsPayloadUntouched) {
  const Buffer whole = encode_frame(sample_header, "\xc1 not even msgpack");
  const Frame frame = decode_frame(whole.view());
  EXPECT_EQ(encoded(frame.header), encoded(sample_header));
  EXPECT_EQ(frame.payload, "\xc1 not even msgpack");
}

TEST(Frame, CutShortAnywhereInItsHeaderIsRefused) {
  const std::string whole = encoded(sample_header);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT([&] { decode_frame(whole.substr(0, size)); }, refuses_with("cut short")) << size;
  }
}

TEST(Frame, WithTooFewFieldsOrOneOfTheWrongTypeIsRefused) {
  EXPECT_THAT([] { decode_frame(bytes("90")); }, refuses_with("no kind"));
  EXPECT_THAT([] { decode_frame(bytes("92 07 a1'a' 07 00")); }, refuses_with("too few fields"));
  EXPECT_THAT([] { decode_frame(bytes("92 06 07")); }, refuses_with("expected a string, found an integer"));
  EXPECT_THAT([] { decode_frame("GET / HTTP/1.1"); }, refuses_with("expected an array"));
}

TEST(Frame, SkipsFieldsFromALaterVersion) {
  const std::string whole = bytes("94 06 a1'a' 81 a1'k' 92 01 02 c3 'payload'");
  const Frame frame = decode_frame(whole);
  EXPECT_EQ(std::get<Locate>(frame.header).name, "a");
  EXPECT_EQ(frame.payload, "payload");
}

TEST(Frame, ChecksTheFieldsThatItSkips) {
  EXPECT_THAT([] { decode_frame(bytes("92 03 dd ffffffff")); }, refuses_with("cut short"));
  EXPECT_THAT([] { decode_frame(bytes("92 03") + std::string(100'000, '\x91')); }, refuses_with("nested"));
}

TEST(Frame, OfAKindFromALaterVersionIsUnknown) {
  EXPECT_NE(decode_frame(bytes("93 63 01 a1'x'")).as<Unknown>(), nullptr);
  EXPECT_NE(decode_frame(bytes("91 cd0103")).as<Unknown>(), nullptr) << "259 is not 3 again";
}

TEST(Frame, AHelloOfAnotherVersionIsReadSoThatItCanBeRejectedInWords) {
  const std::string whole = bytes("98 00 02 cd0100 a1'a' 07 cd0400 64 a3'new'");
  const Hello hello = std::get<Hello>(decode_frame(whole).header);
  EXPECT_EQ(hello.version, 2);
  EXPECT_NE(hello.role, Role::env) << "256 is not 0 again";
}

TEST(Frame, AnyCountOfMillisecondsBecomesADurationWithoutOverflow) {
  EXPECT_EQ(from_milliseconds(1500), std::chrono::milliseconds(1500));
  EXPECT_EQ(from_milliseconds(std::numeric_limits<std::uint64_t>::max()), forever);
  EXPECT_EQ(to_milliseconds(Duration(-5)), 1) << "0 would mean no limit";
  EXPECT_EQ(to_milliseconds(std::chrono::microseconds(1001)), 2);
}

TEST(Envelope, HasTheLayoutThatTheProtocolGives) {
  EXPECT_EQ(encoded(sample_ask),
            bytes("97 01 94 a7'/user/a' 07 a7'/user/b' 08 09 cd7530 a1'T' c401 80 81 ab'traceparent' a1't'"));
  EXPECT_EQ(encoded(Envelope{.same_route = true, .type = "T"}), bytes("96 00 c0 00 00 a1'T' c400"));
}

TEST(Envelope, WithNoRouteTakesThatOfTheOneBeforeButNotItsHeaders) {
  const std::string payload = encoded(sample_ask) + encoded(Envelope{.same_route = true, .type = "U"});
  EnvelopeReader reader(payload);
  ASSERT_TRUE(reader.next());
  EXPECT_EQ(encoded(*reader), encoded(sample_ask));
  ASSERT_TRUE(reader.next());
  EXPECT_EQ(reader->route.target, "/user/a");
  EXPECT_EQ(reader->route.sender_uid, 8);
  EXPECT_EQ(reader->traceparent, "");
  EXPECT_FALSE(reader.next());
}

TEST(Envelope, WithABadBodyDoesNotHideTheNext) {
  EXPECT_EQ(count_envelopes(encoded(Envelope{.body = bytes("dd ffffffff")}) + encoded(sample_ask)), 2);
}

TEST(Envelope, CutShortAnywhereIsRefused) {
  const std::string whole = encoded(sample_ask);
  for (std::size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT([&] { count_envelopes(whole.substr(0, size)); }, refuses_with("cut short")) << size;
  }
  EXPECT_THAT([] { count_envelopes(bytes("96 00 c0 00 00 a0 c6 ffffffff")); }, refuses_with("cut short"));
  EXPECT_THAT([] { count_envelopes(bytes("95 00 c0 00 00 a0")); }, refuses_with("too few fields"));
}

TEST(Envelope, SkipsKindsFieldsAndHeadersFromALaterVersion) {
  const std::string payload =
      bytes("98 63 95 a1'/' 01 a0 00 c3 00 00 a1'T' c400 82 a1'x' 91 01 ab'traceparent' a1't' 92 01 02") +
      encoded(sample_ask);
  EnvelopeReader reader(payload);
  ASSERT_TRUE(reader.next());
  EXPECT_EQ(to_string(reader->kind), "unknown");
  EXPECT_EQ(reader->traceparent, "t");
  EXPECT_EQ(reader.rest(), encoded(sample_ask));
}

TEST(Envelope, WithAnOverlongNameIsRefused) {
  const std::string name(max_name_length + 1, 'n');
  const std::string path(max_path_length + 1, 'p');
  EXPECT_EQ(count_envelopes(encoded(Envelope{.route = {.target = path.substr(1)}, .type = name.substr(1)})), 1);
  EXPECT_THAT([&] { count_envelopes(encoded(Envelope{.type = name})); }, refuses_with("type name is longer"));
  EXPECT_THAT([&] { count_envelopes(encoded(Envelope{.traceparent = name})); }, refuses_with("traceparent is longer"));
  EXPECT_THAT([&] { count_envelopes(encoded(Envelope{.route = {.target = path}})); }, refuses_with("target is longer"));
  EXPECT_THAT([&] { count_envelopes(encoded(Envelope{.route = {.sender = path}})); }, refuses_with("sender is longer"));
}

TEST(MessageReader, FindsTheMessagesOfAllThatAnEnvelopeReaderAccepts) {
  const std::string deepest = std::string(max_nesting, '\x91') + '\x01';
  const std::string envelopes =
      encoded(Envelope{.route = {"/user/a", 300, "/user/b", 7}, .id = 1U << 20U, .type = "one", .body = "1"}) +
      encoded(Envelope{.same_route = true, .type = "two", .body = std::string(300, 'x'), .traceparent = "t"}) +
      bytes("98 00 c0 00 00 a5'three' a1'3' 82 a1'x'") + deepest + bytes("a7'streams' 93 01 01") + deepest + deepest +
      bytes("97 00 95 a0 00 a0 00 91 01 00 00 c4 04'four' c4 00 c0");

  MessageReader messages(envelopes);
  std::vector<std::string_view> types;
  for (EnvelopeReader envelope(envelopes); envelope.next();) {
    messages.next();
    types.push_back(messages.type());
    EXPECT_EQ(messages.body(), envelope->body);
    EXPECT_EQ(messages.rest(), envelope.rest());
  }
  EXPECT_THAT(types, testing::ElementsAre("one", "two", "three", "four"));
}

TEST(Failure, KeepsARefusalsCodeAndText) {
  const Error error = decode_failure(encode_failure(Refusal(404, "no such user")).view());
  EXPECT_EQ(error.code(), ErrorCode::refused);
  EXPECT_EQ(error.refusal_code(), "404");
  EXPECT_EQ(error.refusal_text(), "no such user");
}

TEST(Failure, ThatSaysLittleOrSaysItInNewWordsMayHaveRun) {
  const Error error = decode_failure(bytes("82 a4'code' a5'novel' a5'extra' 91 01"));
  EXPECT_EQ(error.code(), ErrorCode::handler_failed);
  EXPECT_TRUE(error.may_have_run());
  EXPECT_FALSE(decode_failure(encode_failure({ErrorCode::stopped, "gone", false}).view()).may_have_run());
}

TEST(Failure, FitsInAFrameHoweverLongItsText) {
  EXPECT_LT(encode_failure(Refusal(std::string(mib, 'c'), std::string(mib, 't'))).size(), full_frame);
}

TEST(Buffer, RefusesToGrowPastItsLimit) {
  std::array<char, 4> storage{};
  Buffer buffer(storage, 8);
  buffer.write("12345678");
  EXPECT_THAT([&] { buffer.write("9"); }, Throws<Error>(Property(&Error::code, ErrorCode::too_large)));
  EXPECT_EQ(buffer.view(), "12345678");
}

}  // namespace
}  // namespace askbus::wire::wire_test
