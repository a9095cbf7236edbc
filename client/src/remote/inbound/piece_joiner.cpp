#include "remote/inbound/piece_joiner.hpp"

#include <ranges>

#include "text.hpp"

namespace askbus::detail {

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
PieceJoiner::~PieceJoiner() {
  for (Unfinished& message : std::views::values(unfinished_)) release(message);
  admit_held();
}

std::optional<SharedBytes> PieceJoiner::take(const wire::Envelope& envelope) {
  const wire::Piece piece = wire::Piece::read(envelope.body);
  const auto found = unfinished_.find(envelope.id);
  Unfinished& message = found != unfinished_.end() ? found->second : start(envelope.id, piece.total);
  if (piece.offset != message.bytes.size() || piece.total != message.total)
    throw Error(ErrorCode::bad_message, "a piece does not follow the one before");
  if (message.granted == 0 && budget_.bytes >= 4 * budget_.usual)
    throw Error(ErrorCode::overloaded, concat("this env has ", format_size(budget_.bytes), " of unfinished messages"));

  // Not at once, since a total costs its sender nothing to claim.
  if (16 * (piece.offset + piece.bytes.size()) >= message.total) message.bytes.reserve(message.total);
  message.bytes.write(piece.bytes);
  budget_.bytes += piece.bytes.size();
  if (!piece.is_last()) {
    if (budget_.bytes < budget_.usual || message.granted > 0 || message.held || try_grant(message)) return std::nullopt;
    message.held = budget_.held.emplace(message.total - message.bytes.size(), std::pair(this, envelope.id));
    std::erase(admitted_, envelope.id);  // That word would now come behind the hold.
    send_control_({.kind = wire::Kind::hold, .id = envelope.id});
    return std::nullopt;
  }
  release(message);
  SharedBytes whole(std::move(message.bytes));
  unfinished_.erase(envelope.id);
  admit_held();
  return whole;
}

void PieceJoiner::review() {
  for (const std::uint64_t id : std::exchange(admitted_, {})) send_control_({.kind = wire::Kind::proceed, .id = id});
}

PieceJoiner::Unfinished& PieceJoiner::start(std::uint64_t id, std::size_t total) {
  if (total > wire::max_frame_size(budget_.largest_message))
    throw Error(ErrorCode::bad_message, "its pieces add up to more than a message may (max_message_size)");
  if (unfinished_.size() >= wire::max_unfinished)
    throw Error(ErrorCode::bad_message, concat("it has begun more than ", wire::max_unfinished, " messages in pieces"));
  return unfinished_[id] = {.total = total};
}

// A grant leaves as much as it takes, so that slow senders of large messages do not hold up the smaller ones.
bool PieceJoiner::try_grant(Unfinished& message) {
  const std::size_t rest = message.total - message.bytes.size();
  if (budget_.granted > 0 && budget_.granted + (2 * rest) > budget_.usual / 2) return false;
  budget_.granted += message.granted = rest;
  return true;
}

void PieceJoiner::release(Unfinished& message) {
  if (message.held) budget_.held.erase(*message.held);
  budget_.granted -= message.granted;
  budget_.bytes -= message.bytes.size();
}

void PieceJoiner::admit_held() {
  for (; !budget_.held.empty(); budget_.held.erase(budget_.held.begin())) {
    const auto [joiner, id] = budget_.held.begin()->second;
    Unfinished& message = joiner->unfinished_.at(id);
    if (budget_.bytes >= budget_.usual / 2 && !try_grant(message)) return;
    message.held.reset();
    joiner->admitted_.push_back(id);
    joiner->wake_();
  }
}

}  // namespace askbus::detail
