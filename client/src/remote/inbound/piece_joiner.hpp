#pragma once

#include <functional>
#include <list>
#include <map>

#include "remote/inbound/shared_bytes.hpp"
#include "wire/envelope.hpp"

namespace askbus::detail {

/// Joins the pieces that come in one session. A large message needs room in the env's budget, and until it has that its
/// sender is told to hold the rest. It belongs to the poll loop.
class PieceJoiner {
 public:
  /// What all of an env's sessions share.
  struct Budget {
    std::size_t most_reserved;  ///< One message always has room.
    std::size_t largest_message;
    std::size_t reserved = 0;
    std::size_t unreserved = 0;  ///< Of small messages, and what was on its way before a hold.
    std::list<std::pair<PieceJoiner*, std::uint64_t>> waiting = {};
  };

  /// Senders that keep to their windows stay far below it.
  static constexpr std::size_t most_unreserved = 256 * mib;

  /// `wake` is to have review() called, in this session's own turn.
  PieceJoiner(Budget& budget, std::function<void(const wire::Envelope&)> send_control, std::function<void()> wake)
      : budget_(budget), send_control_(std::move(send_control)), wake_(std::move(wake)) {}
  ~PieceJoiner();
  PieceJoiner(const PieceJoiner&) = delete;
  PieceJoiner& operator=(const PieceJoiner&) = delete;

  /// Returns the envelopes, with their last piece. Throws bad_message, or overloaded.
  std::optional<SharedBytes> take(const wire::Envelope& envelope);

  /// Ends the holds of the messages that have been given room.
  void review();

 private:
  struct Unfinished {
    std::size_t total = 0;
    wire::Buffer bytes = {};
    bool reserved = false;
    std::optional<decltype(Budget::waiting)::iterator> waiting = {};
  };

  Unfinished& start(std::uint64_t id, std::size_t total);
  bool try_reserve(Unfinished& message);
  void release(Unfinished& message);
  void admit_waiting();

  Budget& budget_;
  std::function<void(const wire::Envelope&)> send_control_;
  std::function<void()> wake_;
  std::map<std::uint64_t, Unfinished> unfinished_;
  std::vector<std::uint64_t> admitted_;
};

}  // namespace askbus::detail
