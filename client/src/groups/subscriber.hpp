#pragma once

#include <askbus/events.hpp>

#include <map>

#include "exec/stall_detector.hpp"
#include "groups/lossy_queue.hpp"

namespace askbus::detail {

/// An endpoint as publishers see it. When it is full it slows them, like any target. But once it has also stood still
/// for stall_timeout it counts as having room, and misses what is published until it moves. Any thread may call it.
class Subscriber final : public Recipient, public std::enable_shared_from_this<Subscriber> {
 public:
  /// One that `drops_oldest` always has room.
  Subscriber(std::shared_ptr<Cell> cell, bool drops_oldest);

  [[nodiscard]] bool drops_oldest() const { return lossy_ != nullptr; }

  struct Receipt {
    bool crowded = false;
    std::optional<Error> missed = {};  ///< Why the mail has stayed with the caller, who must make dead letters of it.
  };

  /// Takes publications, whose context has their topic.
  Receipt post(std::unique_ptr<Mail>& mail, Limit limit);

  /// Gives it the notice now, or if it has stalled, with the count of those that it misses for that.
  void tell(const Missed& missed);

  [[nodiscard]] const EnvId& env() const override { return cell_->env(); }
  double deliver(const Payload& message, const SendContext& context) override {
    return cell_->deliver(message, context);
  }

  [[nodiscard]] bool has_room() const override { return lossy_ || stalled_ || cell_->has_room(); }
  [[nodiscard]] Pressure pressure() const override { return lossy_ || stalled_ ? Pressure() : cell_->pressure(); }
  void tell_when_room(const std::shared_ptr<Pending>& waiter) override;

 private:
  bool count_as_missed(const Mail& mail, bool refused);
  void post_notice(std::unique_ptr<Mail> notice);
  void start_monitoring();
  void check_later();
  void check(bool drained);
  void report_what_was_missed();

  const std::shared_ptr<Cell> cell_;
  const std::shared_ptr<LossyQueue> lossy_;
  std::atomic<bool> stalled_ = false;  // Changed under the mutex.

  std::mutex mutex_;  // Guards the rest.
  bool monitoring_ = false;
  StallDetector stall_;
  WeakList<Pending> waiters_;
  MissedCounts missed_;
};

/// The subscribers in this env to one topic.
struct SubscriberSet {
  std::shared_ptr<const Origin> origin;  ///< Of a publication under no key.
  std::vector<std::shared_ptr<Subscriber>> subscribers;

  /// The one to wait for, or null if all have room.
  [[nodiscard]] std::shared_ptr<Subscriber> fullest() const;
};

}  // namespace askbus::detail
