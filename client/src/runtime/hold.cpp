#include "runtime/hold.hpp"

#include "runtime/cell.hpp"

namespace askbus::detail {
namespace {

constexpr Duration moment = std::chrono::milliseconds(25);

/// How far past its own level an endpoint may raise a target. Without it, a ring of equals would crawl.
constexpr double step = 0.1;

/// An awaiting target is not filled beyond this part of its hard limit.
constexpr double ceiling = 0.5;

}  // namespace

void Hold::overdrew(const std::shared_ptr<Recipient>& target, double overdraft) {
  allowance_ = std::max(0.0, allowance_ - overdraft);
  if (allowance_ > 0) return;
  targets_.insert(target);
  if (!watched_) wait_a_moment();
}

void Hold::wait_a_moment() {
  watched_ = *targets_.begin();
  progress_ = watched_->pressure().progress;
  const auto waiter = make_promise(watched_, {}, moment);
  waiter->then_in_turn(cell_.shared_from_this(), make_job([this] { review(); }));
  watched_->tell_when_room(waiter);
}

void Hold::review() {
  const std::shared_ptr<Recipient> watched = std::exchange(watched_, nullptr);
  const bool moved = watched->pressure().progress != progress_;
  if (moved) cell_.inbox().note_progress();  // Those who wait for this endpoint are not waiting in vain.
  std::erase_if(targets_, [&](const std::shared_ptr<Recipient>& target) {
    if (target->has_room()) return true;
    const double allowance = allowance_at(target->pressure(), moved || target != watched);
    if (allowance > 0) granted_ = granted_ > 0 ? std::min(granted_, allowance) : allowance;
    return allowance > 0;
  });
  if (holds()) return wait_a_moment();
  allowance_ = std::exchange(granted_, 0);
}

double Hold::allowance_at(const Pressure& target, bool moved) const {
  const double lead = cell_.pressure().load - target.load;
  if (target.awaiting && !moved && target.hard_load < ceiling) return std::max(1.0, lead);
  return lead >= 0 ? lead + step : 0;
}

}  // namespace askbus::detail
