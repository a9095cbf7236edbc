#include "remote/intake.hpp"

#include "remote/remote_recipient.hpp"
#include "runtime/cell.hpp"
#include "runtime/groups/groups.hpp"
#include "runtime/runtime.hpp"

namespace askbus::remote {
namespace {

using wire::Kind;

/// No frame that keeps to the protocol holds more, so no notice can stand for more.
constexpr std::uint64_t longest_run = wire::full_frame;

/// An ask for it is answered once the session's mail has left its inboxes.
constexpr std::string_view session_path = "/system/session";

}  // namespace

Intake::Intake(const std::shared_ptr<Peer>& peer, EnvId env, std::string_view principal, PublisherLog& publishers,
               const Throttle::Say& say)
    : peer_(peer),
      runtime_(peer->runtime()),
      env_(std::move(env)),
      origin_(principal.empty() ? nullptr
                                : std::make_shared<const detail::Origin>(detail::Origin{std::string(principal)})),
      say_(say),
      return_path_(std::make_shared<ReturnPath>(peer)),
      throttle_(peer, say),
      publications_(runtime_.groups().subscriptions(), publishers, env_) {}

void Intake::take(std::string_view envelopes, TimePoint now) {
  Run run;
  wire::EnvelopeReader reader(envelopes);
  for (const char* start = envelopes.data(); reader.next(); start = reader.rest().data()) {
    const wire::Envelope& envelope = *reader;
    if (run.count > 0 && !continues(run, envelope)) deliver(run);
    if (envelope.kind != Kind::send && envelope.kind != Kind::ask) {
      take_other(envelope, now);
      continue;
    }
    if (envelope.route.target_uid == 0 && is_publication(envelope)) {
      const bool is_repeat = publications_.is_repeat(envelope);
      if (is_repeat || envelope.type == detail::missed_type) {
        if (run.count > 0) deliver(run);
        if (!is_repeat) publications_.take_missed(envelope);
        continue;
      }
    }
    run.bytes = {run.count == 0 ? start : run.bytes.data(), reader.rest().data()};
    if (run.count++ == 0) run.first = envelope;
    if (envelope.kind == Kind::ask) run.askers.push_back(return_path_->open_ask(envelope, now));
  }
  if (run.count > 0) deliver(run);
  publications_.report_missed();
  targets_.clear();
}

// A run is taken or refused as a whole.
bool Intake::continues(const Run& run, const wire::Envelope& envelope) const {
  const wire::Envelope& first = run.first;
  return envelope.kind == first.kind && envelope.same_route && run.count < longest_run &&
         envelope.traceparent == first.traceparent && (envelope.id == 0) == (first.id == 0) &&
         std::max(envelope.body.size(), first.body.size()) <= runtime_.options().max_message_size &&
         (envelope.kind == Kind::send || return_path_->has_room());
}

// A send to a pattern or a topic can come to nothing once for each endpoint that it reaches.
void Intake::count_sent(std::size_t envelopes) {
  constexpr std::uint64_t letters_each = 64;
  constexpr std::uint64_t most_at_once = 2'000'000;
  plausible_letters_ = std::min(most_at_once, plausible_letters_ + letters_each * envelopes);
}

// Leaves the run empty.
void Intake::deliver(Run& run) {
  publications_.report_missed();
  const SharedBytes bytes(run.bytes);
  if (run.first.kind == Kind::ask && run.first.route.target == session_path && !return_path_->overload()) {
    for (auto& asker : run.askers) return_path_->when_drained(std::move(asker));
  } else if (const std::optional<Error> why = refusal_of(run)) {
    refuse(run, *make_mail(run, bytes, std::move(run.askers)), *why);
  } else if (is_publication(run.first)) {
    fan_out(run, bytes);
  } else {
    // The caller of a service has kept its send, and can take it to another member unless it is accepted here.
    const bool is_kept = run.first.kind == Kind::send && run.first.id != 0;
    const bool within_share = is_within_share();
    for (const auto& target : targets_) {  // For asks there is only one.
      std::unique_ptr<detail::Mail> mail = make_mail(run, bytes, std::exchange(run.askers, {}));
      const bool passes = within_share || !target->inbox().overflows();
      const detail::Inbox::Posted posted =
          is_kept ? target->post_unless_ending(mail, passes) : target->post(mail, passes);
      if (!posted.taken) refuse(run, *mail, target->inbox().refusal());
      if (posted.crowded) throttle_.crowded(run.first.route.target, target);
    }
  }
  run.count = 0;
  run.askers.clear();
}

// A sender that keeps to its window cannot know how many others fill the same inbox.
bool Intake::is_within_share() const { return return_path_->waiting_bytes() < 2 * wire::window; }

void Intake::fan_out(const Run& run, const SharedBytes& bytes) {
  const std::string_view path = run.first.route.target;
  const auto audience = runtime_.groups().subscriptions().audience(topic_of(run.first));
  const auto origin =
      origin_ ? std::make_shared<const detail::Origin>(detail::Origin{origin_->principal, audience->origin->topic})
              : audience->origin;
  const bool within_share = is_within_share();
  bool crowded = false;
  for (const auto& subscriber : audience->subscribers) {
    std::unique_ptr<detail::Mail> mail = make_mail(run, bytes);
    mail->context.origin = origin;
    const detail::Subscriber::Posted posted = subscriber->post(mail, within_share || !subscriber->overflows());
    crowded = crowded || posted.crowded;
    if (!posted.missed) continue;

    // Unlike a send that is refused, this is news to the subscriber's env too.
    const std::string uri = subscriber->uri();
    detail::for_each_in(*mail, [&] { runtime_.dead_letters().publish(uri, mail->front(), *posted.missed); });
    return_to_sender(run.bytes, subscriber->path(), *posted.missed, say_);
  }
  if (const auto fullest = crowded ? audience->fullest() : nullptr) throttle_.crowded(path, fullest);
}

std::optional<Error> Intake::refusal_of(const Run& run) {
  const wire::Route& route = run.first.route;
  if (runtime_.shutting_down()) return runtime_.shutdown_error();
  if (auto why = too_large(run.first)) return why;
  if (auto why = run.first.kind == Kind::ask ? return_path_->overload() : std::nullopt) return why;
  if (is_publication(run.first)) return std::nullopt;
  const std::size_t matches = targets_of(route).size();
  if (matches == 0) return route.target_uid == 0 ? detail::no_match() : detail::has_stopped();
  if (matches > 1 && run.first.kind == Kind::ask) return detail::several_matches(matches);

  return std::nullopt;
}

void Intake::refuse(const Run& run, detail::Mail& mail, const Error& why) {
  if (mail.context.asker) return detail::for_each_in(mail, [&] { mail.context.asker->turn_away(why, mail.front()); });
  return_to_sender(run.bytes, run.first.route.target, why, say_, run.first.route.target_uid != 0);
  if (is_publication(run.first) && why.code() == ErrorCode::too_large)
    runtime_.groups().subscriptions().tell({.topic = std::string(topic_of(run.first)), .count = run.count});
}

std::unique_ptr<detail::Mail> Intake::make_mail(const Run& run, const SharedBytes& bytes, Askers askers) {
  const wire::Route& route = run.first.route;
  std::unique_ptr<detail::Mail> mail = return_path_->make_mail(bytes, run.count, std::move(askers));
  mail->context.origin = origin_;
  if (!run.first.traceparent.empty())
    mail->context.traceparent = std::make_shared<const std::string>(run.first.traceparent);
  if (route.sender_uid == 0) return mail;
  if (!sender_ || sender_->uid() != route.sender_uid) {
    sender_ = std::make_shared<RemoteRecipient>(runtime_.shared_from_this(), Destination{.peer = peer_}, env_,
                                                std::string(route.sender), route.sender_uid);
  }
  mail->context.sender = sender_;
  return mail;
}

const Intake::Cells& Intake::targets_of(const wire::Route& route) {
  if (route.target_uid == 0) return targets_ = runtime_.dispatcher().match(route.target);
  if (targets_.size() == 1 && targets_.front()->uid() == route.target_uid) return targets_;
  targets_.clear();
  auto cell = runtime_.dispatcher().find(route.target);
  if (cell && cell->uid() == route.target_uid) targets_.push_back(std::move(cell));
  return targets_;
}

void Intake::take_other(const wire::Envelope& envelope, TimePoint now) {
  switch (envelope.kind) {
    case Kind::reply:
    case Kind::error: return take_answer(envelope);
    case Kind::cancel: return return_path_->withdraw(envelope.id, envelope.type != to_string(ErrorCode::timeout));
    case Kind::dead_letter: return take_dead_letter(envelope);
    case Kind::watch:
    case Kind::stop: return take_signal(envelope, now);
    case Kind::pause: return peer_->pause(envelope.route.target, wire::decode_load(envelope.body));
    case Kind::resume: return peer_->resume(envelope.route.target);
    default: return;  // From a later version.
  }
}

void Intake::take_answer(const wire::Envelope& envelope) {
  std::optional<Error> failure =
      envelope.kind == Kind::error ? wire::decode_failure(envelope.body) : too_large(envelope);
  detail::Reader returned(envelope.returned);
  const std::string_view body = returned.at_end() ? std::string_view() : wire::Returned::read(returned).body;
  const std::shared_ptr<Pending> ask = peer_->take_ask(envelope.id);
  if (!ask) return envelope.kind == Kind::reply ? void(++runtime_.tally().late_replies) : void();
  if (!failure) return ask->reply({.name = envelope.type, .body = envelope.body});
  if (envelope.kind == Kind::error && ask->hand_back(*failure)) return;
  if (envelope.kind == Kind::reply)
    failure = failure->reworded(concat("its reply was refused: ", failure->what()), true);
  if (!failure->may_have_run() && !ask->type().empty()) {
    runtime_.dead_letters().publish(ask->target().uri(), {.name = ask->type(), .body = body}, *failure);
  }
  ask->fail(*failure);
}

void Intake::take_dead_letter(const wire::Envelope& envelope) {
  const Error why = wire::decode_failure(envelope.body);
  const std::string target = Uri{env_.name, env_.address, std::string(envelope.route.target)}.to_string();
  const std::uint64_t claimed = std::min(envelope.id, longest_run);
  const std::uint64_t believed = std::min(claimed, std::max<std::uint64_t>(plausible_letters_, 1));
  plausible_letters_ -= std::min(plausible_letters_, believed);
  detail::Reader returned(envelope.returned);
  for (auto left = believed; left > 0; --left) {
    const wire::Returned message = returned.at_end() ? wire::Returned() : wire::Returned::read(returned);
    const auto receipt = message.id != 0 ? peer_->take_ask(message.id) : nullptr;
    if (receipt && receipt->hand_back(why)) continue;
    runtime_.dead_letters().publish(target, {.name = envelope.type, .body = message.body}, why);
    if (receipt) receipt->fail(why);
  }
  runtime_.dead_letters().count_unpublished(claimed - believed);
}

void Intake::take_signal(const wire::Envelope& envelope, TimePoint now) {
  using detail::Signal;
  const bool watches = envelope.kind == Kind::watch;
  Signal signal = watches ? Signal::watch : Signal::stop;
  if (watches && envelope.type == detail::poison_pill_type) signal = Signal::graceful_stop;
  const std::shared_ptr<detail::Asker> watcher = watches ? return_path_->open_ask(envelope, now) : nullptr;

  if (const auto why = watches ? return_path_->overload() : std::nullopt) return watcher->fail(*why);
  const Cells& targets = targets_of(envelope.route);
  if (targets.empty() || envelope.route.target_uid == 0)
    return watcher ? detail::fulfil(*watcher, std::string()) : void();
  const std::optional<Error> denial = signal == Signal::watch ? std::nullopt : targets.front()->denies_stop(true);
  if (!denial) return targets.front()->obey(signal, watcher);
  if (watcher) return watcher->fail(*denial);
  say_({.kind = Kind::dead_letter,
        .route = {.target = envelope.route.target},
        .id = 1,
        .type = detail::stop_type,
        .body = wire::encode_failure(*denial).view()});
}

std::optional<Error> Intake::too_large(const wire::Envelope& envelope) const {
  const std::size_t limit = runtime_.options().max_message_size;
  if (envelope.body.size() <= limit) return std::nullopt;
  return Error(ErrorCode::too_large,
               concat("a body of ", format_size(envelope.body.size()), " is over the limit of ", format_size(limit),
                      " of env ", quote(runtime_.id().name), " (max_message_size)"));
}

}  // namespace askbus::remote
