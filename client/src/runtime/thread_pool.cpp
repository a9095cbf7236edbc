#include "runtime/thread_pool.hpp"

#include <algorithm>

#include "runtime/this_thread.hpp"

namespace askbus::detail {
namespace {

constexpr Duration stuck_after = std::chrono::microseconds(5);
constexpr std::uint64_t turns_between_rounds = 16;

// The counts that use it are hints for stealing, and guard nothing.
constexpr auto hint = std::memory_order_relaxed;

}  // namespace

ThreadPool::ThreadPool(std::size_t size) : workers_(size) {
  for (Worker& worker : workers_) worker.sightings.resize(size);
  try {
    for (std::size_t index = 0; index < size; ++index) threads_.emplace_back([this, index] { work(index); });
  } catch (...) {
    stop();
    throw;
  }
}

void ThreadPool::execute(Work work) {
  ThisThread& thread = this_thread();
  if (thread.pool == nullptr) ++thread.worker;  // Other threads deal their work round.
  Worker& worker = workers_[thread.worker % workers_.size()];
  std::unique_lock lock(worker.mutex);
  if (worker.closed) {
    lock.unlock();
    while (work->run()) {
    }
    return;
  }
  worker.queue.push_back(std::move(work));
  ++worker.queued;
  lock.unlock();
  wake_one();
}

void ThreadPool::stop() {
  {
    const std::scoped_lock lock(sleep_mutex_);
    stopping_ = true;
  }
  woken_.notify_all();
  threads_.clear();
}

void ThreadPool::work(std::size_t index) {
  this_thread() = {.may_block = false, .pool = this, .worker = index};
  Worker& self = workers_[index];
  for (Work work = search(self); work;) {
    const std::uint64_t turn = self.turns.load(hint) + 1;
    self.turns.store(turn, hint);
    const bool again = work->run();
    // Work that is queued behind a blocked handler must not wait until another worker runs out of its own.
    Work next = again || turn % turns_between_rounds == 0 ? steal(self, true) : nullptr;
    if (!next) next = pop(self);
    if (again && !next) continue;
    if (again) execute(std::move(work));
    work = nullptr;
    work = next ? std::move(next) : search(self);
  }
}

ThreadPool::Work ThreadPool::search(Worker& self) {
  Work work;
  const auto find = [&] { return (work = pop(self)) || (work = steal(self, false)); };
  Patience& patience = this_thread().patience;
  self.idle.store(true, hint);
  ++searching_;
  while (!find() && !patience.look(find)) {
    if (!sleep(self)) return nullptr;
    patience.woke();
  }
  self.idle.store(false, hint);
  // While this worker searched, nobody was woken for other work.
  if (--searching_ == 0 && any_queued()) wake_one();
  return work;
}

bool ThreadPool::sleep(Worker& self) {
  std::unique_lock lock(sleep_mutex_);
  ++sleeping_;
  --searching_;
  // execute() counts its work and then reads these two, so either it wakes this worker or this worker sees the work.
  if (!any_queued()) woken_.wait(lock, [this] { return wake_ups_ > 0 || stopping_; });
  if (wake_ups_ > 0) {
    --wake_ups_;
    return true;
  }
  --sleeping_;
  if (stopping_) {
    const std::scoped_lock queue_lock(self.mutex);
    self.closed = self.queue.empty();
    if (self.closed) return false;
  }
  ++searching_;
  lock.unlock();
  std::this_thread::yield();
  return true;
}

ThreadPool::Work ThreadPool::steal(Worker& self, bool only_if_stuck) {
  for (std::size_t index = 0; index < workers_.size(); ++index) {
    Worker& other = workers_[index];
    const std::size_t queued = &other == &self ? 0 : other.queued.load(hint);
    if (queued == 0) continue;
    const TimePoint now = std::chrono::steady_clock::now();
    Sighting& last = self.sightings[index];
    if (const std::uint64_t turns = other.turns.load(hint); turns != last.turns) last = {.turns = turns, .at = now};
    if (now - last.at >= stuck_after || (!only_if_stuck && (queued > 1 || other.idle.load(hint)))) {
      if (Work work = pop(other)) return work;
    }
  }
  return nullptr;
}

ThreadPool::Work ThreadPool::pop(Worker& worker) {
  if (worker.queued.load(hint) == 0) return nullptr;
  const std::scoped_lock lock(worker.mutex);
  if (worker.queue.empty()) return nullptr;
  Work work = std::move(worker.queue.front());
  worker.queue.pop_front();
  worker.queued.store(worker.queue.size(), hint);
  return work;
}

bool ThreadPool::any_queued() const {
  return std::ranges::any_of(workers_, [](const Worker& worker) { return worker.queued > 0; });
}

void ThreadPool::wake_one() {
  if (searching_ > 0 || sleeping_ == 0) return;
  {
    const std::scoped_lock lock(sleep_mutex_);
    if (searching_ > 0 || sleeping_ == 0) return;
    --sleeping_;
    ++searching_;
    ++wake_ups_;
  }
  woken_.notify_one();
}

}  // namespace askbus::detail
