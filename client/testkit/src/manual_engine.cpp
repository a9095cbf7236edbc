#include "manual_engine.hpp"

#include <askbus/error.hpp>

#include "ask/current_turn.hpp"
#include "exec/this_thread.hpp"

namespace askbus::testkit {

ManualEngine::ManualEngine() : Engine(timers_), now_(TimePoint(std::chrono::hours(1))) {}

bool ManualEngine::drive(const std::function<bool()>& done, Duration limit) {
  const TimePoint deadline = after(now(), limit);
  while (!done()) {
    if (step()) continue;
    if (done() || now() >= deadline) break;
    if (std::min(next_timer_, deadline) == never) {
      throw Error(ErrorCode::invalid_argument,
                  "this wait would never end: the test env has no work left and no timer set");
    }
    now_ = std::min(next_timer_, deadline);
  }
  return true;
}

void ManualEngine::stop() {
  timers_.close();
  while (step()) {
  }
  queue_->close();
}

bool ManualEngine::step() {
  const detail::Scoped no_turn(detail::current_turn(), {});
  const detail::Scoped as_a_worker(detail::this_thread().may_block, false);
  if (queue_->run_one()) return true;
  next_timer_ = timers_.expire_due(now());
  return queue_->run_one();
}

void ManualEngine::Queue::execute(std::shared_ptr<detail::Runnable> work) {
  std::unique_lock lock(mutex_);
  if (!closed_) return work_.push_back(std::move(work));
  lock.unlock();
  while (work->run()) {
  }
}

bool ManualEngine::Queue::run_one() {
  std::unique_lock lock(mutex_);
  if (work_.empty()) return false;
  std::shared_ptr<detail::Runnable> work = std::move(work_.front());
  work_.pop_front();
  lock.unlock();
  if (work->run()) execute(std::move(work));
  return true;
}

void ManualEngine::Queue::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
}

}  // namespace askbus::testkit
