#include "ask/backpressure.hpp"

#include "ask/runtime.hpp"
#include "exec/stall_detector.hpp"

namespace askbus::detail {

std::optional<Error> wait_for_room(const std::shared_ptr<Recipient>& target, const Pending* ask,
                                   const Payload* message) {
  const Runtime& runtime = target->runtime();
  const Duration limit = runtime.options().send_timeout;
  const Duration between_looks = std::min<Duration>(limit / 4, std::chrono::milliseconds(100));
  const TimePoint began = runtime.now();
  StallDetector stall(target->pressure().progress, began);

  while (!target->has_room() && !runtime.shutting_down() && (ask == nullptr || !ask->done())) {
    const TimePoint now = runtime.now();
    stall.sample(target->pressure().progress, now);
    if (message != nullptr && now - began >= between_looks && target->may_await_mail() && size_of(*message) <= kib)
      break;
    if (stall.stalled_for(now) >= limit) return has_not_moved(runtime.options());
    const auto waiter = make_promise(target, {}, forever);
    target->tell_when_room(waiter);
    waiter->wait(between_looks);
  }
  return std::nullopt;
}

Error has_not_moved(const EnvOptions& options) {
  return {ErrorCode::overloaded,
          concat("it is full, and has not moved for ", format_duration(options.send_timeout), " (send_timeout)")};
}

bool passes_hard_limit(std::size_t bytes) {
  const CurrentTurn& turn = current_turn();
  if (bytes < 64 * kib || turn.trying) return false;
  return turn.passing_on || (turn.sender != nullptr ? turn.sender->would_give_way() : this_thread().may_block);
}

void slow_down_for(const std::shared_ptr<Recipient>& target, double overdraft) {
  if (current_turn().trying) return;
  if (waits_for_room()) wait_for_room(target, nullptr);
  if (LocalSender* const sender = current_turn().sender) sender->overdrew(target, overdraft);
}

}  // namespace askbus::detail
