#pragma once

#include <askbus/link_stats.hpp>

#include <array>
#include <atomic>
#include <cstdint>

#include "ask/session_routes.hpp"
#include "exec/this_thread.hpp"
#include "relaxed_atomic.hpp"

namespace askbus::detail {

/// A count that many workers raise for each message, without sharing a cache line. Any thread may call it.
class StripedCounter {
 public:
  void operator++() {
    const ThisThread& thread = this_thread();
    if (thread.pool != nullptr && thread.worker < workers_.size()) return ++workers_[thread.worker].count;
    ++others_;
  }

  [[nodiscard]] std::uint64_t sum() const {
    std::uint64_t total = others_;
    for (const Part& part : workers_) total += part.count.get();
    return total;
  }

 private:
  struct alignas(64) Part {
    RelaxedAtomic<> count;
  };

  std::array<Part, 64> workers_;
  std::atomic<std::uint64_t> others_ = 0;
};

/// The counts behind an env's Stats. Any thread may change them.
struct EnvCounters {
  StripedCounter handled;
  std::atomic<std::uint64_t> failures = 0;
  std::atomic<std::uint64_t> refusals = 0;
  std::atomic<std::uint64_t> failed_asks = 0;
  std::atomic<std::uint64_t> late_replies = 0;
  std::atomic<std::uint64_t> retried_asks = 0;
  SessionRoutes sessions;
  std::atomic<std::size_t> brokers_up = 0;
  std::atomic<std::size_t> waiting_callbacks = 0;  ///< Of futures that are ready, for the pool.
  std::atomic<std::size_t> outbox_bytes = 0;       ///< Of the budget that they share.
  std::atomic<std::size_t> stream_windows = 0;     ///< Likewise.
  std::atomic<std::size_t> outgoing_streams = 0;   ///< Those of users that other envs are reading, or may.
  std::function<LinkStats()> links = [] { return LinkStats(); };  ///< Set before the env starts.
};

}  // namespace askbus::detail
