#include "runtime/backpressure.hpp"

#include "runtime/cell.hpp"
#include "runtime/runtime.hpp"
#include "runtime/this_thread.hpp"

namespace askbus::detail {
namespace {

/// A reentrant endpoint can be full of suspended handlers alone, and a small message may be what lets them finish.
bool may_be_awaited(Recipient& target, const Payload& message) {
  auto* const cell = dynamic_cast<Cell*>(&target);
  return cell != nullptr && cell->reentrant() && !cell->inbox().busy() && cell->pressure().hard_load < 0.5 &&
         size_of(message) <= kib;
}

}  // namespace

bool waits_for_room() { return this_thread().cell == nullptr && this_thread().may_block; }

std::optional<Error> wait_for_room(const std::shared_ptr<Recipient>& target, const Pending* ask,
                                   const Payload* message) {
  const Runtime& runtime = target->runtime();
  const Duration limit = runtime.options().send_timeout;
  const Duration between_looks = std::min<Duration>(limit / 4, std::chrono::milliseconds(100));
  std::uint64_t progress = target->pressure().progress;
  const TimePoint began = runtime.now();
  TimePoint moved = began;
  while (!target->has_room() && !runtime.shutting_down() && (ask == nullptr || !ask->done())) {
    const TimePoint now = runtime.now();
    if (const std::uint64_t latest = target->pressure().progress; std::exchange(progress, latest) != latest)
      moved = now;
    if (message != nullptr && now - began >= between_looks && may_be_awaited(*target, *message)) break;
    if (now - moved >= limit) {
      return Error(ErrorCode::overloaded,
                   concat("it is full, and has not moved for ", format_duration(limit), " (send_timeout)"));
    }
    const auto waiter = make_promise(target, {}, forever);
    target->tell_when_room(waiter);
    waiter->wait(between_looks);
  }
  return std::nullopt;
}

void hold_for(const std::shared_ptr<Recipient>& target, double overdraft) {
  Cell* const sender = this_thread().cell;
  if (sender != nullptr && sender != target.get() && !sender->told_to_stop())
    sender->hold().overdrew(target, overdraft);
}

bool passes_hard_limit(std::size_t bytes) {
  if (bytes < 64 * kib || this_thread().trying) return false;
  if (this_thread().passing_on) return true;
  Cell* const sender = this_thread().cell;
  return sender != nullptr ? !sender->hold().holds() && !sender->told_to_stop() : this_thread().may_block;
}

void slow_down_for(const std::shared_ptr<Recipient>& target, double overdraft) {
  if (this_thread().trying) return;
  if (waits_for_room()) {
    wait_for_room(target, nullptr);
  } else {
    hold_for(target, overdraft);
  }
}

}  // namespace askbus::detail
