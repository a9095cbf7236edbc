#include "wire/envelope.hpp"

#include <array>

#include "text.hpp"
#include "wire/fields.hpp"

namespace askbus::wire {
namespace {

using detail::Head;

constexpr std::size_t required_fields = 6;
constexpr std::string_view trace_header = "traceparent";
constexpr std::string_view returned_header = "returned";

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
  constexpr auto names =
      std::to_array<std::string_view>({"send", "ask", "reply", "error", "cancel", "dead_letter", "watch", "stop",
                                       "pause", "resume", "piece", "hold", "proceed", "invitation"});
  const auto index = static_cast<std::size_t>(kind);
  return index < names.size() ? names.at(index) : "unknown";
}

void write_envelope(detail::Buffer& frame, const Envelope& envelope) {
  detail::Writer out(frame);
  const std::size_t headers = (envelope.traceparent.empty() ? 0 : 1) + (envelope.returned.empty() ? 0 : 1);
  const Head fields = Head::array(required_fields + (headers == 0 ? 0 : 1));
  out.put(fields, Head::natural(static_cast<std::uint8_t>(envelope.kind)),
          envelope.same_route ? Head() : Head::array(std::tuple_size_v<decltype(Route().fields())>));
  if (!envelope.same_route) write_fields(out, Route(envelope.route).fields());
  out.put(Head::natural(envelope.id), Head::natural(envelope.time_left_ms), Head::text(envelope.type.size()),
          envelope.type, Head::binary(envelope.body.size()), envelope.body);
  if (headers == 0) return;
  out.map(headers);
  if (!envelope.traceparent.empty()) {
    out.text(trace_header);
    out.text(envelope.traceparent);
  }
  if (envelope.returned.empty()) return;
  out.text(returned_header);
  out.binary(envelope.returned);
}

void Piece::write(detail::Buffer& frame, std::uint64_t id) const {
  std::array<char, 32> storage{};
  detail::Buffer head(storage, storage.size());
  detail::Writer(head).put(Head::array(3), Head::natural(offset), Head::natural(total), Head::binary(bytes.size()));
  detail::Writer(frame).put(Head::array(required_fields), Head::natural(static_cast<std::uint8_t>(Kind::piece)), Head(),
                            Head::natural(id), Head::natural(0), Head::text(0),
                            Head::binary(head.size() + bytes.size()), head.view(), bytes);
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
  envelope_.traceparent = envelope_.returned = {};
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

void EnvelopeReader::read_headers() {
  if (in_.skip_nil()) return;
  for (std::size_t left = in_.map(); left > 0; --left) {
    const std::string_view name = in_.bytes();
    if (name == returned_header) {
      envelope_.returned = in_.bytes();
    } else if (name == trace_header) {
      envelope_.traceparent = in_.bytes();
      check_length(trace_header, envelope_.traceparent, max_name_length);
    } else {
      in_.skip();
    }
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
