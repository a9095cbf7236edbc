#pragma once

#include "groups/publisher_log.hpp"
#include "groups/retained_values.hpp"

namespace askbus::detail {

/// Publications travel to this path in each env with subscribers, followed by their topic.
inline constexpr std::string_view topics_path = "/topics/";

/// Fans publications out to this env's subscribers, wherever they come from. Of those from other envs it drops the
/// repeats, and tells subscribers of those that will not come.
class TopicMount final : public Mount, public TransportListener {
 public:
  /// `links` is null for an env with no network.
  TopicMount(const std::shared_ptr<Runtime>& runtime, const BrokerLinks* links)
      : retained(std::make_shared<RetainedValues>(runtime, subscriptions)), links_(links), log_(runtime->options()) {}

  std::optional<Error> deliver(MailSource& source) override;

  Subscriptions subscriptions;
  const std::shared_ptr<RetainedValues> retained;

  // The poll loop calls the rest.
  bool admit(const EnvId& from, const wire::Envelope& envelope) override;
  void flush() override;
  void note_too_large(const wire::Route& route, std::uint64_t count) override;

  void on_session_opened(const EnvId& peer) override;
  void on_session_ended(const EnvId& peer, bool said_goodbye, TimePoint heard, TimePoint now) override;
  void on_broker_frame(LinkId broker, const wire::Frame& frame, TimePoint now) override;
  TimePoint on_tick(TimePoint now) override;

 private:
  const BrokerLinks* links_;
  PublisherLog log_;
  const EnvId* last_publisher_ = nullptr;  // Until any session ends.
  std::uint64_t* last_number_ = nullptr;   // That publisher's.
  std::optional<Missed> missed_;           // The sum of the notices in a row.
};

}  // namespace askbus::detail
