#pragma once

#include <memory>

namespace askbus {
namespace detail {
class EndpointTimer;
}

/// A handle on one of an endpoint's timers. Dropping it cancels nothing.
class Timer {
 public:
  Timer() = default;
  explicit Timer(std::weak_ptr<detail::EndpointTimer> timer) : timer_(std::move(timer)) {}

  /// Any thread may call it. Called in the endpoint's own turn, it also stops a tick that is already queued.
  void cancel() const;

 private:
  std::weak_ptr<detail::EndpointTimer> timer_;
};

}  // namespace askbus
