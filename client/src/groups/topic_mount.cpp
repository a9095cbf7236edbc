#include "groups/topic_mount.hpp"

#include "ask/absent_recipient.hpp"
#include "ask/mail.hpp"
#include "groups/registration.hpp"
#include "names.hpp"

namespace askbus::detail {
namespace {

/// A publisher that does not number its publications leaves `exact` out.
struct MissedOnTheWire {
  std::uint64_t count = 0;
  std::optional<bool> exact;
  ASKBUS_FIELDS(count, exact);
};

/// Empty if the route is not that of a publication.
std::string_view topic_of(const wire::Route& route) {
  std::string_view topic = route.target.substr(topics_path.size());
  if (route.target_uid != 0 || topic.size() > max_name_length) return {};
  if (topic.ends_with('/')) topic.remove_suffix(1);
  return topic;
}

}  // namespace

std::optional<Error> TopicMount::deliver(MailSource& source) {
  const std::string_view topic = topic_of(source.route);
  if (topic.empty() || source.is_ask) return source.route.target_uid == 0 ? no_match() : has_stopped();
  std::shared_ptr<const SubscriberSet> set = subscriptions.subscribers_to(topic);
  const auto make_mail = [&source, plain = set->origin] {
    std::unique_ptr<Mail> mail = source.make_mail();
    auto& origin = mail->context.origin;
    origin = origin ? std::make_shared<const Origin>(Origin{origin->principal, plain->topic}) : plain;
    return mail;
  };
  if (source.is_retained) set = retained->keep(topic, source.from, make_mail());
  if (!set) return std::nullopt;

  bool crowded = false;
  for (const auto& subscriber : set->subscribers) {
    std::unique_ptr<Mail> mail = make_mail();
    const Subscriber::Receipt receipt = subscriber->post(mail, source.limit);
    crowded = crowded || receipt.crowded;
    if (!receipt.missed) continue;

    // Unlike a send that is refused, this is news to the subscriber's env too.
    const std::string uri = subscriber->uri();
    for_each_in(*mail, [&] { subscriber->runtime().dead_letters().publish(uri, mail->front(), *receipt.missed); });
    source.bounce(*mail, subscriber->path(), *receipt.missed);
  }
  if (const auto fullest = crowded ? set->fullest() : nullptr) source.crowded(fullest);
  return std::nullopt;
}

bool TopicMount::admit(const EnvId& from, const wire::Envelope& envelope) {
  const std::string_view topic = topic_of(envelope.route);
  if (topic.empty()) return true;
  if (envelope.id != 0) {
    if (std::exchange(last_publisher_, &from) != &from) last_number_ = &log_.last_number(from);
    if (std::exchange(*last_number_, std::max(*last_number_, envelope.id)) >= envelope.id) return false;
  }
  if (envelope.type != Missed::askbus_type_name()) return true;

  MissedOnTheWire notice;
  try {
    notice = decoded<MissedOnTheWire>({.body = envelope.body}, nullptr);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): then it stands for an unknown number
  }
  if (missed_ && missed_->topic != topic) flush();
  if (!missed_) missed_ = {.topic = std::string(topic)};
  missed_->count += notice.count;
  missed_->exact = missed_->exact && notice.exact.value_or(false);
  return false;
}

void TopicMount::flush() {
  if (missed_) subscriptions.tell(*std::exchange(missed_, std::nullopt));
}

void TopicMount::note_too_large(const wire::Route& route, std::uint64_t count) {
  if (const std::string_view topic = topic_of(route); !topic.empty()) subscriptions.tell({std::string(topic), count});
}

void TopicMount::on_session_opened(const EnvId& peer) {
  log_.session_opened(peer);
  retained->session_opened(peer);
}

void TopicMount::on_session_ended(const EnvId& peer, bool said_goodbye, TimePoint heard, TimePoint now) {
  last_publisher_ = nullptr;
  flush();  // If a malformed envelope has cut a frame short.
  log_.session_ended(peer, said_goodbye, heard, now);
  retained->session_ended(peer, said_goodbye, now);
}

void TopicMount::on_broker_frame(LinkId broker, const wire::Frame& frame, TimePoint now) {
  const auto* gap = frame.as<wire::Gap>();
  if (gap == nullptr) return;
  links_->send(broker, wire::Heard{.number = gap->number});
  if (!gap->topic.empty()) check_topic_pattern(gap->topic);
  const EnvId publisher{.name = std::string(gap->env), .incarnation = gap->incarnation};
  if (gap->count > 0 && !log_.advance(publisher, gap->publication, now)) return;  // Each broker tells of it.
  subscriptions.tell({std::string(gap->topic), gap->count, gap->count > 0});
}

TimePoint TopicMount::on_tick(TimePoint now) {
  retained->forget_absent(now);
  if (log_.review(*links_, now)) subscriptions.tell({.exact = false});
  return never;
}

}  // namespace askbus::detail
