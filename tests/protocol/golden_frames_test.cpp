// The codec against golden_frames.txt. Members and enumerators are named one by one here, since a mistake in their
// order would be the same in the encoder and the decoder, and no round trip would show it.
#include <askbus/askbus.hpp>

#include <gmock/gmock.h>

#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "json/json.hpp"
#include "wire/envelope.hpp"
#include "wire/fields.hpp"
#include "wire/frame.hpp"

namespace askbus::wire::golden_frames_test {
namespace {

using Lines = std::vector<std::string>;
using Status = Presence::Status;

struct Golden {
  std::string name;
  bool is_variant = false;
  Lines means;
  std::string bytes;
};

std::vector<Golden> golden_frames() {
  std::ifstream file("tests/protocol/golden_frames.txt");
  std::vector<Golden> all;
  for (std::string key, rest; std::getline(file >> key, rest);) {
    rest.erase(0, rest.find_first_not_of(' '));
    if (key == "frame" || key == "variant") {
      all.push_back({.name = rest.substr(0, rest.find(':')), .is_variant = key == "variant"});
    } else if (key == "means") {
      all.back().means.push_back(rest);
    } else if (key == "hex") {
      std::istringstream digits(rest);
      for (unsigned byte = 0; digits >> std::hex >> byte;) all.back().bytes += static_cast<char>(byte);
    } else if (key != "#") {
      throw std::runtime_error("a line of golden_frames.txt starts with " + key);
    }
  }
  if (all.empty()) throw std::runtime_error("there are no golden frames: run this from the repository's root");
  return all;
}

std::string word(const std::string& key, const std::string& text) { return text.empty() ? "" : " " + key + "=" + text; }
std::string field(const std::string& key, std::uint64_t value) {
  return value == 0 ? "" : word(key, std::to_string(value));
}
std::string field(const std::string& key, std::string_view value) {
  return value.empty() ? "" : word(key, cli::text_to_json(value));
}

const std::map<Role, std::string> roles{{Role::env, "env"}, {Role::broker, "broker"}, {Role::tap, "tap"}};
const std::map<GroupKind, std::string> groups{
    {GroupKind::service, "service"}, {GroupKind::topic, "topic"}, {GroupKind::envs, "envs"}};
const std::map<Status, std::string> statuses{
    {Status::here, "here"},     {Status::unknown, "unknown"}, {Status::absent, "absent"},   {Status::closed, "closed"},
    {Status::denied, "denied"}, {Status::cut_off, "cut_off"}, {Status::revoked, "revoked"}, {Status::silent, "silent"}};
const std::map<SessionHeader::Flag, std::string> flags{
    {SessionHeader::probe, "probe"},     {SessionHeader::answer, "answer"}, {SessionHeader::gap, "gap"},
    {SessionHeader::goodbye, "goodbye"}, {SessionHeader::reset, "reset"},   {SessionHeader::urge, "urge"},
    {SessionHeader::full, "full"},       {SessionHeader::quiet, "quiet"}};
const std::map<Kind, std::string> kinds{{Kind::send, "send"},       {Kind::ask, "ask"},
                                        {Kind::reply, "reply"},     {Kind::error, "error"},
                                        {Kind::cancel, "cancel"},   {Kind::watch, "watch"},
                                        {Kind::stop, "stop"},       {Kind::dead_letter, "dead_letter"},
                                        {Kind::pause, "pause"},     {Kind::resume, "resume"},
                                        {Kind::piece, "piece"},     {Kind::hold, "hold"},
                                        {Kind::proceed, "proceed"}, {Kind::invitation, "invitation"},
                                        {Kind::item, "item"},       {Kind::blocked, "blocked"},
                                        {Kind::end, "end"},         {Kind::credit, "credit"},
                                        {Kind::drop, "drop"}};
const std::map<Grant::Status, std::string> verdicts{{Grant::Status::wanted, "wanted"},
                                                    {Grant::Status::closed, "closed"},
                                                    {Grant::Status::granted, "granted"},
                                                    {Grant::Status::refused, "refused"},
                                                    {Grant::Status::absent, "absent"}};
const std::map<Invitation::Step, std::string> steps{{Invitation::Step::offer, "offer"},
                                                    {Invitation::Step::accept, "accept"},
                                                    {Invitation::Step::dial_me, "dial_me"},
                                                    {Invitation::Step::cancel, "cancel"}};

std::string fields_of_greeting(const auto& it) {
  return field("version", it.version) + word("role", roles.at(it.role)) + field("name", it.name) +
         field("incarnation", it.incarnation) + field("max_message_size", it.max_message_size);
}

std::string fields_of_join(const Join& it) {
  return field("id", it.id) + word("group", groups.at(it.kind)) + field("name", it.name) +
         field("ticket_uid", it.ticket_uid) + field("address", it.address) + field("path", it.path) +
         field("uid", it.uid) + field("features", it.features) + field("joined_us", it.joined_us) +
         field("age_ms", it.age_ms) + field("max_in_flight", it.max_in_flight);
}

std::string describe(const Hello& it) {
  return "hello" + fields_of_greeting(it) + field("timeout_ms", it.timeout_ms) + field("features", it.features) +
         field("heartbeat_ms", it.heartbeat_ms) + field("ticket", it.ticket);
}
std::string describe(const Welcome& it) {
  return "welcome" + fields_of_greeting(it) + field("principal", it.principal) + field("features", it.features);
}
std::string describe(const Reject& it) { return "reject" + field("code", it.code) + field("text", it.text); }
std::string describe(Ping it) { return "ping" + field("number", it.number); }
std::string describe(Pong it) { return "pong" + field("number", it.number); }
std::string describe(Bye /*it*/) { return "bye"; }
std::string describe(Unknown /*it*/) { return "ignored"; }
std::string describe(const Locate& it) { return "locate" + field("name", it.name); }
std::string describe(const Join& it) { return "join" + fields_of_join(it); }
std::string describe(const Withdraw& it) { return "withdraw" + field("id", it.id); }
std::string describe(const Heard& it) { return "heard" + field("id", it.id) + field("number", it.number); }

std::string describe(const Presence& it) {
  return "presence" + field("name", it.name) + field("incarnation", it.incarnation) +
         word("status", statuses.at(it.status)) + field("silence_ms", it.silence_ms);
}

std::string describe(const SessionHeader& it) {
  std::string raised;
  for (const auto& [flag, name] : flags) {
    if (it.has(flag)) raised += (raised.empty() ? "" : "+") + name;
  }
  return "session" + field("from", it.from) + field("from_incarnation", it.from_incarnation) + field("to", it.to) +
         field("to_incarnation", it.to_incarnation) + field("principal", it.principal) + field("address", it.address) +
         field("max_message_size", it.max_message_size) + field("token", it.token) +
         field("peer_token", it.peer_token) + word("flags", raised) + field("sequence", it.sequence) +
         field("ack", it.ack) + field("features", it.features) + field("heartbeat_ms", it.heartbeat_ms) +
         field("window", it.window);
}

std::string describe(const TapRecord& it) {
  return "tap_record" + field("number", it.number) + field("time_us", it.time_us);
}

std::string describe(const Follow& it) {
  return "follow" + field("id", it.id) + word("group", groups.at(it.kind)) + field("name", it.name) +
         field("cluster", it.cluster) + field("lease_ms", it.lease_ms);
}

std::string describe(const Members& it) {
  return "members" + field("id", it.id) + field("number", it.number) + field("expelled", it.expelled);
}

std::string describe(const Settled& it) {
  return "settled" + field("id", it.id) + field("code", it.code) + field("text", it.text) + field("term", it.term);
}

std::string describe(const Sync& it) { return "sync" + field("number", it.number); }

std::string describe(const Gap& it) {
  return "gap" + field("env", it.env) + field("incarnation", it.incarnation) + field("topic", it.topic) +
         field("count", it.count) + field("publication", it.publication) + field("number", it.number);
}

std::string describe(const Grant& it) {
  return "grant" + field("id", it.id) + field("name", it.name) + field("incarnation", it.incarnation) +
         field("principal", it.principal) + word("verdict", verdicts.at(it.status));
}

std::string describe(const Copy& it) {
  return "copy" + field("oldest", it.oldest) + field("block", it.block) + field("offset", it.offset) +
         field("length", it.length) + field("fresh", it.fresh);
}

std::string describe_returned(std::string_view messages) {
  std::string words;
  for (detail::Reader in(messages); !in.at_end();) {
    const Returned it = Returned::read(in);
    words += word("returned", std::to_string(it.id) + ":" + cli::to_json(it.body));
  }
  return words;
}

/// What a frame was decoded to, and what those values are encoded to again.
struct Reading {
  Lines means;
  std::string bytes;
};

/// Returns the words for an envelope's body, and the body as the encoder writes it.
std::pair<std::string, std::string> read_body(const Envelope& envelope) {
  if (envelope.kind == Kind::error || envelope.kind == Kind::dead_letter ||
      (envelope.kind == Kind::end && envelope.type == "error")) {
    const Error it = decode_failure(envelope.body);
    return {field("code", to_string(it.code())) + field("text", it.what()) +
                word("may_have_run", it.may_have_run() ? "true" : "") + field("refusal_code", it.refusal_code()) +
                field("refusal_text", it.refusal_text()),
            std::string(encode_failure(it).view())};
  }
  if (envelope.kind == Kind::piece) {
    const Piece it = Piece::read(envelope.body);
    Buffer again;
    it.write(again, envelope.id);
    EnvelopeReader reader(again.view());
    reader.next();
    return {word("body", cli::to_json(envelope.body)), std::string(reader->body)};
  }
  if (envelope.kind == Kind::invitation) {
    const auto it = decode_body<Invitation>(envelope.body);
    return {word("step", steps.at(it.step)) + field("ticket", it.ticket) + field("host", it.host) +
                field("ring", it.ring) + field("address", it.address) + field("key", it.key),
            std::string(encode_body(it).view())};
  }
  if (envelope.kind == Kind::pause) {
    const auto it = decode_body<Load>(envelope.body);
    return {field("percent", it.percent) + field("hard_percent", it.hard_percent) + field("progress", it.progress) +
                field("awaiting", it.awaiting),
            std::string(encode_body(it).view())};
  }
  return {envelope.body.empty() ? "" : word("body", cli::to_json(envelope.body)), std::string(envelope.body)};
}

std::string describe_headers(const Envelope& it) {
  const auto value = [](std::string_view encoded) { return encoded.empty() ? "" : cli::to_json(encoded); };
  return word("headers", value(it.headers)) + word("first_sender", value(it.sender)) +
         word("streams", it.streams.count == 0 ? "" : value(encode_body(it.streams).view())) +
         word("retained", it.retained.version == 0 ? "" : value(encode_body(it.retained).view()));
}

void read_envelopes(std::string_view payload, Lines& means, Buffer& again) {
  for (EnvelopeReader reader(payload); reader.next();) {
    Envelope it = *reader;
    const auto [body_words, body] = read_body(it);
    it.body = body;
    write_envelope(again, it);
    means.push_back(
        !kinds.contains(it.kind)
            ? "ignored"
            : kinds.at(it.kind) + field("target", it.route.target) + field("target_uid", it.route.target_uid) +
                  field("sender", it.route.sender) + field("sender_uid", it.route.sender_uid) + field("id", it.id) +
                  field("time_left_ms", it.time_left_ms) + field("type", it.type) + body_words +
                  field("traceparent", it.traceparent) + describe_headers(it) + describe_returned(it.returned));
  }
}

Reading read_frame(std::string_view bytes) {
  Reading reading;
  do {  // Twice for a tap record or a copy that holds a frame.
    const Frame frame = decode_frame(bytes);
    reading.means.push_back(std::visit([](const auto& header) { return describe(header); }, frame.header));
    Buffer payload;
    if (frame.as<SessionHeader>() != nullptr) read_envelopes(frame.payload, reading.means, payload);
    for (const Member& it : read_members(frame.as<Members>() != nullptr ? frame.payload : "")) {
      reading.means.push_back("member" + field("env", it.env) + field("incarnation", it.incarnation) +
                              fields_of_join(it.join));
      write_member(payload, it);
    }
    reading.bytes += encode_frame(frame.header, payload.view()).view();
    bytes = frame.as<TapRecord>() != nullptr || frame.as<Copy>() != nullptr ? frame.payload : "";
  } while (!bytes.empty());
  return reading;
}

TEST(GoldenFrames, AreDecodedToTheStatedValues) {
  for (const Golden& golden : golden_frames()) EXPECT_EQ(read_frame(golden.bytes).means, golden.means) << golden.name;
}

TEST(GoldenFrames, AreWhatThoseValuesAreEncodedTo) {
  for (const Golden& golden : golden_frames()) {
    const std::string encoded = read_frame(golden.bytes).bytes;
    if (golden.is_variant) continue;
    EXPECT_EQ(encoded, golden.bytes) << golden.name;
  }
}

TEST(GoldenFrames, CoverEveryKindOfFrameAndEnvelope) {
  std::set<std::size_t> frames;
  std::set<Kind> envelopes;
  for (const Golden& golden : golden_frames()) {
    if (golden.is_variant) continue;
    const Frame frame = decode_frame(golden.bytes);
    frames.insert(frame.header.index());
    if (frame.as<SessionHeader>() == nullptr) continue;
    for (EnvelopeReader reader(frame.payload); reader.next();) envelopes.insert(reader->kind);
  }
  for (std::size_t kind = 0; kind < Header(Unknown{}).index(); ++kind)
    EXPECT_TRUE(frames.contains(kind)) << "there is no golden frame of kind " << kind;
  for (Kind kind{}; to_string(kind) != "unknown"; kind = static_cast<Kind>(static_cast<int>(kind) + 1))
    EXPECT_TRUE(envelopes.contains(kind)) << "there is no golden " << to_string(kind);
}

enum class Size : std::uint8_t { small, medium, large };

struct Fields {
  std::string text;
  std::vector<std::uint8_t> bytes;
  bool yes = false;
  int negative = 0;
  Size size = Size::small;
  std::chrono::milliseconds wait{};
  std::optional<int> nothing;
  std::vector<int> list;
  std::pair<int, std::string> pair;
  std::map<std::string, int> map;
  std::variant<int, std::string> either;
  RpcEndpointRef nobody;
  std::chrono::system_clock::time_point time;

  bool operator==(const Fields&) const = default;
  ASKBUS_MESSAGE("golden.Fields", text, bytes, yes, negative, size, wait, nothing, list, pair, map, either, nobody,
                 time);
};

TEST(GoldenFrames, HoldAMessageAsItsStructIsEncoded) {
  using namespace std::chrono_literals;
  const Fields fields{.text = "thé",
                      .bytes = {0, 255},
                      .yes = true,
                      .negative = -200,
                      .size = Size::large,
                      .wait = 1500ms,
                      .list = {1, 2},
                      .pair = {1, "one"},
                      .map = {{"a", 1}},
                      .either = "b",
                      .time = std::chrono::system_clock::time_point(1'700'000'000s + 5us)};
  const std::vector<Golden> all = golden_frames();
  const auto golden = std::ranges::find(all, "field-types", &Golden::name);
  ASSERT_NE(golden, all.end());
  EnvelopeReader envelope(decode_frame(golden->bytes).payload);
  ASSERT_TRUE(envelope.next());
  const RawMessage message{std::string(envelope->type), std::string(envelope->body)};
  EXPECT_EQ(RawMessage::from(fields), message);
  EXPECT_EQ(message.as<Fields>(), fields);
}

}  // namespace
}  // namespace askbus::wire::golden_frames_test
