#pragma once

#include "remote/publisher_log.hpp"
#include "runtime/groups/subscriptions.hpp"
#include "wire/envelope.hpp"

namespace askbus::remote {

[[nodiscard]] bool is_publication(const wire::Envelope& envelope);
[[nodiscard]] std::string_view topic_of(const wire::Envelope& publication);

/// Sorts out the publications of one session: it drops those that have come before, and tells subscribers of those that
/// will not come. It belongs to the poll loop.
class PublicationIntake {
 public:
  PublicationIntake(detail::Subscriptions& subscriptions, PublisherLog& log, const EnvId& env)
      : subscriptions_(subscriptions), log_(log), env_(env) {}

  /// Whether it came in an earlier session. If not, it counts as having come from now on.
  bool is_repeat(const wire::Envelope& publication);

  /// Takes a publisher's Missed. Throws bad_message.
  void take_missed(const wire::Envelope& notice);

  /// Passes on what take_missed() has summed up. It must come before the next publication does.
  void report_missed();

 private:
  detail::Subscriptions& subscriptions_;
  PublisherLog& log_;
  const EnvId& env_;
  std::uint64_t* last_number_ = nullptr;
  std::optional<Missed> missed_;
};

}  // namespace askbus::remote
