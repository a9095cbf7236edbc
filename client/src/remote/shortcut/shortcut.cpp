#include "remote/shortcut/shortcut.hpp"

namespace askbus::detail {
namespace {

using namespace std::chrono_literals;

/// A few round trips are all that there is to go by, so a small difference does not count.
bool is_slower(Duration round_trip, Duration before) { return round_trip - 2ms - before / 8 > before; }

}  // namespace

Shortcut::Shortcut(Parts parts, Shared& shared, std::string_view principal)
    : parts_(std::move(parts)),
      shared_(shared),
      principal_(principal),
      leads_(runtime_.id().incarnation < parts_.peer.incarnation()),
      ticket_{.env = parts_.peer.name(), .incarnation = parts_.peer.incarnation()} {}

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
Shortcut::~Shortcut() { drop_link(); }

TimePoint Shortcut::tick(TimePoint now) {
  if (stage_ == Stage::none) return never;
  if (stage_ != Stage::open) {
    if (now >= deadline_) stage_ == Stage::connecting&& leads_ ? try_next_way(now) : close("no answer", true, now);
    return deadline_;
  }
  // A search takes the first answer, which need not be the shortcut's.
  const bool is_used = parts_.session.route().value_or(*link_) == link_;
  deadline_ = is_used ? never : std::min(deadline_, now + 2 * options_.heartbeat);
  if (now >= deadline_) {
    close("the session has gone another way", true, now);
  } else if (policy_.take_idleness(now)) {
    // It is given up only for a way that works. A broker's answer shows that, where a frozen one's link would not.
    if (leave_) leave_->ask_again();
    if (!leave_ && parts_.routing.routes().size() > 1) close("it is idle", false, now);
  }
  return stage_ == Stage::open ? std::min(deadline_, policy_.next_look()) : never;
}

void Shortcut::begin(TimePoint now) {
  if (!parts_.session.peer_has(wire::shortcuts) || !ask_for_leave(now)) return policy_.pause(false, now);
  if (!leave_) invite(now);
}

// Returns false if there can be no shortcut now. A direct link needs nobody's leave.
bool Shortcut::ask_for_leave(TimePoint now) {
  const Session& session = parts_.session;
  if (shared_.driver == nullptr || shared_.begun.count() >= options_.max_shortcuts || runtime_.shutting_down() ||
      !session.may_send() || !session.peer_has(wire::pieces))
    return false;
  const Link* const from = parts_.links.find(*session.route());
  if (from == nullptr || !(from->to_broker ? from->far_end.has(wire::shortcuts) : options_.shared_memory)) return false;
  counted_ = shared_.begun.add();
  max_message_size_ = from->far_end.max_message_size;
  round_trip_ = session.path().shortest_round_trip();
  if (from->to_broker) leave_.emplace(parts_.links, *session.route(), parts_.peer, principal_, ++shared_.last_wish);
  wait_in(Stage::asking_brokers, options_.peer_timeout, now);
  return true;
}

void Shortcut::take_grant(LinkId broker, const wire::Grant& grant, TimePoint now) {
  if (leave_) obey(leave_->take(broker, grant), now);
}

void Shortcut::on_broker_up(LinkId broker, TimePoint now) {
  if (leave_) obey(leave_->on_broker_up(broker), now);
}

void Shortcut::on_denied_by(LinkId broker, TimePoint now) {
  if (leave_ && leave_->counts(broker)) obey(ShortcutLeave::Verdict::withdrawn, now);
}

void Shortcut::obey(ShortcutLeave::Verdict verdict, TimePoint now) {
  if (verdict == ShortcutLeave::Verdict::granted) invite(now);
  if (verdict == ShortcutLeave::Verdict::confirmed && stage_ == Stage::open && policy_.is_idle(now))
    close("it is idle", false, now);
  if (verdict == ShortcutLeave::Verdict::withdrawn) close("a broker does not allow it", false, now);
}

void Shortcut::invite(TimePoint now) {
  if (leads_) {
    ticket_.secret = shared_.driver->new_secret();
    wait_in(Stage::offered, options_.peer_timeout, now);
    return say(Step::offer);
  }
  if (leave_) shared_.driver->expect_call(ticket_);
  wait_in(Stage::connecting, options_.peer_timeout, now);
  say(Step::accept, options_.shared_memory && is_same_host() ? shared_.driver->expect_ring(ticket_) : 0);
}

void Shortcut::take_invitation(std::string_view body, TimePoint now) {
  const auto invitation = wire::decode_body<wire::Invitation>(body);
  if (shared_.driver == nullptr || invitation.ticket == 0) return;
  if (invitation.step == Step::offer && !leads_) {
    return take_offer(invitation, now);
  }
  if (stage_ == Stage::none || invitation.ticket != ticket_.secret) return;
  if (invitation.step == Step::accept && stage_ == Stage::offered) {
    take_terms(invitation);
    next_way_ = Way::ring;
    try_next_way(now);
  } else if (invitation.step == Step::dial_me && stage_ == Stage::connecting && !leads_ && !link_) {
    if (!start(Way::call, now)) close("there is no way to its env", true, now);
  } else if (invitation.step == Step::cancel) {
    close("its env has declined", true, now);
  }
}

void Shortcut::take_offer(const wire::Invitation& offer, TimePoint now) {
  if (stage_ != Stage::none) close("its env has made a new offer", false, now);
  take_terms(offer);
  // Each offer is work for the brokers, so a flood of them stops here.
  const bool is_too_soon = now - std::exchange(last_offer_, now) < 10ms;
  if (is_too_soon || !ask_for_leave(now)) return say(Step::cancel);
  if (!leave_) invite(now);
}

void Shortcut::take_terms(const wire::Invitation& invitation) {
  ticket_.secret = invitation.ticket;
  ticket_.key = invitation.key.substr(0, max_name_length);
  peer_host_ = invitation.host;
  peer_ring_ = invitation.ring;
  peer_address_ = invitation.address.substr(0, kib);
}

void Shortcut::try_next_way(TimePoint now) {
  while (next_way_ != Way::no_more) {
    const Way way = std::exchange(next_way_, static_cast<Way>(static_cast<int>(next_way_) + 1));
    if (start(way, now)) return;
  }
  close("there is no way to its env", true, now);
}

bool Shortcut::start(Way way, TimePoint now) try {
  drop_link();
  const Duration patience = 2 * options_.heartbeat + 1s;
  if (way == Way::be_called) {
    if (!leave_ || runtime_.id().address.empty()) return false;
    shared_.driver->expect_call(ticket_);
    wait_in(Stage::connecting, options_.peer_timeout, now);
    say(Step::dial_me);
    return true;
  }
  const bool is_ring = way == Way::ring;
  if (is_ring ? peer_ring_ == 0 || !options_.shared_memory : peer_address_.empty() || !leave_) return false;
  const auto [driver, link] = is_ring ? shared_.driver->join_ring(ticket_, peer_ring_)
                                      : shared_.driver->call(ticket_, peer_address_, is_same_host());
  link_ = link;
  parts_.links.add_shortcut(*driver, link, is_ring ? ShortcutKind::ring : ShortcutKind::direct, ticket_);
  wait_in(Stage::connecting, patience, now);
  return true;
} catch (const std::exception& why) {
  runtime_.log().debug("a way to env ", quote(ticket_.env), " has failed: ", why.what());
  return false;
}

// The side that has started the link is the last to see it come up, so it is the one to move the session.
bool Shortcut::on_up(LinkDriver& driver, LinkId link, const LinkInfo& far_end, ShortcutKind kind, TimePoint now) {
  if (stage_ != Stage::connecting || far_end.ticket != ticket_.secret || link_.value_or(link) != link) return false;
  const bool has_started_it = std::exchange(link_, link).has_value();
  if (!has_started_it) parts_.links.add_shortcut(driver, link, kind, ticket_);
  if (kind == ShortcutKind::direct && is_slower(far_end.round_trip, round_trip_)) {
    close("the direct link is slower than the broker", true, now);
    return true;
  }
  shared_.driver->forget(ticket_);
  LinkInfo vouched = far_end;
  vouched.principal = principal_;
  vouched.max_message_size = max_message_size_;
  parts_.links.came_up(driver, link, vouched, now);
  stage_ = Stage::open;
  deadline_ = never;
  parts_.routing.set_way_back(leave_ ? std::optional(leave_->sponsor()) : std::nullopt);
  if (has_started_it) parts_.routing.link_came_up(link, true, now);
  runtime_.log().debug("a shortcut to env ", quote(ticket_.env), " has opened");
  return true;
}

void Shortcut::on_down(const Error& why, bool on_purpose, TimePoint now) {
  if (stage_ != Stage::open) {
    runtime_.log().debug("a way to env ", quote(ticket_.env), " has failed: ", why.what());
    return leads_ ? try_next_way(now) : close("there is no way to its env", true, now);
  }
  const bool is_ring = parts_.links.find(*link_)->shortcut == ShortcutKind::ring;
  close(why.what(), !on_purpose, now);
  if (on_purpose) return;
  // Nothing lies between the ends of a ring, so it breaks only with its peer.
  if (is_ring) return parts_.session.abort(why.reworded(why.what(), true));
  parts_.session.start_grace(now);
}

void Shortcut::say(Step step, std::uint64_t ring) {
  const wire::Invitation invitation{.step = step,
                                    .ticket = ticket_.secret,
                                    .host = shared_.driver->host(),
                                    .ring = ring,
                                    .address = runtime_.id().address,
                                    .key = shared_.driver->public_key()};
  parts_.send_control({.kind = wire::Kind::invitation, .body = wire::encode_body(invitation).view()});
}

void Shortcut::wait_in(Stage stage, Duration time, TimePoint now) {
  stage_ = stage;
  deadline_ = after(now, time);
}

void Shortcut::close(std::string_view why, bool failed, TimePoint now) {
  const Stage stage = std::exchange(stage_, Stage::none);
  runtime_.log().debug(stage == Stage::open ? "the shortcut to env " : "no shortcut to env ", quote(ticket_.env),
                       stage == Stage::open ? " has closed: " : ": ", why);
  const std::optional<LinkId> link = link_;
  drop_link();
  if (stage == Stage::open) {
    parts_.routing.shortcut_closed(*link, now);
  } else if (stage != Stage::asking_brokers || !leads_) {
    say(Step::cancel);
  }
  leave_.reset();
  counted_ = nullptr;
  deadline_ = never;
  policy_.pause(failed, now);
}

void Shortcut::drop_link() {
  if (shared_.driver != nullptr) shared_.driver->forget(ticket_);
  if (link_) parts_.links.remove_shortcut(*std::exchange(link_, std::nullopt));
}

}  // namespace askbus::detail
