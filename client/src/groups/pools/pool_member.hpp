#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "actor/cell.hpp"

namespace askbus::detail {

/// Stands before a member of a work pool, and lets in only so many asks at once. A place that comes free is kept for
/// the env that has waited longest. Any thread may call it.
class PoolMember final : public Recipient, public std::enable_shared_from_this<PoolMember> {
 public:
  PoolMember(std::shared_ptr<Cell> cell, std::string_view service, std::size_t places);

  [[nodiscard]] const EnvId& env() const override { return cell_->env(); }
  [[nodiscard]] std::string uri() const override { return cell_->uri(); }

  /// For a caller in this env.
  double deliver(const Payload& message, const SendContext& context) override;

  /// One ask, from the env with that incarnation.
  void take(std::unique_ptr<Mail> mail, std::uint64_t caller);

  /// An ask that it let in has ended.
  void free_place();

  /// The endpoint has left the service.
  void close();

  /// It has joined again, while asks that it let in before may still have their places.
  void reopen(std::size_t places);

 private:
  struct Waiter {
    std::uint64_t caller;
    std::size_t wanted;
    std::shared_ptr<ReplyChannel> answer;
  };

  struct Reservation {
    std::size_t places = 0;
    TimePoint until;
  };

  [[nodiscard]] std::size_t free() const { return places_ - std::min(places_, used_); }
  std::optional<Error> admit(std::uint64_t caller);
  void reserve(Waiter waiter);
  void hand_out(std::unique_lock<std::mutex>& lock);
  void expire_reservations();

  const std::shared_ptr<Cell> cell_;

  std::mutex mutex_;  // Guards the rest.
  std::size_t places_;
  std::size_t used_ = 0;  // Taken or reserved.
  std::deque<Waiter> waiters_;
  std::map<std::uint64_t, Reservation> reservations_;
  bool has_timer_ = false;
  bool is_closed_ = false;
};

/// The place that one ask has taken.
class PoolSlot {
 public:
  explicit PoolSlot(std::shared_ptr<PoolMember> member) : member_(std::move(member)) {}
  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
  ~PoolSlot() { member_->free_place(); }
  PoolSlot(const PoolSlot&) = delete;
  PoolSlot& operator=(const PoolSlot&) = delete;

 private:
  const std::shared_ptr<PoolMember> member_;
};

}  // namespace askbus::detail
