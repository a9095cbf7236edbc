#include "remote/session/session.hpp"

#include "text.hpp"

namespace askbus::detail {
namespace {

constexpr std::size_t most_before_ack = wire::usual_window / 4;

/// A resting session still beats this seldom, in case its peer has ended it and no word of that got through.
constexpr int beats_at_rest = 600;

Error lost(const auto&... why) { return {ErrorCode::unreachable, concat(why...), true}; }
Error forgotten() { return lost("its env has ended the session"); }
Error has_left() { return {ErrorCode::shutting_down, "this env has shut down", true}; }

}  // namespace

Session::Session(Wire& wire, const EnvOptions& options, InFlight& in_flight, std::uint64_t token, TimePoint now)
    : wire_(wire),
      options_(options),
      in_flight_(in_flight),
      token_(token),
      searching_since_(now),
      liveness_(now),
      spoke_(now) {}

void Session::open(TimePoint now) {
  if (has_opened() || std::exchange(opening_, true)) return;
  liveness_.restart(now);
  search(now, false);
}

Session::Heard Session::receive(LinkId route, const Header& header, std::size_t payload_size, TimePoint now) {
  check_expiry(now);  // First, so that a process that was frozen runs no stale work.
  if (ending_) return Heard::new_session;
  if (header.has(Header::reset)) {
    if (header.has(Header::full) && !has_opened() && header.peer_token == token_) {
      ending_ = Error(ErrorCode::overloaded, "its env has as many sessions as it may have (max_sessions)");
    }
    if (has_opened() && header.peer_token == token_ && header.token == peer_token_)
      ending_ = leaving_ ? has_left() : forgotten();  // A reset is how a goodbye is answered.
    return Heard::nothing_new;
  }
  if (header.peer_token == 0) return receive_open(route, header, now);
  if (!belongs(route, header)) return Heard::nothing_new;

  take_extras(header);
  liveness_.note_heard(header.has(Header::quiet) && peer_has(wire::vouching), now);
  grace_ends_ = never;

  const bool in_order = header.sequence <= received_ + (payload_size > 0 ? 1 : 0);
  take_ack(header, in_order || !accepting_, now);
  if (!ending_ && header.has(Header::goodbye)) {
    wire_.transmit(route, reset_for(header), {}, {});
    peer_has_left_ = true;
    ending_ = Error(ErrorCode::shutting_down, "its env has shut down", !in_order);
  }
  if (ending_) return Heard::nothing_new;
  // Before the frame counts as received: nothing may acknowledge it until the caller has dealt with it.
  take_flags(route, header, now);
  if (route == route_ && route != liveness_.witness() && may_be_witness(route)) liveness_.gain_witness(route);
  return take_sequence(header, payload_size, now) ? Heard::envelopes : Heard::nothing_new;
}

Session::Heard Session::receive_open(LinkId route, const Header& header, TimePoint now) {
  if (has_opened() && header.token > peer_token_) {
    ending_ = forgotten();
    return Heard::new_session;
  }
  if (has_opened() && header.token < peer_token_) return Heard::nothing_new;
  // The open may be stale, so its token is only echoed. It is believed when it comes back with this side's own.
  if (!opening_ && !has_opened()) liveness_.restart(now);
  grace_ends_ = never;  // The answer may open the peer's side, which must not find this one gone.
  invitation_ends_ = now + options_.heartbeat;
  Header reply = this->header(Header::probe | Header::answer);
  reply.peer_token = header.token;
  wire_.transmit(route, reply, {}, {});
  return Heard::nothing_new;
}

bool Session::belongs(LinkId route, const Header& header) {
  if (header.peer_token == token_ && !has_opened()) peer_token_ = header.token;
  if (header.peer_token == token_ && header.token == peer_token_) return true;
  if (header.peer_token == token_ && header.token > peer_token_) ending_ = forgotten();
  wire_.transmit(route, reset_for(header), {}, {});
  return false;
}

void Session::take_ack(const Header& header, bool in_order, TimePoint now) {
  if (header.ack > last_sent())
    return abort({ErrorCode::bad_message, "its env acknowledged a frame that was never sent", true});
  // The frames in a gap may say that acknowledged messages were refused. Until they come, this side keeps its
  // copies.
  if (!in_order) return;
  for (; acknowledged_ < header.ack; ++acknowledged_) {
    const Sent& sent = unacknowledged_.front();
    unacknowledged_bytes_ -= sent.batch.size();
    in_flight_.bytes -= sent.batch.size();
    in_flight_.count -= sent.batch.count;
    accepted_.add(sent.batch.receipts);
    if (sent.sample && acknowledged_ + 1 == header.ack) window_.observe(*sent.sample, now);
    unacknowledged_.pop_front();
  }
}

void Session::take_extras(const Header& header) {
  peer_max_message_size_ = std::min<std::size_t>(header.max_message_size, largest_max_message_size);
  peer_features_ = header.features;
  if (header.heartbeat_ms != 0) peer_heartbeat_ = wire::from_milliseconds(header.heartbeat_ms);
  peer_window_ = std::clamp<std::size_t>(header.window, peer_window_, wire::largest_window);
}

// A link is called silent after two of the peer's heartbeats, which must be in time for this side's timeout.
bool Session::may_be_witness(LinkId route) const {
  return peer_has(wire::vouching) && peer_heartbeat_ < options_.peer_timeout / 2 && wire_.vouches(route);
}

void Session::take_route(LinkId route, TimePoint now) {
  if (std::exchange(measured_, route) != route) {
    window_ = Window(tuning);
    window_.observe({.sent = searching_since_, .bytes = 0}, now);
  }
  if (const auto witness = liveness_.witness(); witness && witness != route && !wire_.is_ring(route))
    liveness_.lose_witness(*witness, now);
  route_ = route;
  next_probe_ = never;
  resend(now);
}

void Session::take_flags(LinkId route, const Header& header, TimePoint now) {
  const bool probe = header.has(Header::probe);
  const bool answer = header.has(Header::answer);
  if (probe) signal(route, answer ? Header::answer : Header::probe | Header::answer);
  if (answer && !route_) {
    take_route(route, now);
  } else if (probe && !answer && route_) {
    // The peer does not hear this side, so the route is in doubt until a probe of this side's own is answered.
    route_.reset();
    searching_since_ = now;
    probed_everywhere_ = false;
    next_probe_ = now + probe_interval();
  } else if (!route_ && !searching()) {
    search(now, true);  // The answer that should have come with the opening was lost.
  } else if (header.has(Header::gap) && header.ack >= acknowledged_) {
    resend(now);
  }
  if (header.has(Header::urge)) ack_due_ = now;
}

bool Session::take_sequence(const Header& header, std::size_t payload_size, TimePoint now) {
  if (leaving_ || !accepting_) return false;
  const bool numbered = payload_size > 0;
  if (numbered && header.sequence == received_ + 1) {
    ++received_;
    next_gap_report_ = now;
    bytes_to_acknowledge_ += payload_size;
    ack_due_ = std::min(ack_due_, bytes_to_acknowledge_ >= most_before_ack ? now : now + ack_delay);
    return true;
  }
  if (header.sequence <= received_) {
    if (numbered) ack_due_ = std::min(ack_due_, now + ack_delay);
    return false;
  }
  // Once for all the frames behind a gap, and again now and then, in case the report or the resending was lost.
  // A probe or an answer shows a gap only because the sender has yet to resend.
  if (route_ && now >= next_gap_report_ && !header.has(Header::probe) && !header.has(Header::answer)) {
    next_gap_report_ = now + options_.heartbeat / 2;
    signal(*route_, Header::gap);
  }
  return false;
}

void Session::send(Batch batch, TimePoint now, bool more_follows) {
  const std::uint64_t ack = more_follows && received_ > 0 ? received_ - 1 : received_;
  in_flight_.bytes += batch.size();
  in_flight_.count += batch.count;
  unacknowledged_bytes_ += batch.size();
  bytes_since_urge_ += batch.size();
  if (unacknowledged_.empty()) awaiting_since_ = now;
  unacknowledged_.push_back({std::move(batch), ack, Window::Sample{.sent = now, .bytes = unacknowledged_bytes_}});
  if (!route_) return;

  const bool urges = !more_follows && wants_prompt_ack();
  if (urges) bytes_since_urge_ = 0;
  Header numbered = header(urges && peer_has(wire::pieces) ? Header::urge : 0);
  numbered.ack = ack;
  if (window() > wire::usual_window) numbered.window = window();
  const Batch& kept = unacknowledged_.back().batch;
  transmit(*route_, numbered, kept.bytes.view(), kept.shared);
  if (urges && !peer_has(wire::pieces)) signal(*route_, Header::urge);
  bytes_to_acknowledge_ = 0;
  ack_due_ = never;
  spoke_ = now;
}

// A small window would be full before the peer thought an acknowledgement due.
bool Session::wants_prompt_ack() const {
  return window() < 3 * most_before_ack && unacknowledged_bytes_ >= window() / 2 && bytes_since_urge_ >= window() / 4;
}

void Session::acknowledge(TimePoint now) {
  if (now >= ack_due_) signal_on_route(0, now);
}

void Session::urge(TimePoint now) { signal_on_route(Header::urge, now); }

TimePoint Session::tick(TimePoint now) {
  check_expiry(now);
  if (ending_) return never;
  if (route_ ? now >= doubt() : now >= next_probe_) search(now, true);
  if (now >= next_beat()) signal_on_route(liveness_.peer_is_quiet() && awaits_frames() ? Header::urge : 0, now);
  acknowledge(now);
  const TimePoint silence_ends =
      liveness_.witness() ? never : after(liveness_.last_known_alive(), options_.peer_timeout);
  const TimePoint expiry = std::min({silence_ends, grace_ends_, leave_by_});
  const TimePoint next = route_ ? std::min({doubt(), next_beat(), ack_due_}) : next_probe_;
  return std::min(next, std::max(expiry, now + ack_delay));
}

bool Session::awaits_frames() const {
  return liveness_.expects_heartbeats() || !unacknowledged_.empty() || leaving_ || !route_;
}

// When to look for another route. The others get half of a grace, however lately the peer was heard before it began.
TimePoint Session::doubt() const {
  const TimePoint in_grace = grace_ends_ - options_.reconnect_grace / 2;
  if (!liveness_.witness()) return std::min(liveness_.last_known_alive() + 2 * options_.heartbeat, in_grace);
  if (!awaits_frames()) return in_grace;
  const Duration patience = 2 * options_.heartbeat + std::min(2 * window_.round_trip(), options_.peer_timeout / 2);
  return std::min(std::max(liveness_.heard(), awaiting_since_) + patience, in_grace);
}

TimePoint Session::next_beat() const {
  if (leaving_) return spoke_ + probe_interval();
  return spoke_ + (!awaits_frames() && liveness_.peer_is_quiet() ? beats_at_rest : 1) * options_.heartbeat;
}

void Session::want_heartbeats(bool wants, TimePoint now) {
  if (!liveness_.want_heartbeats(wants) || !wants || !liveness_.witness()) return;
  awaiting_since_ = std::max(awaiting_since_, now);
  ack_due_ = std::min(ack_due_, now + ack_delay);  // Any frame tells the peer.
}

void Session::route_lost(LinkId route, TimePoint now) {
  liveness_.lose_witness(route, now - options_.heartbeat);
  if (route_ ? route_ == route : searching() && !probed_everywhere_) search(now, true);
}

void Session::route_closed(LinkId route, TimePoint now) {
  liveness_.lose_witness(route, now);
  if (route_.value_or(route) == route) search(now, false);
}

void Session::route_gained(LinkId route, TimePoint now) {
  if (!route_) {
    if (searching()) signal(route, Header::probe);
  } else if (route != route_ && route == wire_.routes().front()) {
    search(now, false);
  }
}

void Session::peer_closed(LinkId route, TimePoint now) {
  liveness_.lose_witness(route, now - options_.heartbeat);
  start_grace(now);
  route_.value_or(route) == route ? route_lost(route, now) : urge(now);
}

void Session::start_grace(TimePoint now) { grace_ends_ = std::min(grace_ends_, after(now, options_.reconnect_grace)); }

void Session::leave(TimePoint now) {
  if (std::exchange(leaving_, true)) return;
  if (!has_opened() || wire_.routes().empty()) return abort(has_left());
  leave_by_ = after(now, options_.reconnect_grace);
  awaiting_since_ = now;
  signal_on_route(0, now);
}

void Session::abort(const Error& why) {
  if (ending_) return;
  ending_ = why;
  if (!has_opened()) return;
  const std::uint64_t last_word = why.code() == ErrorCode::shutting_down ? Header::goodbye : Header::reset;
  for (const LinkId route : route_ ? std::vector{*route_} : wire_.routes()) signal(route, last_word);
}

Importance Session::unacknowledged_importance() const {
  Importance importance = Importance::none;
  for (const Sent& sent : unacknowledged_) importance = std::max(importance, sent.batch.importance);
  return importance;
}

std::vector<Batch> Session::take_unacknowledged() {
  in_flight_.bytes -= std::exchange(unacknowledged_bytes_, 0);
  std::vector<Batch> batches;
  for (Sent& sent : std::exchange(unacknowledged_, {})) {
    in_flight_.count -= sent.batch.count;
    batches.push_back(std::move(sent.batch));
  }
  return batches;
}

wire::SessionHeader Session::reset_for(const Header& stale) {
  return {.token = stale.peer_token, .peer_token = stale.token, .flags = Header::reset};
}

void Session::check_expiry(TimePoint now) {
  const bool first_contact = opening_ && !has_opened();
  const Duration limit = first_contact ? options_.connect_timeout : options_.peer_timeout;
  if (now >= grace_ends_) {
    abort(lost("its env's connection closed, and was not back within ", format_duration(options_.reconnect_grace),
               " (reconnect_grace)"));
  } else if (!liveness_.witness() && now - liveness_.last_known_alive() >= limit) {
    abort(lost("its env was silent for ", format_duration(limit),
               first_contact ? " (connect_timeout)" : " (peer_timeout)"));
  } else if (now >= leave_by_) {
    abort(has_left());
  }
}

void Session::search(TimePoint now, bool everywhere) {
  if (!searching()) searching_since_ = now;
  route_.reset();
  next_probe_ = now + probe_interval();
  probed_everywhere_ = everywhere;
  for (const LinkId route : wire_.routes()) {
    signal(route, Header::probe);
    if (!everywhere) break;
  }
}

void Session::resend(TimePoint now) {
  if (!route_ || unacknowledged_.empty()) return;
  Header again = header(0);
  if (unacknowledged_bytes_ > wire::usual_window) again.window = unacknowledged_bytes_;
  again.sequence = acknowledged_;
  for (Sent& sent : unacknowledged_) {
    sent.sample.reset();
    ++again.sequence;
    again.ack = sent.ack;
    // Whole, in case the broker has dropped it for want of its block.
    transmit(*route_, again, sent.batch.bytes.view(), sent.batch.shared.to_go_whole());
  }
  spoke_ = now;
}

void Session::transmit(LinkId route, const Header& header, std::string_view envelopes, const wire::SharedSpan& shared) {
  liveness_.note_sent(route);
  wire_.transmit(route, header, envelopes, shared);
}

void Session::signal(LinkId route, std::uint64_t flags) { transmit(route, header(flags), {}, {}); }

void Session::signal_on_route(std::uint64_t flags, TimePoint now) {
  if (!route_ || ending_) return;
  signal(*route_, flags);
  bytes_to_acknowledge_ = 0;
  ack_due_ = never;
  spoke_ = now;
}

wire::SessionHeader Session::header(std::uint64_t flags) const {
  if (liveness_.is_quiet()) flags |= Header::quiet;
  return {
      .max_message_size = options_.max_message_size,
      .token = token_,
      .peer_token = peer_token_,
      .flags = leaving_ ? flags | Header::goodbye : flags,
      .sequence = last_sent(),
      .ack = received_,
      .features = wire::vouching | wire::pieces | wire::streams | wire::shortcuts_if(options_.shortcuts),
      .heartbeat_ms = (flags & (Header::probe | Header::answer)) != 0 ? wire::to_milliseconds(options_.heartbeat) : 0};
}

Duration Session::probe_interval() const {
  const Duration usual = std::min<Duration>(options_.heartbeat / 4, std::chrono::milliseconds(250));
  // The peer lives, and the last probe may only be in a queue.
  return liveness_.witness() ? std::clamp(window_.round_trip(), usual, options_.heartbeat) : usual;
}

}  // namespace askbus::detail
