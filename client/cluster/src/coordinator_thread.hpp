#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "ask/runtime.hpp"
#include "coordinator.hpp"
#include "exec/gate.hpp"

namespace askbus::cluster {

/// Runs a Coordinator on the real clock, until it has left. Any thread may call it.
class CoordinatorThread {
 public:
  CoordinatorThread(std::shared_ptr<detail::Runtime> runtime, std::unique_ptr<Store> store, Duration lease);
  ~CoordinatorThread() { leave_and_wait(); }
  CoordinatorThread(const CoordinatorThread&) = delete;
  CoordinatorThread& operator=(const CoordinatorThread&) = delete;

  /// Throws shutting_down if it is leaving.
  void add(ShardKeeper keeper);
  void wake(bool is_superseded);
  /// Holds the gate until it has left.
  void leave(detail::Gate::Holder gate);
  /// One thread calls it.
  void leave_and_wait();

 private:
  void run(Store& store, Duration lease);

  const std::shared_ptr<detail::Runtime> runtime_;
  std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  std::vector<ShardKeeper> added_;
  Coordinator::Situation situation_;
  std::vector<detail::Gate::Holder> gates_;
  bool is_woken_ = false;
  bool has_left_ = false;
  std::jthread thread_;
};

}  // namespace askbus::cluster
