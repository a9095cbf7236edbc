#include "remote/conversation.hpp"

#include "runtime/runtime.hpp"

namespace askbus::remote {
namespace {

/// The most that Outbox can pack for a peer with this limit. A frame that is larger holds one oversized message.
std::size_t largest_batch(std::size_t max_message_size) {
  return wire::max_frame_size(max_message_size) - wire::full_frame;
}

/// How long a flush, or an env that leaves, waits for what matters to nobody. A peer that is well has it by then.
constexpr Duration courtesy = std::chrono::milliseconds(250);

/// A peer's word for its own address is dialled and shown, so it must at least be one.
std::string checked_address(std::string_view address) {
  try {
    return address.empty() ? std::string() : HostPort::parse(address).to_string();
  } catch (const Error&) {
    return {};
  }
}

/// Whether its id is that of an ask, a watch or a receipt.
bool has_pending(const wire::Envelope& envelope) {
  if (envelope.kind == wire::Kind::send) return envelope.id != 0 && envelope.route.target_uid != 0;
  return envelope.kind == wire::Kind::ask || envelope.kind == wire::Kind::watch;
}

}  // namespace

void sign(wire::SessionHeader& header, const EnvId& self, const Links::Link& link, std::string_view to,
          std::uint64_t to_incarnation) {
  header.from = self.name;
  header.from_incarnation = self.incarnation;
  header.principal = link.far_end.knows_us_as;
  header.address = self.address;
  header.to = to;
  header.to_incarnation = to_incarnation;
}

Conversation::Conversation(std::shared_ptr<Peer> peer, Links& links, PublisherLog& publishers, std::uint64_t token,
                           TimePoint now)
    : peer_(std::move(peer)),
      runtime_(peer_->runtime()),
      links_(links),
      publishers_(publishers),
      session_(*this, runtime_.options(), token, now),
      now_(now) {}

bool Conversation::receive(LinkId route, const wire::SessionHeader& header, std::string_view envelopes, TimePoint now) {
  now_ = now;
  if (intake_ && header.principal != intake_->principal()) return true;  // Another key that may take the same name.
  const Session::Heard heard = session_.receive(route, header, envelopes.size(), now);
  ever_heard_ = true;
  if (session_.has_opened()) peer_->set_heard(session_.heard());
  if (std::ranges::find(heard_on_, route) == heard_on_.end()) heard_on_.push_back(route);
  if (session_.is_open() && !intake_) opened(header);
  if (heard != Session::Heard::envelopes || !intake_) return heard != Session::Heard::new_session;
  try {
    intake_->take(envelopes, now);
  } catch (const Error& why) {
    runtime_.log().warning("env ", quote(peer_->name()), " sent a malformed envelope: ", why.what());
    session_.abort({ErrorCode::bad_message, concat("its env sent a malformed envelope: ", why.what()), true});
  }
  if (said_.count > 0) last_retort_ = session_.last_sent() + 1;
  send_what_was_said();
  return true;
}

void Conversation::pump(TimePoint now) {
  now_ = now;
  filling_ = false;
  if (has_ended()) return;
  if (!session_.has_opened() && peer_->has_frames()) {
    session_.open(now);
    look_for_peer();
  }
  if (intake_) intake_->throttle().review(false);
  send_what_was_said();
  while (session_.has_room()) {
    std::optional<Batch> batch = peer_->take_frame(now, filling_);
    if (!batch) break;
    reported_in_flight_ += batch->bytes.size();
    if (intake_) intake_->count_sent(batch->count);
    send(std::move(*batch));
    last_posted_ = session_.last_sent();
  }
  if (std::exchange(reported_in_flight_, session_.unacknowledged_bytes()) != session_.unacknowledged_bytes()) {
    peer_->set_in_flight(session_.unacknowledged_count(), session_.unacknowledged_bytes());
  }
  if (intake_) peer_->report(session_.accepted());
  review_flushes();
  session_.acknowledge(now);
  if (too_large_) session_.abort(*too_large_);
}

TimePoint Conversation::tick(TimePoint now) {
  now_ = now;
  const bool throttles = intake_ && !intake_->throttle().idle();
  if (throttles && session_.route() && now >= next_report_ && session_.unacknowledged_bytes() < 2 * wire::window) {
    next_report_ = now + Session::ack_delay;
    intake_->throttle().review(true);
  }
  session_.tick(now);
  pump(now);
  look_for_peer();
  // Answers and notices pass the hard limit, but a peer that never acknowledges them must not fill this process.
  if (peer_->backlog() / 2 > backlog_limit(runtime_.options())) {
    session_.abort({ErrorCode::overloaded, "its env does not take what is sent to it (hard_limit)", true});
  }
  const TimePoint next = session_.tick(now);
  if (throttles) return std::min(next, now + Session::ack_delay);
  return flushes_.empty() && leaving_since_ == never ? next : std::min(next, now + courtesy / 2);
}

void Conversation::link_came_up(LinkId link, bool direct, TimePoint now) {
  denied_by_.erase(link);
  if (direct || !session_.route()) session_.route_gained(link, now);
}

void Conversation::link_went_down(LinkId link, bool direct, TimePoint now) {
  // A link that the peer gave up before it used it, or has replaced, says nothing of the peer by closing.
  const bool in_use = std::erase(heard_on_, link) > 0 || !session_.has_opened();
  const bool replaced = std::ranges::any_of(heard_on_, [this](LinkId other) {
    const Links::Link* const each = links_.find(other);
    return each != nullptr && each->up && !each->to_broker;
  });
  if (direct && in_use && !replaced) {
    session_.peer_closed(link, now);
  } else {
    session_.route_lost(link, now);
  }
  if (direct) forget_aliases();
}

void Conversation::take_presence(LinkId broker, const wire::Presence& presence, TimePoint now) {
  using Status = wire::Presence::Status;
  now_ = now;
  const bool about_peer = presence.incarnation == peer_->incarnation();
  if (presence.status == Status::here && about_peer) return void(denied_by_.erase(broker));
  if (presence.status == Status::revoked) {
    const bool direct = session_.route() && !links_.find(*session_.route())->to_broker;
    if (!about_peer || direct) return;
    return session_.abort(
        {ErrorCode::denied, "the permit by which the session was opened has lost that right (`talk_to`)", true});
  }
  const bool forbids = presence.status == Status::denied || presence.status == Status::cut_off;
  if ((forbids || presence.status == Status::closed) && !about_peer) return;
  if (presence.status == Status::denied && session_.peer_is_opening(now)) return;
  forbidden_ = forbidden_ || forbids;
  bounced_ = true;
  if (forbids || presence.status == Status::absent || presence.status == Status::here) denied_by_.insert(broker);
  // Another incarnation in its place shows as well as a notice does that its link has closed.
  if (presence.status == Status::closed || (presence.status == Status::here && !session_.route())) {
    session_.peer_closed(broker, now);
    forget_aliases();
  } else {
    session_.route_lost(broker, now);
  }
  look_for_peer();
}

void Conversation::adopt(std::shared_ptr<Alias> alias, TimePoint now) {
  found_at_.insert(alias->env.address);
  aliases_.push_back(std::move(alias));
  session_.open(now);
}

bool Conversation::answers_to(const std::string& address) const {
  if (has_ended()) return false;
  return found_at_.contains(address) || (session_.is_open() && (address.empty() || address == peer_->id().address));
}

void Conversation::keep_until_delivered(std::shared_ptr<void> token, TimePoint now) {
  flushes_.push_back({.token = std::move(token), .frames = peer_->frames_taken_and_started().second, .began = now});
}

void Conversation::settle() {
  const Error ending = *session_.ending();
  const std::string trouble = peer_->trouble();
  const std::string text =
      trouble.empty() || ending.code() != ErrorCode::unreachable ? ending.what() : concat(ending.what(), "; ", trouble);
  forget_aliases();
  if (intake_) peer_->report(session_.accepted());
  Peer::Remains remains = peer_->end_session();
  Marks in_doubt;
  for (const Batch& batch : session_.take_unacknowledged()) {
    if (ending.may_have_run()) in_doubt.raise(batch.marks);
    give_up(batch, remains.asks, ending.reworded(text, ending.may_have_run()));
  }
  for (const Batch& batch : remains.unsent) give_up(batch, remains.asks, ending.reworded(text, false));
  for (const auto& [id, ask] : remains.asks) ask->fail(ending.reworded(text, true));
  if (remains.listener) {
    remains.listener->ended({.why = ending.reworded(text, false),
                             .said_goodbye = session_.peer_has_left(),
                             .last_that_may_have_run = in_doubt.publication,
                             .heard = intake_ ? std::optional(session_.heard()) : std::nullopt});
  }
  if (!intake_) return;
  publishers_.session_ended(intake_->env(), session_.peer_has_left(), session_.heard(), now_);
  runtime_.log().info("the session with env ", quote(peer_->name()), " has ended: ", text);
  --runtime_.tally().sessions;
  runtime_.network_events().disconnected(intake_->env());
}

std::vector<LinkId> Conversation::routes() const {
  return links_.routes(runtime_.id().incarnation, peer_->name(), peer_->incarnation());
}

void Conversation::transmit(LinkId route, wire::SessionHeader header, std::string_view envelopes) {
  const Links::Link* const link = links_.find(route);
  if (link == nullptr || !link->up) return;
  if (envelopes.size() > largest_batch(link->far_end.max_message_size)) {
    // It was numbered for a route with a higher limit. It can neither go nor be left out.
    too_large_ =
        Error(ErrorCode::too_large, "a message is over the limit of the only route left (max_message_size)", true);
    return;
  }
  sign(header, runtime_.id(), *link, peer_->name(), peer_->incarnation());
  links_.network().send(route, header, envelopes);
}

void Conversation::opened(const wire::SessionHeader& header) {
  const EnvId env{
      .name = peer_->name(), .incarnation = peer_->incarnation(), .address = checked_address(header.address)};
  peer_->learn_address(env.address);
  publishers_.session_opened(env);
  intake_.emplace(peer_, env, header.principal, publishers_, [this](const wire::Envelope& envelope) { say(envelope); });
  runtime_.log().info("a session with env ", quote(env.name), " has opened");
  ++runtime_.tally().sessions;
  runtime_.network_events().connected(env);
}

void Conversation::say(wire::Envelope envelope) {
  if (!envelope.returned.empty() && (envelope.load() > largest_body() + wire::full_frame ||
                                     session_.unacknowledged_bytes() >= backlog_limit(runtime_.options()))) {
    envelope.returned = {};  // The notice itself must get through.
  }
  if (said_.count > 0 && said_.bytes.size() + envelope.returned.size() >= wire::full_frame && session_.is_open())
    session_.send(std::exchange(said_, {}), now_, true);
  said_.add(envelope);
}

void Conversation::send_what_was_said() {
  if (said_.count > 0 && session_.is_open()) session_.send(std::exchange(said_, {}), now_);
}

void Conversation::send(Batch batch) {
  const std::size_t limit = largest_body();
  if (batch.bytes.size() <= largest_batch(limit)) return session_.send(std::move(batch), now_);
  const std::string whose =
      limit == session_.peer_max_message_size() ? concat("env ", quote(peer_->name())) : "the broker";
  refuse_oversized(batch, {ErrorCode::too_large, concat("the body is over the limit of ", format_size(limit), " of ",
                                                        whose, " (max_message_size)")});
}

void Conversation::refuse_oversized(const Batch& batch, const Error& why) {
  for (wire::EnvelopeReader envelope(batch.bytes.view()); envelope.next();) {
    if (envelope->kind == wire::Kind::reply) {
      const wire::Buffer failure =
          wire::encode_failure(why.reworded(concat("its reply could not be sent: ", why.what()), true));
      say({.kind = wire::Kind::error, .id = envelope->id, .body = failure.view()});
    } else if (!envelope->returned.empty()) {
      say(*envelope);
    } else if (envelope->id != 0 && is_publication(*envelope)) {
      if (const auto listener = peer_->listener()) listener->refused(envelope->id, why);
    } else {
      const auto ask = has_pending(*envelope) ? peer_->take_ask(envelope->id) : nullptr;
      give_up_on(runtime_, peer_->id(), *envelope, ask.get(), why);
    }
  }
  send_what_was_said();
}

std::size_t Conversation::largest_body() const {
  const Links::Link* const link = session_.route() ? links_.find(*session_.route()) : nullptr;
  const std::size_t limit = session_.peer_max_message_size();
  return link == nullptr ? limit : std::min(limit, link->far_end.max_message_size);
}

void Conversation::review_flushes() {
  if (flushes_.empty() && leaving_since_ == never) return;
  const auto is_pointless_since = [this](TimePoint began) {
    return now_ - began >= courtesy && !peer_->has_mail(session_.unacknowledged_weight());
  };
  while (!flushes_.empty() && is_pointless_since(flushes_.front().began)) flushes_.pop_front();
  const auto [taken, started] = peer_->frames_taken_and_started();
  if (leaving_since_ != never &&
      ((taken == started && session_.acknowledged() >= last_posted_) || is_pointless_since(leaving_since_))) {
    session_.stop_accepting();
    if (session_.acknowledged() >= last_retort_) session_.leave(now_);
  }
  bool urge = false;
  for (auto flush = flushes_.rbegin(); flush != flushes_.rend() && !flush->sequence; ++flush) {
    if (flush->frames > taken) continue;
    flush->sequence = session_.last_sent();
    urge = session_.acknowledged() < session_.last_sent();
  }
  if (urge) session_.urge(now_);
  while (!flushes_.empty() && flushes_.front().sequence && *flushes_.front().sequence <= session_.acknowledged())
    flushes_.pop_front();
}

// While the session has no route: dials the peer if that may help, and gives up on one that nobody has heard of.
void Conversation::look_for_peer() {
  if (has_ended() || !session_.searching()) {
    if (std::exchange(troubled_, false) && !has_ended()) peer_->set_trouble({});
    bounced_ = forbidden_ = false;
    return;
  }
  const std::vector<LinkId> known = routes();
  const bool brokers_deny = std::ranges::all_of(known, [this](LinkId link) { return denied_by_.contains(link); });

  const std::string address = peer_->id().address;
  const bool worth_dialling =
      known.empty() || bounced_ || now_ - session_.searching_since() >= runtime_.options().heartbeat;
  const bool has_direct_link = !known.empty() && !links_.find(known.front())->to_broker;
  const Links::Link* const dialled =
      !address.empty() && worth_dialling && !has_direct_link ? &links_.dial(address, now_) : nullptr;
  const bool dial_failed = dialled != nullptr && dialled->failure && dialled->failed_at >= session_.searching_since();
  peer_->set_trouble(dial_failed ? dialled->failure->what() : links_.broker_trouble());
  troubled_ = true;

  const bool no_direct_way = address.empty() || (dial_failed && dialled->failure->code() != ErrorCode::unreachable) ||
                             (dialled != nullptr && dialled->up);
  if (brokers_deny && no_direct_way) {
    const std::optional<Error> denial = forbidden_ ? may_not_talk_to(peer_->name()) : links_.denial_by_brokers();
    if (denial) return session_.abort(denial->reworded(denial->what(), session_.has_opened()));
  }

  // A peer that has been heard may have opened its side, and be sending.
  if (ever_heard_ || !brokers_deny || !links_.broker_trouble().empty()) return;
  if (address.empty()) {
    session_.abort(
        {ErrorCode::unreachable,
         "there is no route to its env: it has no link to this one, no address, and is on none of this one's brokers"});
  } else if (dialled != nullptr && dialled->up) {
    session_.abort({ErrorCode::unreachable, concat("another env, or another run of it, now listens at ", address)});
  } else if (dial_failed) {
    dialled->failure->code() == ErrorCode::unreachable ? session_.start_grace(now_) : session_.abort(*dialled->failure);
  }
}

void Conversation::forget_aliases() {
  for (const auto& alias : std::exchange(aliases_, {})) alias->line->forget(*alias, *peer_);
}

void Conversation::give_up(const Batch& batch, Outbox::Asks& asks, const Error& why) const {
  const EnvId env = peer_->id();
  for (wire::EnvelopeReader envelope(batch.bytes.view()); envelope.next();) {
    const auto ask = has_pending(*envelope) ? asks.extract(envelope->id) : Outbox::Asks::node_type();
    give_up_on(runtime_, env, *envelope, ask ? ask.mapped().get() : nullptr, why);
  }
}

}  // namespace askbus::remote
