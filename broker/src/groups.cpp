#include "groups.hpp"

#include "names.hpp"
#include "text.hpp"

namespace askbus::broker {

using wire::GroupKind;

/// A follower that never answers must not make joins fail. This is within an env's usual connect_timeout.
constexpr Duration patience_with_followers = std::chrono::seconds(10);

/// Of one group by one env. A new one may come before the old one is withdrawn.
constexpr std::size_t max_follows = 4;

Groups::Groups(InboundLinks& links, std::string cluster, Duration reconnect_grace, TimePoint now)
    : links_(links),
      cluster_(std::move(cluster)),
      reconnect_grace_(reconnect_grace),
      now_(now),
      complete_(after(now, reconnect_grace)) {}

void Groups::on_frame(LinkId link, const LinkInfo& env, const wire::Frame& frame) {
  const auto unless_refused = [&](std::uint64_t id, const auto& action) {
    try {
      action();
    } catch (const Error& why) {
      refuse(link, id, why);
    }
  };
  if (const auto* joining = frame.as<wire::Join>()) {
    unless_refused(joining->id, [&] { join(link, env, *joining); });
  } else if (const auto* following = frame.as<wire::Follow>()) {
    unless_refused(following->id, [&] { follow(link, env, *following); });
  } else if (const auto* withdrawal = frame.as<wire::Withdraw>()) {
    if (const auto serial = find(env, withdrawal->id)) remove(*serial);
  } else if (const auto* receipt = frame.as<wire::Heard>()) {
    if (const auto serial = find(env, receipt->id)) heard(listings_.at(*serial), receipt->number);
  }
}

void Groups::on_closed(LinkId link, bool on_purpose) {
  if (on_purpose) return remove_all(link);
  if (by_link_.contains(link)) broken_links_.emplace_back(after(now_, reconnect_grace_), link);
}

void Groups::list(LinkId link, std::uint64_t id, const std::vector<wire::Member>& envs) {
  wire::Buffer members;
  const auto send_if = [&](bool due) {
    if (due) links_.send(link, wire::encode_frame(wire::Members{.id = id}, std::exchange(members, {}).view()).view());
  };
  for (const wire::Member& env : envs) {
    wire::write_member(members, env);
    send_if(members.size() >= wire::full_frame);
  }
  for (const auto& [serial, listing] : listings_) {
    members.write(listing.member.view());
    send_if(members.size() >= wire::full_frame);
  }
  send_if(true);
  links_.send(link, wire::encode_frame(wire::Settled{.id = id}).view());
}

void Groups::refuse(LinkId link, std::uint64_t id, const Error& why) {
  links_.send(link, wire::encode_frame(wire::Settled{id, to_string(why.code()), why.what()}).view());
}

void Groups::review_rights() {
  for (auto each = listings_.begin(); each != listings_.end();) {
    const auto& [serial, join] = *each++;
    const std::optional<Error> why = join.joins ? denial_of(join) : std::nullopt;
    if (!why) {
      if (join.rights.removed()) remove(serial);
      continue;
    }
    for (const Serial follow : counterparts(join)) {
      if (!listings_.at(follow).rights.removed()) tell(listings_.at(follow), join.member.view(), true);
    }
    if (!join.rights.removed()) refuse(join.link, join.id(), *why);
    remove(serial);
  }
}

TimePoint Groups::tick(TimePoint now) {
  now_ = now;
  for (; !broken_links_.empty() && broken_links_.front().first <= now; broken_links_.pop_front()) {
    remove_all(broken_links_.front().second);
  }
  while (!awaiting_.empty() && awaiting_.begin()->second <= now) settle(awaiting_.extract(awaiting_.begin()).key());
  if (now >= complete_) {
    for (const Serial serial : std::exchange(early_, {})) settle(serial);
  }
  return std::min({early_.empty() ? never : complete_, broken_links_.empty() ? never : broken_links_.front().first,
                   awaiting_.empty() ? never : awaiting_.begin()->second});
}

void Groups::join(LinkId link, const LinkInfo& env, const wire::Join& request) {
  const wire::Member member{.env = env.name, .incarnation = env.incarnation, .join = request};
  wire::check(member);
  Listing wanted{
      {env.name, env.incarnation, request.id}, link, request.kind, std::string(request.name), true, env.rights};
  if (const std::optional<Error> why = denial_of(wanted)) throw Error(*why);
  const auto [serial, is_new] = enter(std::move(wanted));
  Listing& join = listings_.at(serial);
  if (is_new) {
    wire::write_member(join.member, member);
    for (const Serial each : counterparts(join)) {
      Listing& follow = listings_.at(each);
      tell(follow, join.member.view());
      ++join.awaited;
      awaiting_[serial] = now_ + patience_with_followers;
      follow.unheard.emplace_back(follow.told, serial);
      while (!awaiting_.contains(follow.unheard.front().second)) follow.unheard.pop_front();
      if (early_.erase(each) > 0) settle(each);
    }
  }
  settle(serial);
}

void Groups::follow(LinkId link, const LinkInfo& env, const wire::Follow& request) {
  wire::check_group_name(request.kind, request.name, false);
  if (request.kind == GroupKind::service && request.cluster != cluster_) {
    throw Error(ErrorCode::not_found,
                concat("the broker's cluster is ", quote(cluster_), ", not ", quote(request.cluster)));
  }
  const Serial serial =
      enter({{env.name, env.incarnation, request.id}, link, request.kind, std::string(request.name), false, env.rights})
          .first;
  Listing& follow = listings_.at(serial);
  wire::Buffer members;
  for (const Serial each : counterparts(follow)) {
    members.write(listings_.at(each).member.view());
    if (members.size() >= wire::full_frame) tell(follow, std::exchange(members, {}).view());
  }
  tell(follow, members.view());
  settle(serial);
}

// A listing that is told again keeps its place, so that those who wait for it go on waiting.
std::pair<Groups::Serial, bool> Groups::enter(Listing listing) {
  const LinkId link = listing.link;
  const auto known = by_key_.find(listing.key);
  const bool is_new = known == by_key_.end();
  const Serial serial = is_new ? ++last_serial_ : known->second;
  Serials& of_link = by_link_[link];
  if (of_link.size() >= wire::max_listings && !of_link.contains(serial)) {
    throw Error(ErrorCode::overloaded,
                concat("an env may join and follow at most ", wire::max_listings, " services and topics"));
  }
  if (is_new) {
    if (!listing.joins && ++follows_[listing.following()] > max_follows) {
      --follows_[listing.following()];
      throw Error(ErrorCode::overloaded, "this env follows that group already");
    }
    Group& group = table_of(listing)[listing.name];
    (listing.joins ? group.joins : group.follows).insert(serial);
    by_key_.emplace(listing.key, serial);
    listings_.emplace(serial, std::move(listing));
  } else {
    Listing& old = listings_.at(serial);
    if (old.joins != listing.joins || old.rights != listing.rights)
      throw Error(ErrorCode::invalid_argument, "the id of a listing was used twice");
    by_link_.at(std::exchange(old.link, link)).erase(serial);
  }
  of_link.insert(serial);
  return {serial, is_new};
}

void Groups::remove(Serial serial) {
  Listing listing = std::move(listings_.extract(serial).mapped());
  Table& table = table_of(listing);
  Group& group = table.at(listing.name);
  (listing.joins ? group.joins : group.follows).erase(serial);
  if (group.joins.empty() && group.follows.empty()) table.erase(listing.name);
  by_key_.erase(listing.key);
  by_link_.at(listing.link).erase(serial);
  early_.erase(serial);
  awaiting_.erase(serial);
  if (!listing.joins && --follows_.at(listing.following()) == 0) follows_.erase(listing.following());
  heard(listing, listing.told);
}

void Groups::remove_all(LinkId link) {
  const auto found = by_link_.find(link);
  if (found == by_link_.end()) return;
  while (!found->second.empty()) remove(*found->second.begin());
  by_link_.erase(found);
}

void Groups::heard(Listing& follow, std::uint64_t number) {
  for (; !follow.unheard.empty() && follow.unheard.front().first <= number; follow.unheard.pop_front()) {
    const auto join = awaiting_.find(follow.unheard.front().second);
    if (join != awaiting_.end() && --listings_.at(join->first).awaited == 0) settle(awaiting_.extract(join).key());
  }
}

void Groups::tell(Listing& follow, std::string_view members, bool expelled) {
  const wire::Members news{follow.id(), ++follow.told, expelled ? 1U : 0U};
  links_.send(follow.link, wire::encode_frame(news, members).view());
}

std::optional<Error> Groups::denial_of(const Listing& join) {
  const Rights& rights = join.rights;
  if (join.kind == GroupKind::service ? rights.may_join(join.name) : rights.may_subscribe_to(join.name))
    return std::nullopt;
  return rights.denial(concat("join ", to_string(join.kind), " ", quote(join.name)), concat(to_string(join.kind), "s"));
}

// A publication must reach every subscriber, so topics wait for a complete directory. A service needs only a member.
void Groups::settle(Serial serial) {
  const Listing& listing = listings_.at(serial);
  if (awaiting_.contains(serial)) return;
  if (now_ < complete_ && (listing.kind == GroupKind::topic || services_.at(listing.name).joins.empty())) {
    return void(early_.insert(serial));
  }
  links_.send(listing.link, wire::encode_frame(wire::Settled{.id = listing.id()}).view());
}

std::optional<Groups::Serial> Groups::find(const LinkInfo& env, std::uint64_t id) const {
  const auto found = by_key_.find({env.name, env.incarnation, id});
  if (found == by_key_.end() || listings_.at(found->second).rights != env.rights) return std::nullopt;
  return found->second;
}

// The follows of a join, or the joins of a follow.
std::vector<Groups::Serial> Groups::counterparts(const Listing& listing) {
  std::vector<Serial> found;
  const auto add = [&](const Group& group) {
    std::ranges::copy(listing.joins ? group.follows : group.joins, std::back_inserter(found));
  };
  add(table_of(listing).at(listing.name));
  if (is_pattern(listing.name)) {
    for (const auto& [topic, group] : topics_) {
      if (matches(listing.name, topic)) add(group);
    }
  } else if (listing.kind == GroupKind::topic && !listing.joins) {
    for (const auto& [pattern, group] : patterns_) {
      if (matches(pattern, listing.name)) add(group);
    }
  }
  return found;
}

Groups::Table& Groups::table_of(const Listing& listing) {
  if (listing.kind == GroupKind::service) return services_;
  return is_pattern(listing.name) ? patterns_ : topics_;
}

}  // namespace askbus::broker
