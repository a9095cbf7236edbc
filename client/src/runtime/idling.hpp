// How a worker or a waiter serves its env's poll loop.
#pragma once

#include "runtime/baton.hpp"
#include "runtime/this_thread.hpp"

namespace askbus::detail {

/// Between turns, with no traffic, before a worker leaves the loop to its own thread.
inline constexpr int most_rounds_owed = 8;

/// Patience::look(), with a round of the loop at each look. A thread whose last piece of work was long leaves the
/// loop alone, since it would soon desert it again.
template <class Ready>
bool look_while_serving(Baton& baton, Baton::Borrower borrower, const Ready& ready) {
  ThisThread& thread = this_thread();
  bool borrowed = thread.rounds_owed > 0;
  const bool found = thread.patience.look([&](TimePoint now) {
    if (ready()) return true;
    if (thread.patience.last_absence() < Baton::longest_absence) {
      borrowed = baton.borrow(now, borrower) != Baton::Round::none || borrowed;
    } else if (std::exchange(borrowed, false)) {
      baton.hand_back();
    }
    return ready();
  });
  if (borrowed && !found) baton.hand_back();
  thread.rounds_owed = borrowed && found ? most_rounds_owed : 0;
  return found;
}

/// After a full turn. What it has sent so far leaves now, so that the other env works on that meanwhile.
inline void serve_between_turns(Baton& baton) {
  ThisThread& thread = this_thread();
  const TimePoint now = std::chrono::steady_clock::now();
  const bool too_long = thread.patience.drop_by(now) >= Baton::longest_absence;
  if (thread.rounds_owed == 0) return;
  const Baton::Round round = too_long ? Baton::Round::none : baton.borrow(now, Baton::Borrower::other);
  thread.rounds_owed =
      round == Baton::Round::busy ? most_rounds_owed : (round == Baton::Round::idle ? thread.rounds_owed - 1 : 0);
  if (thread.rounds_owed == 0) baton.hand_back();
}

}  // namespace askbus::detail
