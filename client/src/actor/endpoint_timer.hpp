#pragma once

#include <askbus/detail/pending.hpp>

#include "actor/cell.hpp"

namespace askbus::detail {

/// A timer that an endpoint owns. Each tick is queued with its mail, and the next is armed once that is handled.
class EndpointTimer final : public TimerTask, public std::enable_shared_from_this<EndpointTimer> {
 public:
  EndpointTimer(std::shared_ptr<Cell> cell, std::optional<Duration> interval, std::unique_ptr<Job> job)
      : cell_(std::move(cell)), interval_(interval), job_(std::move(job)) {}

  ~EndpointTimer() override;

  void arm(TimePoint due);

  /// Any thread may call it.
  void cancel();

  /// Cancels, and drops the user's function, in the endpoint's turn.
  void end();

 private:
  void expire() override;
  void tick();

  std::shared_ptr<Cell> cell_;
  std::optional<Duration> interval_;
  std::unique_ptr<Job> job_;
  TimePoint due_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace askbus::detail
