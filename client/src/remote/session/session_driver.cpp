#include "remote/session/session_driver.hpp"

namespace askbus::detail {
namespace {

/// A peer's word for its own address is dialled and shown, so it must at least be one.
std::string checked_address(std::string_view address) {
  try {
    return address.empty() ? std::string() : HostPort::parse(address).to_string();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

void sign(wire::SessionHeader& header, const EnvId& self, const Link& link, std::string_view to,
          std::uint64_t to_incarnation) {
  header.from = self.name;
  header.from_incarnation = self.incarnation;
  header.principal = link.far_end.knows_us_as;
  header.address = self.address;
  header.to = to;
  header.to_incarnation = to_incarnation;
}

SessionDriver::SessionDriver(std::shared_ptr<Peer> peer, const Surroundings& around, std::uint64_t token, TimePoint now)
    : peer_(std::move(peer)),
      around_(around),
      session_(*this, runtime_.options(), peer_->in_flight(), token, now),
      now_(now) {}

bool SessionDriver::receive(LinkId route, const wire::SessionHeader& header, std::string_view envelopes,
                            TimePoint now) {
  now_ = now;
  if (inbound_ && header.principal != inbound_->principal()) return true;  // Another key that may take the same name.
  const Session::Heard heard = session_.receive(route, header, envelopes.size(), now);

  routing_.heard_on(route);
  if (session_.is_open() && !inbound_) opened(header);
  if (heard != Session::Heard::envelopes || !inbound_) return heard != Session::Heard::new_session;
  const std::uint64_t sent_before = session_.last_sent();
  inbound_->set_window(session_.peer_window());
  try {
    inbound_->take(envelopes, now);
  } catch (const Error& why) {
    const bool malformed = why.code() != ErrorCode::overloaded;
    const std::string text = concat(malformed ? " sent a malformed envelope: " : " sent too much: ", why.what());
    runtime_.log().warning("env ", quote(peer_->name()), text);
    session_.abort({malformed ? ErrorCode::bad_message : why.code(), concat("its env", text), true});
  }
  sender_.flush_control(now);
  if (session_.last_sent() != sent_before) flusher().note_response();
  return true;
}

void SessionDriver::pump(TimePoint now) {
  now_ = now;

  if (session_.has_ended()) return;
  if (!session_.has_opened() && peer_->has_frames()) {
    session_.open(now);
    routing_.look_for_peer(now);
  }
  if (inbound_) inbound_->review();
  if (shortcut_) shortcut_->review(now);
  // A publisher judges a subscriber that has paused it sooner than a link would.
  session_.want_heartbeats(peer_->any_paused(), now);
  const std::size_t envelopes = sender_.pump(now);
  if (inbound_) inbound_->count_sent(envelopes);
  if (inbound_) peer_->report(session_.take_receipts());
  flusher().review(now);
  tell_liveness();
  if (inbound_ && std::exchange(told_route_, session_.route()) != session_.route()) tell_route();
  session_.acknowledge(now);
  if (too_large_) session_.abort(*too_large_);
}

void SessionDriver::tell_liveness() {
  if (!session_.has_opened()) return;
  const Liveness& liveness = session_.liveness();
  peer_->set_heard(liveness.heard());
  peer_->set_silent_since(liveness.is_quiet() ? never : liveness.last_known_alive());
}

void SessionDriver::tell_route() {
  const Link* const link = told_route_ ? around_.links.find(*told_route_) : nullptr;
  SessionRoute route = SessionRoute::none;
  if (link != nullptr) route = link->to_broker ? SessionRoute::broker : SessionRoute::direct;
  if (link != nullptr && link->shortcut == ShortcutKind::ring) route = SessionRoute::shared_memory;
  peer_->set_near(route == SessionRoute::shared_memory);
  runtime_.counters().sessions.set(peer_->name(), peer_->incarnation(), route);
}

TimePoint SessionDriver::tick(TimePoint now) {
  now_ = now;
  const bool throttles = inbound_ && !inbound_->throttle().idle();
  if (throttles && session_.route() && now >= next_report_ && session_.unacknowledged_bytes() < 2 * session_.window()) {
    next_report_ = now + std::max(Session::ack_delay, session_.path().round_trip());  // Or they would fill a slow path.
    inbound_->throttle().review(true);
  }
  session_.tick(now);
  const TimePoint next_review = shortcut_ && session_.is_open() ? shortcut_->tick(now) : never;
  pump(now);
  routing_.look_for_peer(now);
  // Answers and notices pass the hard limit, but a peer that never acknowledges them must not fill this process.
  if (peer_->backlog() / 2 > backlog_limit(runtime_.options())) {
    session_.abort({ErrorCode::overloaded, "its env does not take what is sent to it (hard_limit)", true});
  }
  const TimePoint next = std::min(session_.tick(now), next_review);
  if (throttles) return std::min(next, now + Session::ack_delay);
  if (!flusher().idle()) return std::min(next, now + SessionFlusher::courtesy / 2);
  return session_.rests() ? next : std::min(next, now + runtime_.options().heartbeat);
}

void SessionDriver::settle() {
  const Error ending = *session_.ending();
  const std::string trouble = peer_->trouble();
  const std::string text =
      trouble.empty() || ending.code() != ErrorCode::unreachable ? ending.what() : concat(ending.what(), "; ", trouble);
  routing_.forget_names();
  if (inbound_) peer_->report(session_.take_receipts());
  const TimePoint alive = session_.liveness().witness() ? now_ : session_.liveness().last_known_alive();
  sender_.settle(ending.reworded(text, ending.may_have_run()), inbound_ ? std::optional(alive) : std::nullopt);
  if (!inbound_) return;
  inbound_->end_streams(ending.reworded(text, true));
  runtime_.log().info("the session with env ", quote(peer_->name()), " has ended: ", text);
  runtime_.counters().sessions.remove(peer_->name(), peer_->incarnation());
  for (auto* const each : around_.listeners)
    each->on_session_ended(inbound_->env(), session_.peer_has_left(), alive, now_);
}

bool SessionDriver::vouches(LinkId route) const {
  const Link* const link = around_.links.find(route);
  return link != nullptr && link->up && link->far_end.has(wire::vouching);
}

bool SessionDriver::is_ring(LinkId route) const {
  const Link* const link = around_.links.find(route);
  return link != nullptr && link->shortcut == ShortcutKind::ring;
}

void SessionDriver::transmit(LinkId route, wire::SessionHeader header, std::string_view envelopes,
                             const wire::SharedSpan& shared) {
  const Link* const link = around_.links.find(route);
  if (link == nullptr || !link->up) return;
  if (envelopes.size() + shared.size() > largest_batch(link->far_end.max_message_size)) {
    // It was numbered for a route with a higher limit. It can neither go nor be left out.
    too_large_ =
        Error(ErrorCode::too_large, "a message is over the limit of the only route left (max_message_size)", true);
    return;
  }
  sign(header, runtime_.id(), *link, peer_->name(), peer_->incarnation());
  shared.empty() ? link->driver->send(route, header, envelopes)
                 : link->driver->send_shared(route, header, envelopes, shared);
}

void SessionDriver::opened(const wire::SessionHeader& header) {
  const EnvId env{
      .name = peer_->name(), .incarnation = peer_->incarnation(), .address = checked_address(header.address)};
  peer_->learn_address(env.address);
  if (!session_.peer_has(wire::streams)) peer_->refuse_streams();

  const InboundDispatcher::WayBack way_back{
      .send_control = [this](const wire::Envelope& envelope) { sender_.send_control(envelope, now_); },
      .hold = [this](std::uint64_t id, bool holds) { sender_.hold(id, holds); },
      .take_invitation = [this](std::string_view body) { shortcut_->take_invitation(body, now_); }};
  shortcut_.emplace(Shortcut::Parts{session_, *peer_, around_.links, routing_, way_back.send_control},
                    around_.shortcuts, header.principal);
  inbound_.emplace(peer_, env, header.principal, around_.mounts, around_.unfinished, way_back);
  runtime_.log().info("a session with env ", quote(env.name), " has opened");
  told_route_ = session_.route();
  tell_route();
  for (auto* const each : around_.listeners) each->on_session_opened(env);
}

}  // namespace askbus::detail
