#include "remote/routing/route_policy.hpp"

#include "ask/runtime.hpp"

namespace askbus::detail {

std::vector<LinkId> RoutePolicy::routes() const {
  std::vector<LinkId> found = links_.routes(peer_.runtime().id().incarnation, peer_.name(), peer_.incarnation());
  if (way_back_)
    std::ranges::stable_partition(found, [&](LinkId id) { return id == way_back_ || !links_.find(id)->to_broker; });
  return found;
}

void RoutePolicy::shortcut_closed(LinkId link, TimePoint now) {
  std::erase(heard_on_, link);
  session_.route_closed(link, now);
}

bool RoutePolicy::rests_on_a_broker() const {
  const Link* const link = session_.route() ? links_.find(*session_.route()) : nullptr;
  return link == nullptr || link->to_broker || (link->shortcut != ShortcutKind::none && way_back_);
}

void RoutePolicy::heard_on(LinkId route) {
  ever_heard_ = true;
  if (std::ranges::find(heard_on_, route) == heard_on_.end()) heard_on_.push_back(route);
}

void RoutePolicy::link_came_up(LinkId link, bool direct, TimePoint now) {
  denied_by_.erase(link);
  if (direct || !session_.route()) session_.route_gained(link, now);
}

void RoutePolicy::link_went_down(LinkId link, bool direct, TimePoint now) {
  // A link that the peer gave up before it used it, or has replaced, says nothing of the peer by closing.
  const bool in_use = std::erase(heard_on_, link) > 0 || !session_.has_opened();
  const bool replaced = std::ranges::any_of(heard_on_, [this](LinkId other) {
    const Link* const each = links_.find(other);
    return each != nullptr && each->up && !each->to_broker;
  });
  if (direct && in_use && !replaced) {
    session_.peer_closed(link, now);
  } else {
    session_.route_lost(link, now);
  }
  if (direct) forget_names();
}

void RoutePolicy::take_presence(LinkId broker, const wire::Presence& presence, TimePoint now) {
  using Status = wire::Presence::Status;
  const bool about_peer = presence.incarnation == peer_.incarnation();
  if (presence.status == Status::here && about_peer) return void(denied_by_.erase(broker));
  if (presence.status == Status::silent) {
    const Duration silence = std::min<Duration>(wire::from_milliseconds(presence.silence_ms), std::chrono::hours(1));
    return about_peer ? session_.link_silent(broker, now - silence) : void();
  }
  if (presence.status == Status::revoked) {
    if (!about_peer || !rests_on_a_broker()) return;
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
    forget_names();
  } else {
    session_.route_lost(broker, now);
  }
  look_for_peer(now);
}

void RoutePolicy::adopt(std::shared_ptr<UnresolvedEnv> unresolved, TimePoint now) {
  found_at_.insert(unresolved->env.address);
  unresolved_.push_back(std::move(unresolved));
  session_.open(now);
}

bool RoutePolicy::answers_to(const std::string& address) const {
  if (session_.has_ended()) return false;
  return found_at_.contains(address) || (session_.is_open() && (address.empty() || address == peer_.id().address));
}

void RoutePolicy::look_for_peer(TimePoint now) {
  if (session_.has_ended() || !session_.searching()) {
    if (std::exchange(troubled_, false) && !session_.has_ended()) peer_.set_trouble({});
    bounced_ = forbidden_ = false;
    return;
  }
  const std::vector<LinkId> known = routes();
  const bool brokers_deny = std::ranges::all_of(known, [this](LinkId link) { return denied_by_.contains(link); });

  const std::string address = peer_.id().address;
  const bool worth_dialling =
      known.empty() || bounced_ || now - session_.searching_since() >= peer_.runtime().options().heartbeat;
  const bool has_direct_link = !known.empty() && !links_.find(known.front())->to_broker;
  const Link* const dialled =
      !address.empty() && worth_dialling && !has_direct_link ? &links_.dial(address, now) : nullptr;
  const bool dial_failed = dialled != nullptr && dialled->failure && dialled->failed_at >= session_.searching_since();
  peer_.set_trouble(dial_failed ? dialled->failure->what() : links_.broker_trouble());
  troubled_ = true;

  const bool no_direct_way = address.empty() || (dial_failed && dialled->failure->code() != ErrorCode::unreachable) ||
                             (dialled != nullptr && dialled->up);
  if (brokers_deny && no_direct_way) {
    const std::optional<Error> denial = forbidden_ ? may_not_talk_to(peer_.name()) : links_.denial_by_brokers();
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
    dialled->failure->code() == ErrorCode::unreachable ? session_.start_grace(now) : session_.abort(*dialled->failure);
  }
}

void RoutePolicy::forget_names() {
  for (const auto& unresolved : std::exchange(unresolved_, {})) unresolved->queue->forget(*unresolved, peer_);
}

}  // namespace askbus::detail
