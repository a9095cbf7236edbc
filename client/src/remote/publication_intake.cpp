#include "remote/publication_intake.hpp"

namespace askbus::remote {
namespace {

/// A publisher that does not number its publications leaves `exact` out.
struct MissedOnTheWire {
  std::uint64_t count = 0;
  std::optional<bool> exact;
  ASKBUS_FIELDS(count, exact);
};

}  // namespace

bool is_publication(const wire::Envelope& envelope) {
  const wire::Route& route = envelope.route;
  return route.target_uid == 0 && envelope.kind == wire::Kind::send && route.target.starts_with(detail::topics_path) &&
         route.target.size() <= detail::topics_path.size() + max_name_length;
}

std::string_view topic_of(const wire::Envelope& publication) {
  std::string_view topic = publication.route.target.substr(detail::topics_path.size());
  if (topic.ends_with('/')) topic.remove_suffix(1);
  return topic;
}

bool PublicationIntake::is_repeat(const wire::Envelope& publication) {
  if (publication.id == 0) return false;
  if (last_number_ == nullptr) last_number_ = &log_.last_number(env_);
  return std::exchange(*last_number_, std::max(*last_number_, publication.id)) >= publication.id;
}

void PublicationIntake::take_missed(const wire::Envelope& notice) {
  const auto [count, exact] = detail::decoded<MissedOnTheWire>({.body = notice.body}, nullptr);
  if (missed_ && missed_->topic != topic_of(notice)) report_missed();
  if (!missed_) missed_ = {.topic = std::string(topic_of(notice))};
  missed_->count += count;
  missed_->exact = missed_->exact && exact.value_or(false);
}

void PublicationIntake::report_missed() {
  if (missed_) subscriptions_.tell(*std::exchange(missed_, std::nullopt));
}

}  // namespace askbus::remote
