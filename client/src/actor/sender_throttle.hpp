#pragma once

#include <unordered_set>

#include "actor/wait_trace.hpp"
#include "exec/stall_detector.hpp"

namespace askbus::detail {

/// Keeps mail from an endpoint that has sent to a full target, until there is room. Only its turn calls it.
///
/// Endpoints that throttle each other must not deadlock, and a chain behind a stalled one must not grow. So, after a
/// moment, a throttled endpoint may overdraw its target in two cases, and every cycle of waiting has one of them:
/// - It is at least as full as the target. It may then raise the target to about its own level, and no further.
/// - The target stands still awaiting an answer, which may be stuck behind this endpoint's mail.
///
/// Chains meet those cases too, so they fill a target only to a low ceiling. To go past it takes a sign of a cycle.
class SenderThrottle {
 public:
  explicit SenderThrottle(Cell& cell) : cell_(cell) {}

  /// The endpoint has posted `overdraft` past the limit of `target`.
  void overdrew(const std::shared_ptr<Recipient>& target, double overdraft);

  [[nodiscard]] bool is_on() const { return !targets_.empty() && passes_ == 0; }
  [[nodiscard]] const std::unordered_set<std::shared_ptr<Recipient>>& targets() const { return targets_; }

  void took_a_message() {
    if (passes_ > 0) --passes_;
  }

  /// The endpoint has ended.
  void release();

 private:
  static constexpr Duration moment = std::chrono::milliseconds(25);

  /// Leave to overdraw by `amount`, while the target's hard load is under `ceiling`, which others may raise it to
  /// first.
  struct Allowance {
    double amount = 0;
    double ceiling = std::numeric_limits<double>::infinity();
  };

  void wait_a_moment();
  void review();
  bool grant(const Allowance& allowance);
  Allowance break_cycle(const std::shared_ptr<Recipient>& target, bool moved);
  WaitTrace::Findings trace(Recipient& target);
  void answer_out_of_turn(const Recipient& asker);

  [[nodiscard]] Allowance on_speculation(const Pressure& target, bool moved) const;
  [[nodiscard]] double levelling(const Pressure& target) const;
  [[nodiscard]] Allowance under_low_ceiling(double wanted, const Pressure& target) const;
  [[nodiscard]] Allowance under_ceiling(double share, double wanted, const Pressure& target) const;

  Cell& cell_;
  std::unordered_set<std::shared_ptr<Recipient>> targets_;
  std::shared_ptr<Recipient> watched_;  // The one whose room or progress is being waited for.
  std::shared_ptr<Pending> waiter_;
  std::shared_ptr<WaitTrace> trace_;  // Of `watched_`.
  TimePoint since_;
  StallDetector stall_;
  Duration pause_ = moment;

  std::size_t passes_ = 0;     // Messages that it may take although it is throttled.
  double last_overdraft_ = 0;  // The best guess at the next.
  Allowance allowance_;
  Allowance granted_;
};

}  // namespace askbus::detail
