#include "remote/inbound/piece_joiner.hpp"

#include <ranges>

#include "text.hpp"

namespace askbus::detail {
namespace {

/// Such a message would be whole before a hold reached its sender.
constexpr std::size_t largest_unreserved = 256 * kib;

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
PieceJoiner::~PieceJoiner() {
  for (Unfinished& message : std::views::values(unfinished_)) release(message);
  admit_waiting();
}

std::optional<SharedBytes> PieceJoiner::take(const wire::Envelope& envelope) {
  const wire::Piece piece = wire::Piece::read(envelope.body);
  const auto found = unfinished_.find(envelope.id);
  Unfinished& message = found != unfinished_.end() ? found->second : start(envelope.id, piece.total);
  if (piece.offset != message.bytes.size() || piece.total != message.total)
    throw Error(ErrorCode::bad_message, "a piece does not follow the one before");
  if (!message.reserved && budget_.unreserved + piece.bytes.size() > most_unreserved) {
    throw Error(ErrorCode::overloaded, concat("this env has ", format_size(most_unreserved),
                                              " of unfinished messages that it had no room for"));
  }
  if (message.reserved) message.bytes.reserve(message.total);
  message.bytes.write(piece.bytes);
  if (!message.reserved) budget_.unreserved += piece.bytes.size();
  if (!piece.is_last()) return std::nullopt;

  release(message);
  SharedBytes whole(std::move(message.bytes));
  unfinished_.erase(envelope.id);
  admit_waiting();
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
  Unfinished& message = unfinished_[id] = {.total = total};
  if (total <= largest_unreserved || (budget_.waiting.empty() && try_reserve(message))) return message;
  message.waiting = budget_.waiting.insert(budget_.waiting.end(), {this, id});
  send_control_({.kind = wire::Kind::hold, .id = id});
  return message;
}

bool PieceJoiner::try_reserve(Unfinished& message) {
  if (budget_.reserved > 0 && budget_.reserved + message.total > budget_.most_reserved) return false;
  budget_.reserved += message.total;
  budget_.unreserved -= message.bytes.size();
  message.reserved = true;
  return true;
}

void PieceJoiner::release(Unfinished& message) {
  if (message.waiting) budget_.waiting.erase(*message.waiting);
  message.reserved ? budget_.reserved -= message.total : budget_.unreserved -= message.bytes.size();
}

void PieceJoiner::admit_waiting() {
  for (; !budget_.waiting.empty(); budget_.waiting.pop_front()) {
    const auto [joiner, id] = budget_.waiting.front();
    Unfinished& message = joiner->unfinished_.at(id);
    if (!try_reserve(message)) return;
    message.waiting.reset();
    joiner->admitted_.push_back(id);
    joiner->wake_();
  }
}

}  // namespace askbus::detail
