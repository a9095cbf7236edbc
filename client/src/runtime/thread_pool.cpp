#include "runtime/thread_pool.hpp"

#include <algorithm>

#include "runtime/idling.hpp"
#include "runtime/spare_ref.hpp"
#include "thread.hpp"

namespace askbus::detail {
namespace {

/// Moving a conversation to two cores costs more than it gains, unless its turns are about this long.
constexpr Duration stuck_after = std::chrono::microseconds(100);
constexpr Duration longest_doze = std::chrono::microseconds(400);
constexpr std::uint64_t turns_between_rounds = 32;

}  // namespace

ThreadPool::ThreadPool(std::size_t size, Baton& baton) : baton_(baton), workers_(size) {
  for (Worker& worker : workers_) worker.seen.resize(size);
  baton_.on_leaving_idle_workers([this] {
    const std::scoped_lock lock(sleep_mutex_);
    resume_watch();
  });
  threads_.reserve(size);
  try {
    for (std::size_t index = 0; index < size; ++index) threads_.push_back(start_thread([this, index] { work(index); }));
  } catch (...) {
    end(drained_);
    throw;
  }
}

void ThreadPool::execute(Work work) {
  ThisThread& thread = this_thread();
  const bool own = thread.pool == this;
  if (thread.pool == nullptr) ++thread.worker;  // Other threads deal their work round.
  Worker& worker = workers_[own ? thread.worker : thread.worker % workers_.size()];
  std::unique_lock lock(worker.lock);
  if (worker.closed) {
    lock.unlock();
    while (work->run()) {
    }
    return;
  }
  const bool kept = own && worker.queue.empty();
  worker.queue.push_back(std::move(work));
  ++worker.queued;
  if (!kept && !worker.offers.get()) worker.offers.set(true);
  lock.unlock();
  if (watch_ < (kept ? Watch::kept : Watch::all)) wake_one();
}

void ThreadPool::stop() { end(stopping_); }

void ThreadPool::end(bool& flag) {
  {
    const std::scoped_lock lock(sleep_mutex_);
    flag = true;
    resume_watch();
  }
  woken_.notify_all();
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
    if (work) serve_between_turns(baton_);

    // What is queued behind a blocked handler must not wait until another worker runs out of its own.
    Work next;
    if (work || self.turns.get() >= next_round) {
      next = relieve_the_stuck(self);
      next_round = self.turns.get() + (next ? 2 : turns_between_rounds);
    }
    if (!next) next = pop(self);
    if (work && !next) continue;
    if (work) execute(std::move(work));
    if (!next) next = take_offer();
    if (!next) spares = {};
    work = next ? std::move(next) : search(self);
  }
}

ThreadPool::Work ThreadPool::search(Worker& self) {
  Work work;
  const auto find = [&] { return (work = pop(self)) || (work = take_offer()) || (work = relieve_the_stuck(self)); };
  ++self.searches;
  ++searching_;
  self.doze = stuck_after;
  for (Rest last = let_a_stream_gather(self) ? Rest::woken : Rest::dozed; !work;) {
    if (last == Rest::dozed) {
      work = relieve_the_stuck(self);
      if (work || (self.others != Others::keep_up && find())) break;
    } else if (find() || look(self, find)) {
      break;
    }
    last = rest(self);
    if (last == Rest::closed) return nullptr;
    if (last == Rest::woken) this_thread().patience.woke();
  }
  // While this worker searched, nobody was woken for other work.
  if (--searching_ == 0 && watch_ != Watch::all && survey() != Queued::nothing) wake_one();
  return work;
}

// A worker that keeps up with another thread's stream of messages would take them one at a time, and each would cost
// both threads several cache misses. So it lets a few gather, unless someone may be waiting for what it does. Returns
// false if another worker is there to take them.
bool ThreadPool::let_a_stream_gather(Worker& self) {
  constexpr Duration moment = std::chrono::microseconds(20);
  ThisThread& thread = this_thread();
  if (std::exchange(thread.has_answered, false) || thread.rounds_owed > 0) return true;
  const TimePoint now = std::chrono::steady_clock::now();
  if (now - std::exchange(self.ran_dry, now) > 2 * moment || !thread.patience.may_yield(now)) return true;
  if (looking_.exchange(true)) return self.others = Others::keep_up, self.seen_at = now, false;
  while (self.ran_dry - now < moment) self.ran_dry = thread.patience.yield();
  thread.patience.drop_by(self.ran_dry);
  looking_ = false;
  return true;
}

// One at a time. More would only take the cores from each other, and from libzmq.
bool ThreadPool::look(Worker& self, const std::function<bool()>& find) {
  if (looking_.exchange(true)) {
    this_thread().patience.begin();
    self.others = Others::keep_up;
    return false;
  }
  const bool found = look_while_serving(baton_, Baton::Borrower::idle_worker, find);
  looking_ = false;
  if (!found) self.others = std::min(self.others, Others::move);
  return found;
}

ThreadPool::Rest ThreadPool::rest(Worker& self) {
  std::unique_lock lock(sleep_mutex_);
  const Others others = std::exchange(self.others, Others::rest);
  const bool all_rest = sleeping_ + 1 == workers_.size();
  const bool may_watch = watch_ == Watch::none;
  const bool leaves_offers = may_watch && others == Others::keep_up && !all_rest;
  // The watch begins before the search ends, and ends after the next begins. In a gap, a busy worker would wake this
  // one.
  bool watches = may_watch && others != Others::rest;
  if (watches) watch_ = leaves_offers ? Watch::all : Watch::kept;
  if (all_rest && watch_ == Watch::all) watch_ = Watch::kept;
  ++sleeping_;
  --searching_;

  // execute() reads those after a queue's lock, so either it wakes a worker or this one sees the work.
  const Queued queued = survey();
  if (may_watch && !watches && queued == Queued::kept) watch_ = Watch::kept, watches = true;
  const bool goes_on = queued == Queued::on_offer && !leaves_offers;
  // They leave together, since one that is still running may need another.
  if (stopping_ && all_rest && queued == Queued::nothing) drained_ = true, resume_watch(), woken_.notify_all();
  if (!goes_on) watches ? doze(self, lock) : woken_.wait(lock, [this] { return called(); });

  const Rest outcome = get_up(self, goes_on);
  if (watches) watch_ = Watch::none;
  return outcome;
}

// Each wake-up would delay a message that has the core, so there are none while the poll loop's thread keeps watch.
void ThreadPool::doze(Worker& self, std::unique_lock<std::mutex>& lock) {
  if (baton_.with_idle_workers() && !called()) {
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
ThreadPool::Rest ThreadPool::get_up(Worker& self, bool for_an_offer) {
  if (wake_ups_ > 0) return --wake_ups_, Rest::woken;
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

ThreadPool::Work ThreadPool::relieve_the_stuck(Worker& self) {
  const TimePoint now = std::chrono::steady_clock::now();
  if (now - self.seen_at < stuck_after) return nullptr;
  self.others = Others::rest;
  const auto periods = static_cast<std::uint64_t>((now - self.seen_at) / stuck_after);
  for (std::size_t left = workers_.size(); left > 0; --left) {
    const std::size_t index = ++self.last_seen % workers_.size();  // So that each of several gets its turn.
    Worker& other = workers_[index];
    if (&other == &self) continue;
    const Sighting before = std::exchange(self.seen[index], {other.turns.get(), other.searches.get()});
    const Sighting& after = self.seen[index];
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
    if (--sleeping_ == 0) resume_watch();  // If it is suspended, the watcher is the one.
    ++searching_;
    ++wake_ups_;
  }
  woken_.notify_one();
}

}  // namespace askbus::detail
