// What a session frame carries; docs/protocol.md is the reference.
#pragma once

#include <askbus/detail/buffer.hpp>
#include <askbus/detail/reader.hpp>
#include <askbus/error.hpp>

#include <cstdint>
#include <string_view>
#include <tuple>

namespace askbus::wire {

enum class Kind : std::uint8_t {
  send,
  ask,
  reply,
  error,        ///< Answers an ask or a watch. The body is a failure.
  cancel,       ///< Withdraws an ask or a watch. The type is the reason's code.
  dead_letter,  ///< `id` sends or stops came to nothing. The body is a failure.
  watch,        ///< Answered with a reply when the target has ended.
  stop,
  pause,       ///< Asks senders to the target to wait. The body is a Load.
  resume,      ///< Ends a pause.
  piece,       ///< Part of the envelopes that have this `id`. The body is a Piece.
  hold,        ///< There is no room yet for more pieces of `id`.
  proceed,     ///< Ends a hold.
  invitation,  ///< The body is an Invitation.
  // The rest are about the stream with this `id`. The first three come from its writer.
  item,
  blocked,  ///< It has used up its credit.
  end,      ///< The body is the StreamOffset that it has reached, or with the type `error` a failure.
  credit,   ///< The body is the StreamOffset up to which an item may begin.
  drop,     ///< Nobody will read any more of it.
};

/// "send", "ask", ...; "unknown" for a kind from a later version.
std::string_view to_string(Kind kind);

/// The endpoints at both ends. A target uid of 0 means whatever is at the path; a sender's path may be empty.
struct Route {
  std::string_view target;
  std::uint64_t target_uid = 0;
  std::string_view sender;
  std::uint64_t sender_uid = 0;

  auto fields() { return std::tie(target, target_uid, sender, sender_uid); }
};

/// The streams that a body holds. The one with the index `n` there has the id `first + n`.
struct StreamIds {
  std::uint64_t first = 0;
  std::uint64_t count = 0;

  auto fields() { return std::tie(first, count); }
};

/// Marks a publication that later subscribers get too.
struct Retained {
  std::uint64_t version = 0;    ///< 0 for one that they do not.
  std::uint64_t is_replay = 0;  ///< 1 if it is sent for a new subscription, so that its env may have had it.

  auto fields() { return std::tie(version, is_replay); }
};

struct Envelope {
  Kind kind = Kind::send;
  Route route;
  bool same_route = false;  ///< The route is that of the envelope before it in the frame, and is not written again.
  std::uint64_t id = 0;
  std::uint64_t time_left_ms = 0;  ///< 0 for no limit.
  std::string_view type;
  std::string_view body;

  // These go in its map of headers.
  std::string_view traceparent;
  std::string_view headers;  ///< The user's others: see headers.hpp.
  std::string_view sender;   ///< Of a forwarded message: the ref of its first sender, or nil.
  std::string_view
      returned;  ///< With an error or a dead letter: the messages that did not run, as Returned writes them.
  StreamIds streams;
  Retained retained;

  /// Never on the wire. An answer has no route, so this says which other mail it must stay behind: see flows.hpp.
  std::uint64_t flow = 0;
  bool is_for_service = false;  ///< Nor is this.

  [[nodiscard]] std::size_t load() const { return body.size() + returned.size() + headers.size() + sender.size(); }

  /// It is never written in more.
  [[nodiscard]] std::size_t most_bytes() const {
    constexpr std::size_t numbers_and_names = 192;
    return load() + route.target.size() + route.sender.size() + type.size() + traceparent.size() + numbers_and_names;
  }
};

/// A message on its way back to its sender.
struct Returned {
  std::uint64_t id = 0;
  std::string_view body;

  void write(detail::Buffer& run) const;

  /// Throws bad_message.
  static Returned read(detail::Reader& run);
};

void write_envelope(detail::Buffer& frame, const Envelope& envelope);

/// For one that write_envelope() has `encoded` with no route: writes its start with the route, and returns the rest.
std::string_view restate_route(detail::Buffer& frame, Route route, std::string_view encoded);

/// A stretch of encoded envelopes that are too large for one frame.
struct Piece {
  std::uint64_t offset = 0;
  std::uint64_t total = 0;
  std::string_view bytes;

  [[nodiscard]] bool is_last() const { return offset + bytes.size() == total; }

  /// As an envelope, whose last `following` bytes come after `bytes` and are left to the caller.
  void write(detail::Buffer& frame, std::uint64_t id, std::size_t following = 0) const;

  /// From the body. Throws bad_message, also if it is empty or does not lie within its total.
  static Piece read(std::string_view body);
};

/// Goes through the envelopes of one frame, in place.
class EnvelopeReader {
 public:
  explicit EnvelopeReader(std::string_view payload) : in_(payload) {}

  /// Moves to the next envelope, and returns false if there is none. Throws bad_message.
  bool next();

  const Envelope& operator*() const { return envelope_; }
  const Envelope* operator->() const { return &envelope_; }

  /// The current envelope, as it is encoded.
  [[nodiscard]] std::string_view current() const { return {start_, in_.rest().data()}; }

  /// Its map of headers, as it is encoded.
  [[nodiscard]] std::string_view header_map() const { return header_map_; }

  /// What follows it.
  [[nodiscard]] std::string_view rest() const { return in_.rest(); }

 private:
  detail::Reader read_route(detail::Reader in);
  void read_headers();
  void forget_headers();

  detail::Reader in_;
  const char* start_ = nullptr;
  std::string_view header_map_;
  Envelope envelope_;
};

/// Goes again through envelopes that an EnvelopeReader has accepted, for their messages alone.
class MessageReader {
 public:
  explicit MessageReader(std::string_view envelopes) : rest_(envelopes) {}

  /// There must be another.
  void next();

  [[nodiscard]] std::string_view type() const { return type_; }
  [[nodiscard]] std::string_view body() const { return body_; }
  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  std::string_view type_;
  std::string_view body_;
  std::string_view rest_;
};

/// The body of an error or a dead letter.
detail::Buffer encode_failure(const Error& error);
Error decode_failure(std::string_view body);

/// The body of a pause: how the target's inbox stands.
struct Load {
  std::uint64_t percent = 0;       ///< Of its limit.
  std::uint64_t hard_percent = 0;  ///< Of its hard limit.
  std::uint64_t progress = 0;      ///< Changes whenever it moves.
  std::uint64_t awaiting = 0;      ///< 1 while it takes no mail because it awaits an answer.

  auto fields() { return std::tie(percent, hard_percent, progress, awaiting); }
  bool operator==(const Load&) const = default;
};

}  // namespace askbus::wire
