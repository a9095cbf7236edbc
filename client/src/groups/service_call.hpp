#pragma once

#include "groups/service_recipient.hpp"

namespace askbus::detail {

/// One message on its way to a member of a service. It keeps the message until an ask has ended, or until a send has
/// been accepted, and takes it to another member if it certainly did not run.
/// One thread at a time works on it: whichever has the message in hand.
class ServiceCall final : public RetryPolicy, public PoolQueue::Ask, public std::enable_shared_from_this<ServiceCall> {
 public:
  /// Returns the overdraft. For a send it throws what is the caller's to put right.
  static double start(std::shared_ptr<ServiceRecipient> to, EncodedMessage post, const std::shared_ptr<Pending>& ask);

  ServiceCall(std::shared_ptr<ServiceRecipient> to, EncodedMessage post, const std::shared_ptr<Pending>& ask);
  ~ServiceCall() override;
  ServiceCall(const ServiceCall&) = delete;
  ServiceCall& operator=(const ServiceCall&) = delete;

  [[nodiscard]] bool moves_after(const Error& why) const override;
  void move(const Error& why) override;
  [[nodiscard]] bool is_at(const Recipient& endpoint) const override;
  void ended(const Error* cause) override;

 private:
  [[nodiscard]] std::size_t size() const override { return post_.body().size(); }
  /// Sends with a key. Without one, others that were sent later may be at any member already.
  [[nodiscard]] bool keeps_order() const { return !is_ask_ && to_->key(); }

  [[nodiscard]] Service::Preference preference() const;
  [[nodiscard]] GroupStash::Entry wait(bool is_returned);

  /// Gives nothing if it must wait, which `is_next` rules out for reasons of order.
  std::optional<double> deliver(bool is_next);
  std::optional<double> send_to(const std::shared_ptr<Service::Member>& member);
  double ask(const std::shared_ptr<Service::Member>& member, const std::shared_ptr<Pending>& ask);
  void leave_member();
  void give_up(const Error& why);

  [[nodiscard]] bool has_ended() const override { return has_ended_; }
  [[nodiscard]] std::optional<PoolQueue::Member> destination() const override;
  void drop(const std::optional<Error>& why) override;
  void go_to(const PoolQueue::Member& member) override;
  [[nodiscard]] bool waits_for_place(const Service::Member* chosen) const;
  double wait_for_place();

  const std::shared_ptr<ServiceRecipient> to_;
  Service& service_;
  const EncodedMessage post_;
  const bool is_ask_;
  const std::weak_ptr<Pending> ask_;
  const std::shared_ptr<TriedMembers> tried_before_;
  std::shared_ptr<Service::Epoch> epoch_;

  std::vector<std::shared_ptr<Service::Member>, PoolAllocator<std::shared_ptr<Service::Member>>> tried_;
  std::atomic<Service::Member*> at_ = nullptr;  // The last of those, while it has the message.
  std::atomic<bool> waits_ = false;
  std::atomic<bool> has_ended_ = false;  // A moment before the ask says so.
  std::optional<Error> last_failure_;
  TimePoint first_failure_ = never;
  bool given_up_ = false;
};

}  // namespace askbus::detail
