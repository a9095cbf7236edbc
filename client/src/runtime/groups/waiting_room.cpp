#include "runtime/groups/waiting_room.hpp"

#include "runtime/groups/roster.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {

void WaitingRoom::add(std::shared_ptr<const Roster> roster, std::size_t bytes, Release release) {
  {
    const std::scoped_lock lock(mutex_);
    ++count_;
    bytes_ += bytes;
    entries_.push_back({std::move(roster), bytes, std::move(release)});
  }
  move_up();
}

void WaitingRoom::keep_until_released(std::shared_ptr<void> token) {
  if (!empty()) add(nullptr, 0, [token = std::move(token)] {});
}

void WaitingRoom::move_up() {
  if (const std::scoped_lock lock(mutex_); !head_can_go() || std::exchange(moving_, true)) return;
  run_on(*runtime_->engine().system_thread(), [self = shared_from_this()] { self->release_head(); });
}

Pressure WaitingRoom::pressure() const {
  const EnvOptions& options = runtime_->options();
  return {.load = fraction_of(options.inbox_limit, count_, bytes_),
          .hard_load = fraction_of(options.hard_limit, count_, bytes_)};
}

void WaitingRoom::tell_when_room(const std::shared_ptr<Pending>& waiter) {
  if (const std::scoped_lock lock(mutex_); !has_room()) return waiters_.add(waiter);
  waiter->reply({});
}

void WaitingRoom::check_hard_limit() const {
  if (!empty() && pressure().hard_load >= 1) {
    throw Error(ErrorCode::overloaded, "too much is waiting for the brokers' list of members (hard_limit)");
  }
}

bool WaitingRoom::head_can_go() const {
  return !entries_.empty() && (!entries_.front().roster || entries_.front().roster->known());
}

// A bounded turn, since timers share the thread and senders may add as fast as it releases.
void WaitingRoom::release_head() {
  constexpr int entries_a_turn = 1024;
  std::unique_lock lock(mutex_);
  for (int count = 0; count < entries_a_turn && head_can_go(); ++count) {
    Entry entry = std::move(entries_.front());
    entries_.pop_front();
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
  try {
    std::exchange(entry.release, nullptr)();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is a dead letter too, and its sender has gone on
  }
  bytes_ -= entry.bytes;
  --count_;
}

}  // namespace askbus::detail
