#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "activation.hpp"

namespace askbus::cluster {

/// A thread with a connection of its own, which loads or commits the state of all that have asked while it was busy.
/// Any thread may call it.
class StoreWorker {
 public:
  enum class Job : std::uint8_t { load, commit };

  /// It calls `on_lease_ended` when a commit has found that out.
  StoreWorker(Job job, std::unique_ptr<Store> store, Log log, std::function<void()> on_lease_ended);

  void add(std::shared_ptr<Activation> activation);
  /// Once, and not from its own thread. All its activations have finished or failed.
  void stop();

 private:
  using Batch = std::vector<std::shared_ptr<Activation>>;

  void run(const std::stop_token& stop);
  void load(const Batch& batch, const std::stop_token& stop);
  void commit(const Batch& batch, const std::stop_token& stop);
  /// Calls `attempt` until it works, or until nobody needs it. If the store is full, the batch fails.
  void persist(const Batch& batch, const std::stop_token& stop, const std::function<void()>& attempt);

  const Job job_;
  std::unique_ptr<Store> store_;
  const Log log_;
  const std::function<void()> on_lease_ended_;
  TimePoint logged_at_ = TimePoint::min();

  std::mutex mutex_;  // Guards the queue.
  std::condition_variable_any changed_;
  std::deque<std::shared_ptr<Activation>> queue_;
  bool has_stopped_ = false;
  std::jthread thread_;
};

}  // namespace askbus::cluster
