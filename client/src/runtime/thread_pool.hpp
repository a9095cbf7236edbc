#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/engine.hpp"

namespace askbus::detail {

/// A fixed set of workers, each with a queue of its own. Work that a worker makes stays with it, so that two endpoints
/// in conversation share a core's cache; an idle worker takes it over only if its owner is behind or stuck.
class ThreadPool final : public Executor {
 public:
  explicit ThreadPool(std::size_t size);
  ~ThreadPool() override { stop(); }
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  void execute(std::shared_ptr<Runnable> work) override;

  /// Finishes what is queued and joins the workers.
  void stop();

 private:
  using Work = std::shared_ptr<Runnable>;

  /// When a worker last saw another's count of turns change.
  struct Sighting {
    std::uint64_t turns = 0;
    TimePoint at;
  };

  struct alignas(64) Worker {
    std::mutex mutex;  // Guards `queue` and `closed`.
    std::deque<Work> queue;
    bool closed = false;
    std::atomic<std::size_t> queued = 0;
    std::atomic<std::uint64_t> turns = 0;
    std::atomic<bool> idle = true;
    std::vector<Sighting> sightings;  // Its own thread's.
  };

  void work(std::size_t index);
  Work search(Worker& self);
  bool sleep(Worker& self);
  Work steal(Worker& self, bool only_if_stuck);
  static Work pop(Worker& worker);
  [[nodiscard]] bool any_queued() const;
  void wake_one();

  std::vector<Worker> workers_;
  std::mutex sleep_mutex_;  // Guards `wake_ups_` and `stopping_`.
  std::condition_variable woken_;
  std::size_t wake_ups_ = 0;
  bool stopping_ = false;
  std::atomic<std::size_t> searching_ = 0;
  std::atomic<std::size_t> sleeping_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace askbus::detail
