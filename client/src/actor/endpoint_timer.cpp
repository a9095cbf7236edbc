#include "actor/endpoint_timer.hpp"

#include <askbus/timer.hpp>

#include "ask/current_turn.hpp"

namespace askbus {
namespace detail {

// The last owner may be the system thread, or one that cancels, and the user's captures belong to the endpoint's turn.
// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
EndpointTimer::~EndpointTimer() {
  if (job_ && current_turn().sender != cell_.get()) cell_->post_callback(make_job([dropped = std::move(job_)] {}));
}

void EndpointTimer::arm(TimePoint due) {
  due_ = due;
  cell_->runtime().engine().timers().arm(shared_from_this(), due);
  if (cancelled_) cancel();  // Another thread may have cancelled it just before it was armed.
}

void EndpointTimer::cancel() {
  cancelled_ = true;
  cell_->runtime().engine().timers().disarm(*this);
}

void EndpointTimer::end() {
  cancel();
  job_ = nullptr;
}

void EndpointTimer::expire() {
  cell_->post_in_order(make_job([self = shared_from_this()] { self->tick(); }));
}

void EndpointTimer::tick() {
  if (cancelled_) return;
  if (interval_) {
    const TimePoint now = cell_->runtime().now();
    arm(after(now, *interval_ - (now - due_) % *interval_));
  }
  job_->run();
}

}  // namespace detail

void Timer::cancel() const {
  if (const auto timer = timer_.lock()) timer->cancel();
}

}  // namespace askbus
