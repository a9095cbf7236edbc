#pragma once

#include <askbus/options.hpp>

#include <atomic>

#include "remote/outbound/flows.hpp"
#include "remote/outbound/outbox.hpp"

namespace askbus::detail {

/// Says when the senders to one peer must wait. It has no lock of its own: its Peer guards it.
class OutboxLimit {
 public:
  /// What an env's outboxes share. Each may take as much as is left, so they settle at equal parts.
  static constexpr std::size_t budget = 2 * wire::largest_window;

  /// Every outbox has this much, whatever its path and the others.
  static constexpr std::size_t least = 64 * kib;

  /// `used` is the part of the budget that all have taken.
  OutboxLimit(const Outbox& outbox, const QueueLimit& hard, std::atomic<std::size_t>& used)
      : outbox_(outbox), hard_(hard), used_(used) {}
  ~OutboxLimit() { used_ -= taken_; }
  OutboxLimit(const OutboxLimit&) = delete;
  OutboxLimit& operator=(const OutboxLimit&) = delete;

  /// How many bytes the session could use.
  void set_wanted(std::size_t bytes) { wanted_ = std::min(bytes, std::max(hard_.bytes / 2, wire::usual_window)); }

  /// Returns whether other flows are congested than before.
  bool set_congestion(Congestion congestion) {
    return std::exchange(congestion_, std::move(congestion)).flows != congestion_.flows;
  }

  /// After each message. It is cheap, since it looks at the budget only now and then.
  void note_growth() {
    if (outbox_.bytes() >= next_review_) review();
  }

  void review() {
    // A window that shrinks frees no memory, so what was taken is given back only as it leaves.
    const std::size_t held = std::min(outbox_.bytes(), std::max(wanted_, taken_)) / step * step;
    if (held != taken_) used_ += held - std::exchange(taken_, held);
    const std::size_t left = budget - std::min(used_.load(std::memory_order_relaxed), budget);  // Only a hint.
    bytes_ = std::max(least, std::min(wanted_, left));
    next_review_ = outbox_.bytes() + step;
  }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  /// A flow with this much waiting is congested.
  static std::size_t threshold_of(std::size_t limit) { return std::min(limit, wire::usual_window) / 8; }

  /// A window of tiny messages must not reach the hard limit.
  [[nodiscard]] bool is_full() const {
    const std::size_t held = outbox_.bytes();
    return held >= bytes_ || (held >= wire::usual_window && outbox_.count() >= hard_.messages / 2);
  }

  [[nodiscard]] bool is_full_for(std::string_view path) const { return is_full() && !lets_pass(flow_to(path)); }
  [[nodiscard]] bool is_full_for(FlowId flow) const { return is_full() && !lets_pass(flow); }

  /// By more than one large message, which others are meant to pass.
  [[nodiscard]] bool is_overfull() const { return outbox_.bytes() >= bytes_ + (2 * default_max_message_size); }

  /// Whether those who wait are worth waking.
  [[nodiscard]] bool has_drained() const {
    return !is_full() && bytes_ - outbox_.bytes() >= std::min(bytes_, wire::usual_window) / 2;
  }

  /// Whether it is full only of other flows, which this one will pass.
  [[nodiscard]] bool lets_pass(FlowId flow) const {
    constexpr std::size_t most_congested = 16;
    if (congestion_.flows.empty() || congestion_.flows.size() >= most_congested) return false;
    return congestion_.other_bytes + outbox_.queued_bytes() < threshold_of(bytes_) &&
           outbox_.count() < hard_.messages / 2 &&
           congestion_.bytes - congestion_.largest < std::min(hard_.bytes / 2, wire::largest_window) &&
           !std::ranges::binary_search(congestion_.flows, flow);
  }

 private:
  static constexpr std::size_t step = 32 * kib;

  const Outbox& outbox_;
  const QueueLimit& hard_;
  std::atomic<std::size_t>& used_;
  std::size_t taken_ = 0;
  std::size_t wanted_ = least;
  std::size_t bytes_ = least;
  std::size_t next_review_ = 0;
  Congestion congestion_;
};

}  // namespace askbus::detail
