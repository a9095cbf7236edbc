#include "exec/thread_pool.hpp"

#include <algorithm>

#include "exec/this_thread.hpp"
#include "exec/work_batch.hpp"
#include "thread.hpp"

namespace askbus::detail {
namespace {

/// Moving two endpoints that talk to two cores costs more than it gains, unless turns are about this long.
constexpr Duration stuck_after = std::chrono::microseconds(100);
constexpr Duration longest_doze = std::chrono::microseconds(400);
constexpr std::uint64_t turns_between_rounds = 32;

}  // namespace

ThreadPool::ThreadPool(std::size_t size, IdleHook* idle_hook) : idle_hook_(idle_hook), workers_(size) {
  for (Worker& worker : workers_) worker.seen.resize(size);
  if (idle_hook_ != nullptr) {
    idle_hook_->on_watch_ended = [this] {
      const std::scoped_lock lock(sleep_mutex_);
      resume_watch();
    };
  }
  threads_.reserve(size);
  try {
    for (std::size_t index = 0; index < size; ++index) threads_.push_back(start_thread([this, index] { work(index); }));
  } catch (...) {
    end(drained_);
    throw;
  }
}

void ThreadPool::execute(Work work) {
  if (!WorkBatch::take(*this, work)) execute_all({&work, 1});
}

void ThreadPool::execute_all(std::span<Work> works) {
  ThisThread& thread = this_thread();
  const bool own = thread.pool == this;
  if (thread.pool == nullptr) ++thread.worker;  // Other threads deal their work round.
  Worker& worker = workers_[own ? thread.worker : thread.worker % workers_.size()];
  std::unique_lock lock(worker.lock);
  if (worker.closed) {
    lock.unlock();
    for (Work& work : works) {
      while (work->run()) {
      }
      work = nullptr;
    }
    return;
  }
  const bool kept = own && worker.queue.empty() && works.size() == 1;
  std::ranges::move(works, std::back_inserter(worker.queue));
  worker.queued += works.size();
  if (!kept && !worker.offers.get()) worker.offers.set(true);
  lock.unlock();
  if (watch_ < (kept ? Watch::kept : Watch::all)) wake_one();
}

void ThreadPool::stop() { end(stopping_); }

void ThreadPool::end(bool& flag) {
  {
    const std::scoped_lock lock(sleep_mutex_);
    flag = true;
    rouse_all();
  }
  wake_one();  // To see whether all is done.
  threads_.clear();
}

void ThreadPool::work(std::size_t index) {
  Spares spares;
  this_thread() = {.may_block = false, .pool = this, .worker = index};
  const Scoped with_spares(this_thread().spares, &spares);
  Worker& self = workers_[index];
  std::uint64_t next_round = turns_between_rounds;
  for (Work work = search(self); work;) {
    ++self.turns;
    if (!work->run()) work = nullptr;  // Before it takes more, as users' destructors may block.
    const bool is_round = work || self.turns.get() >= next_round;
    if (is_round && idle_hook_ != nullptr) this_thread().idle.between_turns(*idle_hook_);

    // What is queued behind a blocked handler must not wait until another worker runs out of its own.
    Work next;
    if (is_round) {
      next = steal_from_stuck(self);
      next_round = self.turns.get() + (next ? 2 : turns_between_rounds);
    }
    if (!next) next = pop(self);
    this_thread().carried_time.pass_on(next && !is_round);
    if (work && !next) continue;
    if (work) execute(std::move(work));
    if (!next) next = take_offer();
    if (!next) spares = {};
    work = next ? std::move(next) : search(self);
  }
}

ThreadPool::Work ThreadPool::search(Worker& self) {
  Work work;
  const auto find = [&] { return (work = pop(self)) || (work = take_offer()) || (work = steal_from_stuck(self)); };
  ++self.searches;
  ++searching_;
  self.doze = stuck_after;
  for (Rest last = linger(self) ? Rest::woken : Rest::dozed; !work;) {
    if (last == Rest::dozed) {
      work = steal_from_stuck(self);
      if (work || (self.others != Others::keep_up && find())) break;
    } else if (find() || spin(self, find)) {
      break;
    }
    last = rest(self);
    if (last == Rest::closed) return nullptr;
    if (last == Rest::woken) this_thread().idle.woke();
  }
  // While this worker searched, nobody was woken for other work.
  if (--searching_ == 0 && watch_ != Watch::all && survey() != Queued::nothing) wake_one();
  return work;
}

// Returns false if another worker is spinning, and so will take what comes.
bool ThreadPool::linger(Worker& self) {
  IdleStrategy& idle = this_thread().idle;
  if (idle_hook_ == nullptr || !idle.should_linger()) return true;
  if (spinning_.exchange(true)) {
    self.others = Others::keep_up;
    self.seen_at = std::chrono::steady_clock::now();
    return false;
  }
  idle.linger();
  spinning_ = false;
  return true;
}

// One at a time. More would only take the cores from each other, and from libzmq.
bool ThreadPool::spin(Worker& self, const std::function<bool()>& find) {
  if (idle_hook_ != nullptr && spinning_.exchange(true)) {
    this_thread().idle.skip_spin();
    self.others = Others::keep_up;
    return false;
  }
  const bool found = idle_hook_ != nullptr && this_thread().idle.spin(*idle_hook_, IdleHook::Caller::idle_worker, find);
  spinning_ = false;
  if (!found) self.others = std::min(self.others, Others::move);
  return found;
}

ThreadPool::Rest ThreadPool::rest(Worker& self) {
  std::unique_lock lock(sleep_mutex_);
  const bool is_last = sleeping_ + 1 == workers_.size();
  const bool may_watch = watch_ == Watch::none;
  Watch mine = may_watch ? watch_for(self.others, is_last) : Watch::none;
  self.others = Others::rest;

  // The watch begins before the search ends, and ends after the next begins. In a gap, a busy worker would wake this
  // one. execute() reads all three after a queue's lock, so either it wakes a worker or this one sees the work.
  if (mine != Watch::none) watch_ = mine;
  if (is_last && watch_ == Watch::all) watch_ = Watch::kept;
  ++sleeping_;
  --searching_;
  const Queued queued = survey();
  if (may_watch && mine == Watch::none && queued == Queued::kept) watch_ = mine = Watch::kept;

  // They leave together, since one that is still running may need another.
  if (stopping_ && is_last && queued == Queued::nothing) {
    drained_ = true;
    rouse_all();
  }
  const bool takes_offer = queued == Queued::on_offer && mine != Watch::all;
  if (!takes_offer && mine != Watch::none) doze(self, lock);
  Sentry* const sentry = !takes_offer && mine == Watch::none ? sleep(lock) : nullptr;
  const Rest outcome = get_up(self, takes_offer || sentry != nullptr);
  if (mine != Watch::none) watch_ = Watch::none;
  if (sentry == nullptr) return outcome;
  lock.unlock();
  sentry->serve();  // As a searcher, so that no other is woken for what it finds.
  sentry->give_back();
  // The heartbeats of a thousand links are dense, and not worth spinning for.
  if (survey() == Queued::nothing) this_thread().idle.go_on();
  return outcome;
}

// Returns the place where it has slept, if that was a sentry's.
Sentry* ThreadPool::sleep(std::unique_lock<std::mutex>& lock) {
  Sentry* const sentry =
      idle_hook_ != nullptr && !called() ? idle_hook_->take_sentry(IdleHook::Caller::idle_worker) : nullptr;
  if (sentry == nullptr) {
    woken_.wait(lock, [this] { return called(); });
    return nullptr;
  }
  sentry_ = sentry;
  lock.unlock();
  sentry->sleep();
  lock.lock();
  sentry_ = nullptr;
  return sentry;
}

// Busy workers may get stuck, so one sleeper only dozes. If they keep up, it leaves even what is on offer to them.
ThreadPool::Watch ThreadPool::watch_for(Others others, bool is_last) {
  if (others == Others::rest) return Watch::none;
  return others == Others::keep_up && !is_last ? Watch::all : Watch::kept;
}

// A timed wake-up takes a core from a thread that is handling a message, so there are none while the hook keeps watch.
void ThreadPool::doze(Worker& self, std::unique_lock<std::mutex>& lock) {
  if (idle_hook_ != nullptr && idle_hook_->watches_workers() && !called()) {
    watch_suspended_ = true;
    watch_resumed_.wait(lock, [this] { return !watch_suspended_; });
    self.doze = stuck_after;
  } else {
    woken_.wait_for(lock, std::exchange(self.doze, std::min(2 * self.doze, longest_doze)), [this] { return called(); });
  }
}

// Under the sleep mutex.
void ThreadPool::resume_watch() {
  if (std::exchange(watch_suspended_, false)) watch_resumed_.notify_one();
}

// Under the sleep mutex.
void ThreadPool::rouse_all() {
  resume_watch();
  if (sentry_ != nullptr) std::exchange(sentry_, nullptr)->interrupt();
  woken_.notify_all();
}

// Under the sleep mutex.
ThreadPool::Rest ThreadPool::get_up(Worker& self, bool for_an_offer) {
  if (wake_ups_ > 0) {
    --wake_ups_;
    return Rest::woken;
  }
  if (drained_) {
    const std::scoped_lock lock(self.lock);
    self.closed = self.queue.empty();
  }
  if (!self.closed) ++searching_;
  --sleeping_;
  if (self.closed) return Rest::closed;
  return for_an_offer || drained_ ? Rest::woken : Rest::dozed;
}

ThreadPool::Work ThreadPool::take_offer() {
  for (Worker& other : workers_) {
    if (Work work = other.offers.get() ? pop(other) : nullptr) return work;
  }
  return nullptr;
}

ThreadPool::Work ThreadPool::steal_from_stuck(Worker& self) {
  const TimePoint now = std::chrono::steady_clock::now();
  if (now - self.seen_at < stuck_after) return nullptr;
  self.others = Others::rest;
  const auto periods = static_cast<std::uint64_t>((now - self.seen_at) / stuck_after);
  for (std::size_t left = workers_.size(); left > 0; --left) {
    const std::size_t index = ++self.last_seen % workers_.size();  // So that each of several gets its turn.
    Worker& other = workers_[index];
    if (&other == &self) continue;
    const Progress before = std::exchange(self.seen[index], {other.turns.get(), other.searches.get()});
    const Progress& after = self.seen[index];
    if (after.turns - before.turns >= periods) self.others = std::max(self.others, Others::move);
    if (after.searches - before.searches >= periods) self.others = Others::keep_up;
    if (Work work = after.turns == before.turns ? pop(other) : nullptr) return work;
  }
  self.seen_at = now;
  return nullptr;
}

ThreadPool::Work ThreadPool::pop(Worker& worker) {
  if (worker.queued.get() == 0) return nullptr;
  const std::scoped_lock lock(worker.lock);
  if (worker.queue.empty()) return nullptr;
  Work work = std::move(worker.queue.front());
  worker.queue.pop_front();
  worker.queued -= 1;
  if (worker.queue.empty() && worker.offers.get()) worker.offers.set(false);
  return work;
}

ThreadPool::Queued ThreadPool::survey() {
  Queued found = Queued::nothing;
  for (Worker& worker : workers_) {
    const std::scoped_lock lock(worker.lock);
    if (worker.offers.get()) return Queued::on_offer;
    if (!worker.queue.empty()) found = Queued::kept;
  }
  return found;
}

void ThreadPool::wake_one() {
  if (searching_ > 0 || sleeping_ == 0) return;
  {
    const std::scoped_lock lock(sleep_mutex_);
    if (searching_ > 0 || sleeping_ == 0) return;
    // The sentry and a suspended watcher do not hear the notice below, and are the last to be called.
    const std::size_t apart = (sentry_ != nullptr ? 1 : 0) + (watch_suspended_ ? 1 : 0);
    if (--sleeping_ < apart) sentry_ != nullptr ? std::exchange(sentry_, nullptr)->interrupt() : resume_watch();
    ++searching_;
    ++wake_ups_;
  }
  woken_.notify_one();
}

}  // namespace askbus::detail
