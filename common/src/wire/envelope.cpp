#include "wire/envelope.hpp"

#include <array>

#include "text.hpp"
#include "wire/fields.hpp"
#include "wire/headers.hpp"

namespace askbus::wire {
namespace {

using detail::Head;

constexpr std::size_t required_fields = 6;

constexpr std::string_view users_header = "headers";
constexpr std::string_view sender_header = "sender";
constexpr std::string_view returned_header = "returned";
constexpr std::string_view streams_header = "streams";
constexpr std::string_view retained_header = "retained";

/// A ref, with its longest names.
constexpr std::size_t longest_sender = max_path_length + kib;

std::size_t count_headers(const Envelope& envelope) {
  const auto one_if = [](bool is_there) { return static_cast<std::size_t>(is_there); };
  return one_if(!envelope.traceparent.empty()) + one_if(!envelope.headers.empty()) + one_if(!envelope.sender.empty()) +
         one_if(!envelope.returned.empty()) + one_if(envelope.streams.count != 0) +
         one_if(envelope.retained.version != 0);
}

[[gnu::noinline]] void write_headers(detail::Writer& out, Envelope envelope) {
  const auto name = [&out](std::string_view text) -> detail::Writer& {
    out.text(text);
    return out;
  };
  out.map(count_headers(envelope));
  if (!envelope.traceparent.empty()) name(trace_header).text(envelope.traceparent);
  if (!envelope.headers.empty()) name(users_header).put(envelope.headers);
  if (!envelope.sender.empty()) name(sender_header).put(envelope.sender);
  if (!envelope.returned.empty()) name(returned_header).binary(envelope.returned);
  if (envelope.streams.count != 0) write_struct(name(streams_header), envelope.streams);
  if (envelope.retained.version != 0) write_struct(name(retained_header), envelope.retained);
}

[[noreturn]] void too_long(std::string_view what, std::size_t limit) {
  throw Error(ErrorCode::bad_message, concat("its ", what, " is longer than ", limit, " bytes"));
}

void check_length(std::string_view what, std::string_view text, std::size_t limit) {
  if (text.size() > limit) too_long(what, limit);
}

/// An exception's text can be any size, and a failure must always fit in a frame.
std::string_view cut(std::string_view text) { return text.substr(0, 16 * kib); }

}  // namespace

std::string_view to_string(Kind kind) {
  constexpr auto names = std::to_array<std::string_view>(
      {"send", "ask", "reply", "error", "cancel", "dead_letter", "watch", "stop", "pause", "resume", "piece", "hold",
       "proceed", "invitation", "item", "blocked", "end", "credit", "drop"});
  const auto index = static_cast<std::size_t>(kind);
  return index < names.size() ? names.at(index) : "unknown";
}

void write_envelope(detail::Buffer& frame, const Envelope& envelope) {
  detail::Writer out(frame);
  const bool has_headers = (envelope.traceparent.size() | envelope.headers.size() | envelope.sender.size() |
                            envelope.returned.size() | envelope.streams.count | envelope.retained.version) != 0;
  const Head fields = Head::array(required_fields + (has_headers ? 1 : 0));
  out.put(fields, Head::natural(static_cast<std::uint8_t>(envelope.kind)),
          envelope.same_route ? Head() : Head::array(std::tuple_size_v<decltype(Route().fields())>));
  if (!envelope.same_route) write_fields(out, Route(envelope.route).fields());
  out.put(Head::natural(envelope.id), Head::natural(envelope.time_left_ms), Head::text(envelope.type.size()),
          envelope.type, Head::binary(envelope.body.size()), envelope.body);
  if (has_headers) write_headers(out, envelope);
}

std::string_view restate_route(detail::Buffer& frame, Route route, std::string_view encoded) {
  constexpr std::size_t up_to_route = 2;
  detail::Writer out(frame);
  out.put(encoded.substr(0, up_to_route), Head::array(std::tuple_size_v<decltype(route.fields())>));
  write_fields(out, route.fields());
  return encoded.substr(up_to_route + Head().size());
}

void Piece::write(detail::Buffer& frame, std::uint64_t id, std::size_t following) const {
  const std::size_t size = bytes.size() + following;
  std::array<char, 32> storage{};
  detail::Buffer head(storage, storage.size());
  detail::Writer(head).put(Head::array(3), Head::natural(offset), Head::natural(total), Head::binary(size));
  detail::Writer(frame).put(Head::array(required_fields), Head::natural(static_cast<std::uint8_t>(Kind::piece)), Head(),
                            Head::natural(id), Head::natural(0), Head::text(0), Head::binary(head.size() + size),
                            head.view(), bytes);
}

Piece Piece::read(std::string_view body) {
  Piece piece;
  detail::Reader in(body);
  read_fields(in, in.array(), std::tie(piece.offset, piece.total, piece.bytes));
  if (piece.bytes.empty() || piece.offset > piece.total || piece.bytes.size() > piece.total - piece.offset)
    throw Error(ErrorCode::bad_message, "a piece does not lie within its message");
  return piece;
}

void Returned::write(detail::Buffer& run) const {
  detail::Writer(run).put(Head::array(2), Head::natural(id), Head::binary(body.size()), body);
}

Returned Returned::read(detail::Reader& run) {
  Returned message;
  read_fields(run, run.array(), std::tie(message.id, message.body));
  return message;
}

bool EnvelopeReader::next() {
  detail::Reader in = in_;  // So that it can stay in registers.
  if (in.at_end()) return false;
  start_ = in.rest().data();
  std::size_t count = in.array();
  if (count < required_fields) throw Error(ErrorCode::bad_message, "an envelope has too few fields");
  read_field(in, envelope_.kind);
  envelope_.same_route = in.skip_nil();
  if (!envelope_.same_route) in = read_route(in);
  envelope_.id = in.natural();
  envelope_.time_left_ms = in.natural();
  envelope_.type = in.bytes();
  check_length("type name", envelope_.type, max_name_length);
  envelope_.body = in.bytes();
  if (!header_map_.empty()) forget_headers();
  in_ = in;
  if (count > required_fields) read_headers();
  for (; count > required_fields + 1; --count) in_.skip();
  return true;
}

detail::Reader EnvelopeReader::read_route(detail::Reader in) {
  read_fields(in, in.array(), envelope_.route.fields());
  check_length("target", envelope_.route.target, max_path_length);
  check_length("sender", envelope_.route.sender, max_path_length);
  return in;
}

[[gnu::noinline]] void EnvelopeReader::read_headers() {
  if (in_.skip_nil()) return;
  const char* const start = in_.rest().data();
  for (std::size_t left = in_.map(); left > 0; --left) {
    const std::string_view name = in_.bytes();
    if (name == returned_header) {
      envelope_.returned = in_.bytes();
    } else if (name == trace_header) {
      envelope_.traceparent = in_.bytes();
      check_length(trace_header, envelope_.traceparent, max_name_length);
    } else if (name == users_header) {
      envelope_.headers = in_.skip();
      check_headers(envelope_.headers);
    } else if (name == sender_header) {
      envelope_.sender = in_.skip();
      check_length("first sender", envelope_.sender, longest_sender);
    } else if (name == streams_header) {
      read_struct(in_, in_.array(), envelope_.streams);
      if (envelope_.streams.count > max_streams_in_message)
        throw Error(ErrorCode::bad_message, concat("it holds more than ", max_streams_in_message, " streams"));
    } else if (name == retained_header) {
      read_struct(in_, in_.array(), envelope_.retained);
    } else {
      in_.skip();
    }
  }
  header_map_ = {start, in_.rest().data()};
}

void EnvelopeReader::forget_headers() {
  header_map_ = envelope_.traceparent = envelope_.headers = envelope_.sender = envelope_.returned = {};
  envelope_.streams = {};
  envelope_.retained = {};
}

void MessageReader::next() {
  detail::Reader in(rest_);
  std::size_t count = in.array();
  in.natural();
  if (Route route; !in.skip_nil()) read_fields(in, in.array(), route.fields());
  in.natural();
  in.natural();
  type_ = in.bytes();
  body_ = in.bytes();
  rest_ = in.rest();
  for (; count > required_fields; --count) {
    detail::Reader more(rest_);  // Not `in`, which could then not stay in registers.
    more.skip(max_nesting + 2);  // A header may nest in full, even in a field of a struct in the map.
    rest_ = more.rest();
  }
}

detail::Buffer encode_failure(const Error& error) {
  const bool refusal = !error.refusal_code().empty() || !error.refusal_text().empty();
  detail::Buffer body;
  detail::Writer out(body);
  const auto put = [&](std::string_view key, std::string_view value) {
    out.text(key);
    out.text(cut(value));
  };
  out.map(refusal ? 5 : 3);
  put("code", to_string(error.code()));
  put("text", error.what());
  out.text("may_have_run");
  out.boolean(error.may_have_run());
  if (refusal) {
    put("refusal_code", error.refusal_code());
    put("refusal_text", error.refusal_text());
  }
  return body;
}

Error decode_failure(std::string_view body) {
  ErrorCode code = ErrorCode::handler_failed;  // Also for a code from a later version.
  std::string text;
  std::string_view refusal_code;
  std::string_view refusal_text;
  bool may_have_run = true;
  detail::Reader in(body);
  for (std::size_t left = in.map(); left > 0; --left) {
    const std::string_view key = in.bytes();
    if (key == "code") {
      code = parse_error_code(in.bytes()).value_or(code);
    } else if (key == "text") {
      text = cut(in.bytes());
    } else if (key == "may_have_run") {
      may_have_run = in.boolean();
    } else if (key == "refusal_code") {
      refusal_code = cut(in.bytes());
    } else if (key == "refusal_text") {
      refusal_text = cut(in.bytes());
    } else {
      in.skip();
    }
  }
  if (code == ErrorCode::refused) return Refusal(refusal_code, refusal_text).reworded(text, may_have_run);
  return {code, text, may_have_run};
}

}  // namespace askbus::wire
