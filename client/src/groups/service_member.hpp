#pragma once

#include <atomic>

#include "actor/actor_cell.hpp"
#include "groups/circuit_breaker.hpp"

namespace askbus::detail {

inline bool has_gone(ErrorCode code) { return code == ErrorCode::stopped || code == ErrorCode::shutting_down; }

/// A member of a service, as one env's callers see it.
struct ServiceMember {
  std::shared_ptr<Recipient> recipient;
  ActorCell* cell = nullptr;  ///< The same, if it is in this env.
  std::uint64_t hash = 0;
  std::uint64_t joined_us = 0;
  std::atomic<std::size_t> asks = 0;   ///< In flight,
  std::atomic<std::size_t> sends = 0;  ///< and with a key and not yet accepted.
  std::atomic<std::uint64_t> posted = 0;
  std::atomic<bool> lapsed = false;  ///< It keeps its keys, and gets nothing else.
  std::atomic<bool> leaving = false;
  CircuitBreaker breaker;

  // In a work pool.
  std::size_t max_in_flight = 0;
  std::shared_ptr<Recipient> pool;         ///< Takes its asks.
  std::atomic<bool> is_reserving = false;  ///< This env waits for a place there.

  /// As far as this env knows.
  [[nodiscard]] bool has_place() const { return !pool || (!is_reserving && asks < max_in_flight); }
};

}  // namespace askbus::detail
