#include "runtime/groups/waiting_room.hpp"

#include "runtime/backpressure.hpp"
#include "runtime/runtime.hpp"
#include "runtime/this_thread.hpp"

namespace askbus::detail {

void WaitingRoom::add(std::deque<Entry>& queue, Entry entry, bool at_front) {
  {
    const std::scoped_lock lock(mutex_);
    ++count_;
    bytes_ += entry.bytes;
    queue.insert(at_front ? queue.begin() : queue.end(), std::move(entry));
  }
  move_up();
}

void WaitingRoom::keep_until_released(std::shared_ptr<void> token) {
  if (!empty()) add({.is_ready = [] { return true; }, .release = [token = std::move(token)] {}});
}

void WaitingRoom::move_up() {
  if (const std::scoped_lock lock(mutex_); !head_can_go() || std::exchange(moving_, true)) return;
  run_on(*runtime_->engine().system_thread(), [self = shared_from_this()] { self->release_head(); });
}

Pressure WaitingRoom::pressure() const {
  const EnvOptions& options = runtime_->options();
  return {.load = fraction_of(options.inbox_limit, count_, bytes_),
          .hard_load = fraction_of(options.hard_limit, count_, bytes_),
          .progress = released_};
}

void WaitingRoom::tell_when_room(const std::shared_ptr<Pending>& waiter) {
  if (const std::scoped_lock lock(mutex_); !has_room()) return waiters_.add(waiter);
  waiter->reply({});
}

void WaitingRoom::check_hard_limit(std::size_t bytes) const {
  if (!empty() && pressure().hard_load >= 1 && !passes_hard_limit(bytes)) {
    throw Error(ErrorCode::overloaded, "too much is waiting for the brokers' list of members (hard_limit)");
  }
}

bool WaitingRoom::head_can_go() {
  if (first_queue().empty()) return false;
  const Entry& head = first_queue().front();
  if (head.is_ready()) return true;
  if (head.deadline != never && std::exchange(alarm_, head.deadline) != head.deadline) {
    run_at(runtime_->engine(), alarm_, [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->move_up();
    });
  }
  return false;
}

// A bounded turn, since timers share the thread and senders may add as fast as it releases.
void WaitingRoom::release_head() {
  constexpr int entries_a_turn = 1024;
  std::unique_lock lock(mutex_);
  for (int count = 0; count < entries_a_turn && head_can_go(); ++count) {
    Entry entry = std::move(first_queue().front());
    first_queue().pop_front();
    lock.unlock();
    release(std::move(entry));
    lock.lock();
  }
  moving_ = false;
  const auto waiters = head_can_go() || !has_room() ? std::vector<std::shared_ptr<Pending>>() : waiters_.take();
  lock.unlock();
  for (const auto& waiter : waiters) waiter->reply({});
  move_up();
}

void WaitingRoom::release(Entry entry) {
  const Scoped accepted(this_thread().passing_on, true);
  try {
    entry.release();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is a dead letter too, and its sender has gone on
  }
  bytes_ -= std::exchange(entry, {}).bytes;
  ++released_;
  --count_;
}

}  // namespace askbus::detail
