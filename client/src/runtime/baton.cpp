#include "runtime/baton.hpp"

#include "runtime/this_thread.hpp"

namespace askbus::detail {

// NOLINTNEXTLINE(bugprone-exception-escape): as on the loop's own thread, that ends the process
Baton::Round Baton::borrow(TimePoint now, Borrower borrower) noexcept {
  if (loop_.get() == nullptr) return Round::none;
  if (borrower != Borrower::idle_worker) leave_idle_workers();
  const std::unique_lock lock(mutex_, std::try_to_lock);
  Loop* const loop = loop_.get();
  if (!lock || loop == nullptr) return Round::none;
  if (handed_back_) handed_back_ = false;

  ThisThread& thread = this_thread();
  const Scoped borrowing(thread.borrowed, this);
  const Scoped in_no_turn(thread.cell, nullptr);
  const Scoped with_no_message(thread.context, nullptr);
  const Scoped with_no_spares(thread.spares, nullptr);
  const Scoped not_trying(thread.trying, false);
  const Scoped never_blocking(thread.may_block, false);
  const Round round = loop->go_round_borrowed(now);
  if (!chores_.empty()) {
    offer(nullptr);
    loop->take_back();
  }
  return round;
}

// If the loop's own thread holds it, that reads the flag next. If another borrower does, the loop is served.
void Baton::hand_back() {
  handed_back_ = true;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && loop_.get() != nullptr) loop_.get()->take_back();
}

std::unique_lock<std::mutex> Baton::hold() {
  std::unique_lock lock(mutex_);
  for (const auto& chore : std::exchange(chores_, {})) chore();
  return lock;
}

void Baton::leave_idle_workers() {
  if (with_idle_workers_ && with_idle_workers_.exchange(false)) tell_();
}

}  // namespace askbus::detail
