// Frames, envelopes, members and the protocol's own bodies: any input is read or refused, and what is read can be
// written and read back unchanged.
#include <askbus/detail/writer.hpp>

#include <array>
#include <vector>

#include "choices.hpp"
#include "fuzz.hpp"
#include "text.hpp"
#include "wire/envelope.hpp"
#include "wire/fields.hpp"
#include "wire/frame.hpp"

namespace askbus::fuzz {
namespace {

bool same(wire::Header first, wire::Header second) {
  const auto same_fields = [&]<class Kind>(Kind& header) {
    Kind& other = std::get<Kind>(second);
    const auto value = [](const std::uint64_t* extra) { return *extra; };
    return header.fields() == other.fields() &&
           std::ranges::equal(wire::extras_of(header), wire::extras_of(other), {}, value, value);
  };
  return first.index() == second.index() && std::visit(same_fields, first);
}

bool same(wire::Envelope first, wire::Envelope second) {
  const auto fields = [](wire::Envelope& each) {
    return std::tuple_cat(each.route.fields(), std::tie(each.kind, each.same_route, each.id, each.time_left_ms,
                                                        each.type, each.body, each.traceparent, each.headers,
                                                        each.sender, each.streams.count, each.retained.version));
  };
  return fields(first) == fields(second);
}

void try_frame(std::string_view input) {
  const auto frame = unless_refused([&] { return wire::decode_frame(input); });
  if (!frame) return;
  require(input.ends_with(frame->payload), "the payload is what follows the header");
  const wire::Buffer bytes = wire::encode_frame(frame->header, frame->payload);
  const wire::Frame again = wire::decode_frame(bytes.view());
  require(same(again.header, frame->header) && again.payload == frame->payload, "a frame reads back unchanged");
}

void try_envelopes(std::string_view input) {
  wire::EnvelopeReader reader(input);
  std::vector<wire::Envelope> envelopes;
  wire::Buffer bytes;
  while (unless_refused([&] { return reader.next(); }).value_or(false)) {
    require(reader->type.size() <= max_name_length && reader->traceparent.size() <= max_name_length, "names are short");
    wire::write_envelope(bytes, envelopes.emplace_back(*reader));
  }
  wire::EnvelopeReader again(bytes.view());
  for (const wire::Envelope& each : envelopes)
    require(again.next() && same(*again, each), "an envelope reads back unchanged");
  require(!again.next(), "no envelope is added");
}

void try_failure(std::string_view input) {
  const auto error = unless_refused([&] { return wire::decode_failure(input); });
  if (!error) return;
  const auto fields = [](const Error& each) {
    return std::tuple(each.code(), std::string_view(each.what()), each.may_have_run(), each.refusal_code(),
                      each.refusal_text());
  };
  require(fields(wire::decode_failure(wire::encode_failure(*error).view())) == fields(*error),
          "a failure reads back unchanged");
}

void try_load(std::string_view input) {
  const auto load = unless_refused([&] { return wire::decode_body<wire::Load>(input); });
  require(!load || wire::decode_body<wire::Load>(wire::encode_body(*load).view()) == *load,
          "a load reads back unchanged");
}

void try_members(std::string_view input) {
  std::vector<wire::Member> members;
  try {
    members = wire::read_members(input);
  } catch (const Error& why) {
    return require(why.code() == ErrorCode::bad_message || why.code() == ErrorCode::invalid_argument,
                   "bad members are refused as malformed, or for a name");
  }
  wire::Buffer bytes;
  for (const wire::Member& each : members) {
    const wire::Join& join = each.join;
    const std::string shown =
        join.kind == wire::GroupKind::envs ? "" : concat(join.name, " ", join.address, " ", join.path);
    require(printable(each.env) == each.env && printable(shown) == shown, "a member is safe to show");
    wire::write_member(bytes, each);
  }
  const auto same_fields = [](wire::Member first, wire::Member second) { return first.fields() == second.fields(); };
  require(std::ranges::equal(wire::read_members(bytes.view()), members, same_fields), "members read back unchanged");
}

/// Chance alone would seldom get nine fields of the right types past the checks on names.
void try_likely_members(std::string_view input) {
  Choices choose(input);
  wire::Buffer bytes;
  while (choose.more()) {
    const std::string env = choose.phrase({"e", "@"});
    const std::string name = choose.phrase({"n", "*", "/"});
    const std::string address = choose.phrase({"host:1", "[::1]:", "2"});
    const std::string path = choose.phrase({"/user/a", "/", "..", "*"});
    wire::write_member(bytes, {env,
                               choose.below(3),
                               {choose.number(), static_cast<wire::GroupKind>(choose.below(4)), name, choose.below(3),
                                address, path, choose.below(3)}});
  }
  try_members(bytes.view());
}

/// A header of any kind, with whatever fields follow.
void try_likely_frame(std::string_view input) {
  Choices choose(input);
  wire::Buffer bytes;
  detail::Writer out(bytes);
  const std::size_t fields = choose.below(18);
  out.array(1 + fields);
  out.natural(choose.below(std::variant_size_v<wire::Header> + 1));
  for (std::size_t count = 0; count < fields; ++count)
    choose.flag() ? out.text(choose.text()) : out.natural(choose.number());
  bytes.write(choose.rest());
  try_frame(bytes.view());
}

}  // namespace

// The first byte picks the decoder.
void try_input(std::string_view input) {
  constexpr std::array decoders{try_frame, try_likely_frame, try_envelopes,     try_failure,
                                try_load,  try_members,      try_likely_members};
  if (!input.empty()) decoders.at(static_cast<unsigned char>(input[0]) % decoders.size())(input.substr(1));
}

}  // namespace askbus::fuzz
