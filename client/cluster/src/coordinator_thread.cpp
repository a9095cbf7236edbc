#include "coordinator_thread.hpp"

#include "exec/this_thread.hpp"
#include "thread.hpp"

namespace askbus::cluster {

CoordinatorThread::CoordinatorThread(std::shared_ptr<detail::Runtime> runtime, std::unique_ptr<Store> store,
                                     Duration lease)
    : runtime_(std::move(runtime)),
      thread_(start_thread([this, store = std::move(store), lease] { run(*store, lease); })) {}

void CoordinatorThread::add(ShardKeeper keeper) {
  {
    const std::scoped_lock lock(mutex_);
    if (situation_.is_leaving) throw runtime_->shutdown_error();
    added_.push_back(std::move(keeper));
  }
  wake(false);
}

void CoordinatorThread::wake(bool is_superseded) {
  const std::scoped_lock lock(mutex_);
  situation_.is_superseded = situation_.is_superseded || is_superseded;
  is_woken_ = true;
  changed_.notify_one();
}

void CoordinatorThread::leave(detail::Gate::Holder gate) {
  {
    const std::scoped_lock lock(mutex_);
    situation_.is_leaving = true;
    if (!has_left_) gates_.push_back(std::move(gate));
  }
  wake(false);
}

void CoordinatorThread::leave_and_wait() {
  leave(nullptr);
  thread_ = {};
}

void CoordinatorThread::run(Store& store, Duration lease) {
  detail::this_thread() = {.may_block = false, .runs_user_code = false};
  const EnvOptions& options = runtime_->options();
  // An env's shutdown stops its endpoints after 6 tenths, and closes its links after 8.
  const Duration longest_leave = std::min<Duration>(options.shutdown_timeout, std::chrono::hours(24)) / 10 * 7;
  Coordinator coordinator(store, time_since_boot, {runtime_->id().name, lease, longest_leave}, runtime_->log());
  for (std::optional<Duration> pause = Duration(); pause;) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, *pause, [this] { return std::exchange(is_woken_, false); });
    for (ShardKeeper& each : std::exchange(added_, {})) coordinator.add(std::move(each));
    Coordinator::Situation situation = situation_;
    situation_.is_superseded = false;
    lock.unlock();
    situation.has_broker = options.brokers.empty() || runtime_->counters().brokers_up > 0;
    pause = coordinator.step(situation);
  }
  std::vector<detail::Gate::Holder> gates;  // Outlive the lock.
  const std::scoped_lock lock(mutex_);
  has_left_ = true;
  gates.swap(gates_);
}

}  // namespace askbus::cluster
