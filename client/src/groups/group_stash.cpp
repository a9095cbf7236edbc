#include "groups/group_stash.hpp"

#include "ask/backpressure.hpp"
#include "ask/runtime.hpp"

namespace askbus::detail {

void GroupStash::add(PendingQueue<Entry>& queue, Entry entry, bool at_front) {
  {
    const std::scoped_lock lock(mutex_);
    ++count_;
    at_front ? queue.push_front(std::move(entry)) : queue.push_back(std::move(entry));
  }
  move_up();
}

void GroupStash::hold_until_released(Gate::Holder gate) {
  if (!empty()) add({.is_ready = [] { return true; }, .release = [gate = std::move(gate)] {}});
}

void GroupStash::move_up() {
  if (const std::scoped_lock lock(mutex_); !head_can_go() || std::exchange(moving_, true)) return;
  run_on(*runtime_->engine().system_thread(), [self = shared_from_this()] { self->release_head(); });
}

Pressure GroupStash::pressure() const {
  const EnvOptions& options = runtime_->options();
  const std::size_t bytes = returned_.bytes() + entries_.bytes();
  return {.load = fraction_of(options.inbox_limit, count_, bytes),
          .hard_load = fraction_of(options.hard_limit, count_, bytes),
          .progress = released_};
}

void GroupStash::tell_when_room(const std::shared_ptr<Pending>& waiter) {
  if (const std::scoped_lock lock(mutex_); !has_room()) return waiters_.add(waiter);
  waiter->reply({});
}

void GroupStash::check_hard_limit(std::size_t bytes) const {
  if (!empty() && pressure().hard_load >= 1 && !passes_hard_limit(bytes)) {
    throw Error(ErrorCode::overloaded, "too much is waiting for the brokers' list of members (hard_limit)");
  }
}

bool GroupStash::head_can_go() {
  if (first_queue().empty()) return false;
  const Entry& head = first_queue().entries().front();
  if (head.is_ready()) return true;
  if (head.deadline != never && std::exchange(timer_, head.deadline) != head.deadline) {
    run_at(runtime_->engine(), timer_, [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->move_up();
    });
  }
  return false;
}

// A bounded turn, since timers share the thread and senders may add as fast as it releases.
void GroupStash::release_head() {
  constexpr int entries_a_turn = 1024;
  std::unique_lock lock(mutex_);
  for (int count = 0; count < entries_a_turn && head_can_go(); ++count) {
    Entry entry = first_queue().pop_front();
    lock.unlock();
    release(std::move(entry));
    lock.lock();
  }
  moving_ = false;
  const auto waiters = head_can_go() || !has_room() ? std::vector<std::shared_ptr<Pending>>() : waiters_.take();
  lock.unlock();
  wake_all(waiters);
  move_up();
}

void GroupStash::release(Entry entry) {
  const Scoped accepted(current_turn().passing_on, true);
  try {
    entry.release();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is a dead letter too, and its sender has gone on
  }
  entry = {};
  ++released_;
  --count_;
}

}  // namespace askbus::detail
