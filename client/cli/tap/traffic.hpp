#pragma once

#include <array>
#include <functional>
#include <string>

#include "tap/event.hpp"
#include "tap/recent.hpp"
#include "wire/envelope.hpp"
#include "wire/frame.hpp"

namespace askbus::cli {

/// Turns tapped frames into events: it drops the frames that were resent, and pairs answers with their asks.
/// Its memory is bounded.
class Traffic {
 public:
  using Show = std::function<void(const Event&)>;

  explicit Traffic(Show show) : show_(std::move(show)) {}

  /// Throws bad_message, after showing the envelopes before the malformed one.
  void take(std::uint64_t time_us, std::string_view frame);

 private:
  /// The incarnations of a sender and a receiver, and a session's token or an ask's id.
  using Key = std::array<std::uint64_t, 3>;

  /// The frame numbers seen in a session, as runs from first to last. Frames can be lost on their way to the tap
  /// point, so a number below the highest may be new.
  using Runs = std::map<std::uint64_t, std::uint64_t>;

  struct Ask {
    std::uint64_t time_us = 0;
    std::string sender;
    std::string target;
    std::string type;
    bool watches = false;
  };

  /// The message that a stream came in, from its writer's side.
  struct Holder {
    std::uint64_t id = 0;
    std::string writer;
    std::string reader;
    std::string type;
  };

  /// Envelopes that come in pieces. Those too can be lost on their way to the tap point, and come late.
  struct Unfinished {
    std::map<std::uint64_t, std::string> pieces;  ///< By offset.
    std::uint64_t bytes = 0;
  };

  void take_piece(std::uint64_t time_us, const wire::SessionHeader& header, const wire::Envelope& envelope);
  void note_streams(const wire::SessionHeader& header, const wire::Envelope& envelope, const Event& event);
  void take_stream_envelope(const wire::SessionHeader& header, const wire::Envelope& envelope, Event event);
  static void pair(Event& event, const Ask& ask);
  bool is_new(const wire::SessionHeader& header);
  void take_envelope(std::uint64_t time_us, const wire::SessionHeader& header, const wire::Envelope& envelope);

  Show show_;
  Recent<Key, Runs> sessions_{50'000};
  Recent<Key, Ask> asks_{32 * mib};
  Recent<Key, Holder> streams_{32 * mib};          // By its writer, its reader and its id.
  Recent<Key, Unfinished> unfinished_{160 * mib};  // By a sender, its token and their id.
};

}  // namespace askbus::cli
