// Frames, envelopes and the protocol's own bodies: any input is read or refused, and what is read can be written and
// read back unchanged.
#include <array>
#include <vector>

#include "fuzz.hpp"
#include "wire/envelope.hpp"
#include "wire/frame.hpp"

namespace askbus::fuzz {
namespace {

bool same(wire::Header first, wire::Header second) {
  const auto same_fields = [&]<class Kind>(Kind& header) { return header.fields() == std::get<Kind>(second).fields(); };
  return first.index() == second.index() && std::visit(same_fields, first);
}

bool same(wire::Envelope first, wire::Envelope second) {
  const auto fields = [](wire::Envelope& each) {
    return std::tuple_cat(each.route.fields(), std::tie(each.kind, each.same_route, each.id, each.time_left_ms,
                                                        each.type, each.body, each.traceparent));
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
  const auto load = unless_refused([&] { return wire::decode_load(input); });
  require(!load || wire::decode_load(wire::encode_load(*load).view()) == *load, "a load reads back unchanged");
}

}  // namespace

// The first byte picks the decoder.
void try_input(std::string_view input) {
  constexpr std::array decoders{try_frame, try_envelopes, try_frame, try_envelopes, try_failure, try_load};
  if (!input.empty()) decoders.at(static_cast<unsigned char>(input[0]) % decoders.size())(input.substr(1));
}

}  // namespace askbus::fuzz
