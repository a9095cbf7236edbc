#pragma once

#include <askbus/detail/spin_lock.hpp>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "exec/executor.hpp"
#include "exec/idle_strategy.hpp"
#include "relaxed_atomic.hpp"

namespace askbus::detail {

/// A fixed set of workers, each with a queue of its own. One piece of work that a worker makes is kept for it, so that
/// two that talk to each other share a core's cache; all else is on offer to any. An idle worker dozes while others
/// are busy, and takes over what is kept for one that is stuck.
class ThreadPool final : public Executor {
 public:
  /// Workers that have run out of work spin on `idle_hook`, or with none go to sleep at once.
  ThreadPool(std::size_t size, IdleHook* idle_hook);
  ~ThreadPool() override { stop(); }
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  void execute(std::shared_ptr<Runnable> work) override;
  void execute_all(std::span<std::shared_ptr<Runnable>> works) override;

  /// Finishes what is queued and joins the workers.
  void stop();

 private:
  using Work = std::shared_ptr<Runnable>;
  enum class Rest : std::uint8_t { woken, dozed, closed };
  enum class Queued : std::uint8_t { nothing, kept, on_offer };

  /// While one of the sleepers only dozes: the work for which nobody is woken.
  enum class Watch : std::uint8_t { none, kept, all };

  /// What a worker has seen the rest do lately. One that keeps running out of work gets to more sooner than a sleeper.
  enum class Others : std::uint8_t { rest, move, keep_up };

  struct Progress {
    std::uint64_t turns = 0;
    std::uint64_t searches = 0;
  };

  struct alignas(64) Worker {
    SpinLock lock;  // Guards `queue` and `closed`, and the changing of `queued` and `offers`.
    bool closed = false;
    std::deque<Work, PoolAllocator<Work>>
        queue;  // With malloc, a worker would wait for the poster's arena under the lock.
    RelaxedAtomic<std::size_t> queued;
    RelaxedAtomic<> turns;
    RelaxedAtomic<> searches;

    // Its own thread's.
    std::vector<Progress> seen;
    std::size_t last_seen = 0;
    TimePoint seen_at;

    Others others = Others::rest;
    Duration doze{};

    alignas(64) RelaxedAtomic<bool> offers;  // Apart, so that those who look for work do not slow this worker.
  };

  void end(bool& flag);
  void work(std::size_t index);
  Work search(Worker& self);
  bool linger(Worker& self);
  bool spin(Worker& self, const std::function<bool()>& find);
  Rest rest(Worker& self);
  static Watch watch_for(Others others, bool is_last);
  void doze(Worker& self, std::unique_lock<std::mutex>& lock);
  Sentry* sleep(std::unique_lock<std::mutex>& lock);
  void resume_watch();
  void rouse_all();
  [[nodiscard]] bool called() const { return wake_ups_ > 0 || drained_; }
  Rest get_up(Worker& self, bool for_an_offer);
  Work take_offer();
  Work steal_from_stuck(Worker& self);
  static Work pop(Worker& worker);
  [[nodiscard]] Queued survey();
  void wake_one();

  IdleHook* const idle_hook_;
  std::vector<Worker> workers_;
  std::condition_variable woken_;
  std::condition_variable watch_resumed_;
  std::mutex sleep_mutex_;  // Guards the next five.
  std::size_t wake_ups_ = 0;
  Sentry* sentry_ = nullptr;  // Where one of the sleepers is, until it has been called.
  bool watch_suspended_ = false;
  bool stopping_ = false;
  bool drained_ = false;
  std::atomic<std::size_t> searching_ = 0;
  std::atomic<std::size_t> sleeping_ = 0;
  std::atomic<bool> spinning_ = false;
  alignas(64) std::atomic<Watch> watch_ = Watch::none;
  std::vector<std::jthread> threads_;
};

}  // namespace askbus::detail
