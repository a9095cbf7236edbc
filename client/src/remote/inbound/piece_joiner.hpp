#pragma once

#include <functional>
#include <map>

#include "remote/inbound/shared_bytes.hpp"
#include "wire/envelope.hpp"

namespace askbus::detail {

/// Joins the pieces that come in one session. While its env has much that is unfinished, a message goes on only with a
/// grant for the rest, and until then its sender is told to hold it. It belongs to the poll loop.
class PieceJoiner {
 public:
  /// What all of an env's sessions share.
  struct Budget {
    std::size_t usual;  ///< Half as much again can be granted. Senders that heed their holds stay below four times it.
    std::size_t largest_message;
    std::size_t bytes = 0;
    std::size_t granted = 0;
    std::multimap<std::size_t, std::pair<PieceJoiner*, std::uint64_t>> held = {};  ///< By how much each lacked.
  };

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
    std::size_t granted = 0;
    std::optional<decltype(Budget::held)::iterator> held = {};
  };

  Unfinished& start(std::uint64_t id, std::size_t total);
  bool try_grant(Unfinished& message);
  void release(Unfinished& message);
  void admit_held();

  Budget& budget_;
  std::function<void(const wire::Envelope&)> send_control_;
  std::function<void()> wake_;
  std::map<std::uint64_t, Unfinished> unfinished_;
  std::vector<std::uint64_t> admitted_;
};

}  // namespace askbus::detail
