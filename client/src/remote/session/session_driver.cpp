#include "remote/session/session_driver.hpp"

namespace askbus::detail {
namespace {

/// The most that Outbox can pack for a peer with this limit. A frame that is larger holds one oversized message.
std::size_t largest_batch(std::size_t max_message_size) {
  return wire::max_frame_size(max_message_size) - wire::full_frame;
}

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
  if (session_.has_opened()) peer_->set_heard(session_.heard());
  routing_.heard_on(route);
  if (session_.is_open() && !inbound_) opened(header);
  if (heard != Session::Heard::envelopes || !inbound_) return heard != Session::Heard::new_session;
  try {
    inbound_->take(envelopes, now);
  } catch (const Error& why) {
    runtime_.log().warning("env ", quote(peer_->name()), " sent a malformed envelope: ", why.what());
    session_.abort({ErrorCode::bad_message, concat("its env sent a malformed envelope: ", why.what()), true});
  }
  if (control_.count > 0) flusher_.note_response();
  flush_control();
  return true;
}

void SessionDriver::pump(TimePoint now) {
  now_ = now;
  filling_ = false;
  if (session_.has_ended()) return;
  if (!session_.has_opened() && peer_->has_frames()) {
    session_.open(now);
    routing_.look_for_peer(now);
  }
  if (inbound_) inbound_->throttle().review(false);
  flush_control();
  while (session_.has_room()) {
    std::optional<Batch> batch = peer_->take_frame(now, filling_);
    if (!batch) break;

    if (inbound_) inbound_->count_sent(batch->count);
    send(std::move(*batch));
    flusher_.note_posted();
  }
  if (std::exchange(last_acknowledged_, session_.acknowledged()) != session_.acknowledged()) peer_->note_acknowledged();
  if (inbound_) peer_->report(session_.accepted());
  flusher_.review(now);
  session_.acknowledge(now);
  if (too_large_) session_.abort(*too_large_);
}

TimePoint SessionDriver::tick(TimePoint now) {
  now_ = now;
  const bool throttles = inbound_ && !inbound_->throttle().idle();
  if (throttles && session_.route() && now >= next_report_ && session_.unacknowledged_bytes() < 2 * wire::window) {
    next_report_ = now + Session::ack_delay;
    inbound_->throttle().review(true);
  }
  session_.tick(now);
  pump(now);
  routing_.look_for_peer(now);
  // Answers and notices pass the hard limit, but a peer that never acknowledges them must not fill this process.
  if (peer_->backlog() / 2 > backlog_limit(runtime_.options())) {
    session_.abort({ErrorCode::overloaded, "its env does not take what is sent to it (hard_limit)", true});
  }
  const TimePoint next = session_.tick(now);
  if (throttles) return std::min(next, now + Session::ack_delay);
  return flusher_.idle() ? next : std::min(next, now + SessionFlusher::courtesy / 2);
}

void SessionDriver::settle() {
  const Error ending = *session_.ending();
  const std::string trouble = peer_->trouble();
  const std::string text =
      trouble.empty() || ending.code() != ErrorCode::unreachable ? ending.what() : concat(ending.what(), "; ", trouble);
  routing_.forget_names();
  if (inbound_) peer_->report(session_.accepted());
  const std::vector<Batch> unacknowledged = session_.take_unacknowledged();
  Peer::Leftovers leftovers = peer_->end_session();
  Watermarks in_doubt;
  for (const Batch& batch : unacknowledged) {
    if (ending.may_have_run()) in_doubt.raise(batch.watermarks);
    give_up(batch, leftovers.asks, ending.reworded(text, ending.may_have_run()));
  }
  for (const Batch& batch : leftovers.unsent) give_up(batch, leftovers.asks, ending.reworded(text, false));
  for (const auto& [id, ask] : leftovers.asks) ask->fail(ending.reworded(text, true));
  if (leftovers.listener) {
    leftovers.listener->ended({.why = ending.reworded(text, false),
                               .said_goodbye = session_.peer_has_left(),
                               .last_that_may_have_run = in_doubt.numbered,
                               .heard = inbound_ ? std::optional(session_.heard()) : std::nullopt});
  }
  if (!inbound_) return;

  runtime_.log().info("the session with env ", quote(peer_->name()), " has ended: ", text);
  --runtime_.counters().sessions;
  for (auto* const each : around_.listeners)
    each->on_session_ended(inbound_->env(), session_.peer_has_left(), session_.heard(), now_);
}

void SessionDriver::transmit(LinkId route, wire::SessionHeader header, std::string_view envelopes) {
  const Link* const link = around_.links.find(route);
  if (link == nullptr || !link->up) return;
  if (envelopes.size() > largest_batch(link->far_end.max_message_size)) {
    // It was numbered for a route with a higher limit. It can neither go nor be left out.
    too_large_ =
        Error(ErrorCode::too_large, "a message is over the limit of the only route left (max_message_size)", true);
    return;
  }
  sign(header, runtime_.id(), *link, peer_->name(), peer_->incarnation());
  link->driver->send(route, header, envelopes);
}

void SessionDriver::opened(const wire::SessionHeader& header) {
  const EnvId env{
      .name = peer_->name(), .incarnation = peer_->incarnation(), .address = checked_address(header.address)};
  peer_->learn_address(env.address);

  inbound_.emplace(peer_, env, header.principal, around_.mounts,
                   [this](const wire::Envelope& envelope) { send_control(envelope); });
  runtime_.log().info("a session with env ", quote(env.name), " has opened");
  ++runtime_.counters().sessions;
  for (auto* const each : around_.listeners) each->on_session_opened(env);
}

void SessionDriver::send_control(wire::Envelope envelope) {
  if (!envelope.returned.empty() && (envelope.load() > largest_body() + wire::full_frame ||
                                     session_.unacknowledged_bytes() >= backlog_limit(runtime_.options()))) {
    envelope.returned = {};  // The notice itself must get through.
  }
  if (control_.count > 0 && control_.bytes.size() + envelope.returned.size() >= wire::full_frame && session_.is_open())
    session_.send(std::exchange(control_, {}), now_, true);
  control_.add(envelope);
}

void SessionDriver::flush_control() {
  if (control_.count > 0 && session_.is_open()) session_.send(std::exchange(control_, {}), now_);
}

void SessionDriver::send(Batch batch) {
  const std::size_t limit = largest_body();
  if (batch.bytes.size() <= largest_batch(limit)) return session_.send(std::move(batch), now_);
  const std::string whose =
      limit == session_.peer_max_message_size() ? concat("env ", quote(peer_->name())) : "the broker";
  refuse_oversized(batch, {ErrorCode::too_large, concat("the body is over the limit of ", format_size(limit), " of ",
                                                        whose, " (max_message_size)")});
  peer_->note_acknowledged();  // It has left the outbox, and will never be in flight.
}

void SessionDriver::refuse_oversized(const Batch& batch, const Error& why) {
  for (wire::EnvelopeReader envelope(batch.bytes.view()); envelope.next();) {
    if (envelope->kind == wire::Kind::reply) {
      const wire::Buffer failure =
          wire::encode_failure(why.reworded(concat("its reply could not be sent: ", why.what()), true));
      send_control({.kind = wire::Kind::error, .id = envelope->id, .body = failure.view()});
    } else if (!envelope->returned.empty()) {
      send_control(*envelope);
    } else if (is_numbered(*envelope)) {
      if (const auto listener = peer_->listener()) listener->refused(envelope->id, why);
    } else {
      const auto ask = has_pending(*envelope) ? peer_->take_ask(envelope->id) : nullptr;
      give_up_on(runtime_, peer_->id(), *envelope, ask.get(), why);
    }
  }
  flush_control();
}

std::size_t SessionDriver::largest_body() const {
  const Link* const link = session_.route() ? around_.links.find(*session_.route()) : nullptr;
  const std::size_t limit = session_.peer_max_message_size();
  return link == nullptr ? limit : std::min(limit, link->far_end.max_message_size);
}

void SessionDriver::give_up(const Batch& batch, Outbox::Asks& asks, const Error& why) const {
  const EnvId env = peer_->id();
  for (wire::EnvelopeReader envelope(batch.bytes.view()); envelope.next();) {
    const auto ask = has_pending(*envelope) ? asks.extract(envelope->id) : Outbox::Asks::node_type();
    give_up_on(runtime_, env, *envelope, ask ? ask.mapped().get() : nullptr, why);
  }
}

}  // namespace askbus::detail
