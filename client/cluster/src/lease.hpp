#pragma once

#include <atomic>
#include <ctime>

#include "store.hpp"

namespace askbus::cluster {

/// Unlike the steady clock, it goes on while the machine is suspended.
inline Duration time_since_boot() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

/// What a host knows of its lease. Any thread may call it.
class Lease {
 public:
  explicit Lease(LeaseId its_id) : id(its_id) {}

  /// Whether the store must still have it. `now` has to be read before the call.
  [[nodiscard]] bool is_proven(Duration now) const { return now < proven_until_.load() && !has_ended_; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }

  /// Returns the time until which it was proven before.
  Duration prove_until(Duration time) { return proven_until_.exchange(time); }
  void end() { has_ended_ = true; }

  const LeaseId id;

 private:
  std::atomic<Duration> proven_until_{};
  std::atomic<bool> has_ended_ = false;
};

/// With this code, what has not run is tried at the next owner.
inline Error lease_lost() { return {ErrorCode::unreachable, "its host has lost its lease"}; }

}  // namespace askbus::cluster
