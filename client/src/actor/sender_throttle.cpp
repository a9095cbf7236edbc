#include "actor/sender_throttle.hpp"

namespace askbus::detail {
namespace {

/// How far past its own level an endpoint may raise a target. Without it, a ring of equals would crawl.
constexpr double step = 0.1;

// Ceilings, as shares of the way from inbox_limit to hard_limit. By default the low one is 35 MiB.
constexpr double low_ceiling = 1.0 / 6;
constexpr double high_ceiling = 0.5;

/// The low ceiling in messages. An ask from another env takes far more memory than its bytes say.
constexpr double low_ceiling_by_number = 0.1;

constexpr Duration long_standstill = std::chrono::seconds(1);

double ratio(std::size_t more, std::size_t less) { return static_cast<double>(more) / static_cast<double>(less); }

}  // namespace

void SenderThrottle::overdrew(const std::shared_ptr<Recipient>& target, double overdraft) {
  last_overdraft_ = overdraft;
  allowance_.amount -= overdraft;
  if (allowance_.amount > 0 && target->pressure().hard_load < allowance_.ceiling) return;
  allowance_ = {};
  targets_.insert(target);
  if (watched_) return;
  since_ = cell_.runtime().engine().rough_now();
  stall_ = {0, since_};
  wait_a_moment();
}

void SenderThrottle::release() {
  targets_.clear();
  watched_ = nullptr;
  trace_ = nullptr;
  passes_ = 0;
  if (waiter_) cell_.activity.clear(Activity::Slot::throttled);
  waiter_ = nullptr;
}

void SenderThrottle::wait_a_moment() {
  watched_ = *targets_.begin();
  stall_.rebase(watched_->pressure().progress);
  const auto waiter = make_promise(watched_, concat("room at ", watched_->uri()), pause_);
  pause_ = std::min(2 * pause_, moment);
  cell_.activity.set(Activity::Slot::throttled, "what it has sent", since_, waiter.get());
  waiter_ = waiter;
  waiter->then_on(cell_.shared_from_this(), make_job([this] { review(); }));
  watched_->tell_when_room(waiter);
}

void SenderThrottle::review() {
  const std::shared_ptr<Recipient> watched = std::exchange(watched_, nullptr);
  const bool moved = stall_.sample(watched->pressure().progress, cell_.runtime().engine().rough_now());
  if (moved) cell_.inbox.note_progress();  // Those who wait for this endpoint are not waiting in vain.

  std::erase_if(targets_, [&](const std::shared_ptr<Recipient>& target) {
    if (target->has_room()) return true;
    if (target != watched) return grant(on_speculation(target->pressure(), true));
    return grant(on_speculation(target->pressure(), moved)) || grant(break_cycle(target, moved));
  });
  if (targets_.empty()) {
    release();
    allowance_ = std::exchange(granted_, {});
    return;
  }
  if (*targets_.begin() != watched) trace_ = nullptr;
  wait_a_moment();
}

bool SenderThrottle::grant(const Allowance& allowance) {
  if (allowance.amount <= 0) return false;
  granted_.amount = granted_.amount > 0 ? std::min(granted_.amount, allowance.amount) : allowance.amount;
  granted_.ceiling = std::min(granted_.ceiling, allowance.ceiling);
  return true;
}

// With a message to spare, so that a chain does not double up the largest ones.
SenderThrottle::Allowance SenderThrottle::on_speculation(const Pressure& target, bool moved) const {
  const double wanted = std::max(levelling(target), target.awaiting && !moved ? 1.0 : 0.0);
  Allowance allowance = under_low_ceiling(wanted + last_overdraft_, target);
  allowance.amount = wanted > 0 ? allowance.amount - last_overdraft_ : 0;
  return allowance;
}

SenderThrottle::Allowance SenderThrottle::break_cycle(const std::shared_ptr<Recipient>& target, bool moved) {
  const Pressure pressure = target->pressure();
  const double level = levelling(pressure);
  if (moved && level == 0 && !pressure.awaiting) return {};
  const WaitTrace::Findings found = trace(*target);

  // A ring of full endpoints, or what may be one.
  if (level > 0 && (found.returns || (found.lost && !pressure.awaiting))) return {.amount = level};

  // The target waits for an answer from this endpoint.
  const auto askers = cell_.inbox.asking_endpoints();
  const auto waiting = std::ranges::find_if(askers, [&](const auto& asker) { return found.includes(*asker); });
  if (waiting != askers.end()) {
    const Allowance allowance = under_ceiling(high_ceiling, 1, pressure);
    if (allowance.amount <= 0 && passes_ == 0) answer_out_of_turn(**waiting);
    return allowance;
  }

  // It may do, by way of endpoints that cannot be seen from here.
  if (found.lost && !askers.empty() && !moved)
    return pressure.awaiting ? under_ceiling(high_ceiling, 1, pressure) : under_low_ceiling(1, pressure);

  // It may await what a send of this endpoint sets off.
  const bool stuck = (found.awaits || pressure.awaiting) &&
                     stall_.stalled_for(cell_.runtime().engine().rough_now()) >= long_standstill;
  return stuck ? under_low_ceiling(last_overdraft_, pressure) : Allowance();
}

// A trace goes on in other endpoints' turns, so most of what it finds is there only at the next review.
WaitTrace::Findings SenderThrottle::trace(Recipient& target) {
  if (!trace_) trace_ = WaitTrace::start(cell_, target);
  WaitTrace::Findings found = trace_->findings();
  if (found.complete) trace_ = nullptr;
  return found;
}

// Order between senders is not promised, and this takes no memory.
void SenderThrottle::answer_out_of_turn(const Recipient& asker) {
  passes_ = cell_.inbox.bring_forward(asker);
  pause_ = std::chrono::milliseconds(1);  // Its next ask is likely to follow.
}

double SenderThrottle::levelling(const Pressure& target) const {
  const double lead = cell_.pressure().load - target.load;
  return lead >= 0 ? lead + step : 0;
}

SenderThrottle::Allowance SenderThrottle::under_low_ceiling(double wanted, const Pressure& target) const {
  const auto [inbox, hard] = std::pair(cell_.runtime().options().inbox_limit, cell_.runtime().options().hard_limit);
  const double at_hard_limit = std::max(ratio(hard.messages, inbox.messages), ratio(hard.bytes, inbox.bytes));
  const double most_load = 1 + (at_hard_limit - 1) * low_ceiling_by_number;
  return under_ceiling(low_ceiling, std::min(wanted, most_load - target.load), target);
}

SenderThrottle::Allowance SenderThrottle::under_ceiling(double share, double wanted, const Pressure& target) const {
  const EnvOptions& options = cell_.runtime().options();
  const double limit = fraction_of(options.hard_limit, options.inbox_limit.messages, options.inbox_limit.bytes);
  const double ceiling = limit + (1 - limit) * share;
  // The message that uses an allowance up is taken whole, so there must be room for it too.
  return {.amount = std::min(wanted, (ceiling - target.hard_load) / limit - last_overdraft_), .ceiling = ceiling};
}

}  // namespace askbus::detail
