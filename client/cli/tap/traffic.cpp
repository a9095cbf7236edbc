#include "tap/traffic.hpp"

#include "text.hpp"

#include "wire/streams.hpp"

namespace askbus::cli {

using wire::Kind;

void Traffic::take(std::uint64_t time_us, std::string_view frame) {
  const wire::Frame decoded = wire::decode_frame(frame);
  const auto* header = decoded.as<wire::SessionHeader>();
  if (header == nullptr || decoded.payload.empty() || !is_new(*header)) return;
  try {
    for (wire::EnvelopeReader reader(decoded.payload); reader.next();)
      reader->kind == Kind::piece ? take_piece(time_us, *header, *reader) : take_envelope(time_us, *header, *reader);
  } catch (const Error& why) {
    throw why.reworded(concat("from env ", quote(header->from), ": ", why.what()), false);
  }
}

bool Traffic::is_new(const wire::SessionHeader& header) {
  constexpr std::size_t most_runs = 256;
  Runs& runs = sessions_.put({header.from_incarnation, header.to_incarnation, header.token});
  const std::uint64_t number = header.sequence;
  if (const auto after = runs.upper_bound(number); after != runs.begin()) {
    std::uint64_t& last = std::prev(after)->second;
    if (number <= last) return false;
    if (number == last + 1) return last = number, true;
  }
  runs[number] = number;
  if (runs.size() > most_runs) runs.erase(runs.begin());
  return true;
}

// A message shows when it is whole. One whose start the tap has missed is forgotten in time.
void Traffic::take_piece(std::uint64_t time_us, const wire::SessionHeader& header, const wire::Envelope& envelope) {
  constexpr std::size_t overhead = 128;
  const wire::Piece piece = wire::Piece::read(envelope.body);
  if (piece.total > wire::max_frame_size(largest_max_message_size))
    throw Error(ErrorCode::bad_message, "its pieces add up to more than a message may");
  const Key key{header.from_incarnation, header.token, envelope.id};
  Unfinished& message = unfinished_.put(key, 0);
  unfinished_.add_weight(piece.bytes.size() + overhead);
  if (message.pieces.try_emplace(piece.offset, piece.bytes).second) message.bytes += piece.bytes.size();
  if (message.bytes < piece.total) return;

  std::string whole;
  whole.reserve(message.bytes);
  const std::size_t weight = message.bytes + (overhead * message.pieces.size());
  for (const auto& [offset, bytes] : std::exchange(message.pieces, {})) whole += bytes;
  unfinished_.erase(key, weight);
  for (wire::EnvelopeReader reader(whole); reader.next();) take_envelope(time_us, header, *reader);
}

void Traffic::pair(Event& event, const Ask& ask) {
  event.from.path = ask.sender;
  event.to.path = ask.target;
  if (!ask.type.empty()) event.type = ask.type;
  if (!ask.watches)
    event.latency_us = event.time_us - std::min(ask.time_us, event.time_us);  // A wall clock can step back.
}

void Traffic::take_envelope(std::uint64_t time_us, const wire::SessionHeader& header, const wire::Envelope& envelope) {
  const wire::Route& route = envelope.route;
  Event event{.time_us = time_us,
              .kind = to_string(envelope.kind),
              .from = {header.from, route.sender},
              .to = {header.to, route.target},
              .type = envelope.type,
              .id = envelope.id,
              .bytes = envelope.body.size(),
              .body = envelope.body,
              .traceparent = envelope.traceparent,
              .headers = envelope.headers};
  const Key asked{header.from_incarnation, header.to_incarnation, envelope.id};
  const Key answered{header.to_incarnation, header.from_incarnation, envelope.id};
  switch (envelope.kind) {
    case Kind::ask:
    case Kind::watch:
      asks_.put(asked, sizeof(Key) + sizeof(Ask) + route.sender.size() + route.target.size() + envelope.type.size()) = {
          time_us, std::string(route.sender), std::string(route.target), std::string(envelope.type),
          envelope.kind == Kind::watch};
      break;
    case Kind::reply:
    case Kind::error:
      if (const Ask* ask = asks_.find(answered)) {
        pair(event, *ask);
        std::swap(event.from.path, event.to.path);
      }
      note_streams(header, envelope, event);
      show_(event);
      return asks_.erase(answered);
    case Kind::cancel:
      event.reason = std::exchange(event.type, {});
      if (const Ask* ask = asks_.find(asked)) pair(event, *ask);
      break;
    case Kind::dead_letter:
    case Kind::pause:
    case Kind::resume: std::swap(event.from.path, event.to.path); break;  // Their target is in the env that speaks.
    case Kind::hold:
    case Kind::proceed:
    case Kind::invitation:
    case Kind::blocked:
    case Kind::credit: return;
    case Kind::item:
    case Kind::end:
    case Kind::drop: return take_stream_envelope(header, envelope, event);
    default: break;
  }
  note_streams(header, envelope, event);
  show_(event);
}

void Traffic::note_streams(const wire::SessionHeader& header, const wire::Envelope& envelope, const Event& event) {
  const std::size_t weight =
      sizeof(Key) + sizeof(Holder) + event.from.path.size() + event.to.path.size() + event.type.size();
  for (std::uint64_t index = 0; index < envelope.streams.count; ++index) {
    streams_.put({header.from_incarnation, header.to_incarnation, envelope.streams.first + index}, weight) = {
        event.id, std::string(event.from.path), std::string(event.to.path), std::string(event.type)};
  }
}

// It shows under the type and id of the message that held the stream, if that was seen.
void Traffic::take_stream_envelope(const wire::SessionHeader& header, const wire::Envelope& envelope, Event event) {
  const bool is_from_writer = envelope.kind != Kind::drop;
  const Key key = is_from_writer ? Key{header.from_incarnation, header.to_incarnation, envelope.id}
                                 : Key{header.to_incarnation, header.from_incarnation, envelope.id};
  const bool has_failed = envelope.kind == Kind::end && envelope.type == wire::failed_end;
  if (has_failed) event.reason = to_string(wire::decode_failure(envelope.body).code());
  if (envelope.kind != Kind::item) event.type = {};
  if (envelope.kind != Kind::item && !has_failed) {
    event.body = "";
    event.bytes = 0;
  }
  event.id = 0;
  if (const Holder* holder = streams_.find(key)) {
    event.id = holder->id;
    event.type = holder->type;
    event.from.path = is_from_writer ? holder->writer : holder->reader;
    event.to.path = is_from_writer ? holder->reader : holder->writer;
  }
  show_(event);
  if (envelope.kind == Kind::end) streams_.erase(key);
}

}  // namespace askbus::cli
