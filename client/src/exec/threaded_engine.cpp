#include "exec/threaded_engine.hpp"

#include <unordered_map>

#include "exec/serial_thread.hpp"
#include "exec/thread_pool.hpp"

namespace askbus::detail {
namespace {

constexpr Duration longest_tick = std::chrono::milliseconds(10);

class ThreadedEngine final : public Engine {
 public:
  ThreadedEngine(std::size_t workers, std::shared_ptr<IdleHook> hook)
      : Engine(timers_, longest_tick, std::move(hook)), pool_(std::make_shared<ThreadPool>(workers, idle_hook())) {}
  ~ThreadedEngine() override { stop(); }
  ThreadedEngine(const ThreadedEngine&) = delete;
  ThreadedEngine& operator=(const ThreadedEngine&) = delete;

  [[nodiscard]] TimePoint now() const override { return std::chrono::steady_clock::now(); }
  [[nodiscard]] Duration wall_clock() const override { return std::chrono::system_clock::now().time_since_epoch(); }
  std::shared_ptr<Executor> pool() override { return pool_; }
  std::shared_ptr<Executor> system_thread() override { return system_; }

  std::shared_ptr<Executor> lend_thread() override {
    auto thread = std::make_shared<SerialThread>(true, [] { return never; });
    const std::scoped_lock lock(mutex_);
    return lent_[thread.get()] = thread;
  }

  // The borrower calls this on the thread itself, which cannot join itself.
  void take_back(const std::shared_ptr<Executor>& thread) override {
    run_on(*system_, [this, thread] {
      if (const auto returned = withdraw(thread.get())) returned->stop();
    });
  }

  void stop() override {
    timers_.close();
    while (const auto thread = withdraw(nullptr)) thread->stop();
    system_->stop();
    pool_->stop();
  }

 private:
  /// Takes that thread off the list, or any for null.
  std::shared_ptr<SerialThread> withdraw(const Executor* which) {
    const std::scoped_lock lock(mutex_);
    const auto found = which != nullptr ? lent_.find(which) : lent_.begin();
    return found == lent_.end() ? nullptr : std::move(lent_.extract(found).mapped());
  }

  TimerQueue timers_{std::chrono::milliseconds(1), [this] { system_->wake(); }};
  std::shared_ptr<ThreadPool> pool_;
  std::mutex mutex_;
  std::unordered_map<const Executor*, std::shared_ptr<SerialThread>> lent_;
  std::shared_ptr<SerialThread> system_ =
      std::make_shared<SerialThread>(false, [this] { return timers_.expire_due(std::chrono::steady_clock::now()); });
};

}  // namespace

std::shared_ptr<Engine> make_threaded_engine(std::size_t workers, std::shared_ptr<IdleHook> idle_hook) {
  return std::make_shared<ThreadedEngine>(workers, std::move(idle_hook));
}

}  // namespace askbus::detail
