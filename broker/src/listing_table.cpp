#include "listing_table.hpp"

#include "names.hpp"

namespace askbus::broker {

using wire::GroupKind;

void Listing::write_member(wire::Buffer& payload, TimePoint now) const {
  if (kind == GroupKind::service || completed == never) return payload.write(member.view());
  wire::Member aged = wire::read_members(member.view()).front();
  aged.join.age_ms = wire::to_milliseconds(now - completed);
  wire::write_member(payload, aged);
}

Serial ListingTable::add(Listing listing) {
  constexpr std::size_t max_follows = 4;  // A new one may come before the old one is withdrawn.
  if (!listing.joins) {
    std::size_t& follows = follows_[{listing.env, listing.kind, listing.name}];
    if (follows == max_follows) throw Error(ErrorCode::overloaded, "this env follows that group already");
    ++follows;
  }
  Group& group = groups_of(listing)[listing.name];
  (listing.joins ? group.joins : group.follows).insert(++last_serial_);
  listings_.emplace(last_serial_, std::move(listing));
  return last_serial_;
}

void ListingTable::remove(Serial serial) {
  const Listing listing = std::move(listings_.extract(serial).mapped());
  Groups& groups = groups_of(listing);
  Group& group = groups.at(listing.name);
  (listing.joins ? group.joins : group.follows).erase(serial);
  if (group.joins.empty() && group.follows.empty()) groups.erase(listing.name);
  const Following following{listing.env, listing.kind, listing.name};
  if (!listing.joins && --follows_.at(following) == 0) follows_.erase(following);
}

Listing* ListingTable::find(Serial serial) {
  const auto found = listings_.find(serial);
  return found == listings_.end() ? nullptr : &found->second;
}

std::vector<Serial> ListingTable::joins_of(GroupKind kind, const std::string& name) const {
  std::vector<Serial> found;
  const auto add = [&found](const Group& group) { found.insert(found.end(), group.joins.begin(), group.joins.end()); };
  const Groups& groups = kind == GroupKind::service ? services_ : topics_;
  if (const auto group = groups.find(name); group != groups.end()) add(group->second);
  if (kind == GroupKind::service) return found;
  for (const auto& [pattern, group] : patterns_) {
    if (matches(pattern, name)) add(group);
  }
  return found;
}

std::vector<Serial> ListingTable::follows_of(const Listing& join) const {
  std::vector<Serial> found;
  const auto add = [&](const Group& group) { found.insert(found.end(), group.follows.begin(), group.follows.end()); };
  if (!is_pattern(join.name)) {
    add((join.kind == GroupKind::service ? services_ : topics_).at(join.name));
    return found;
  }
  for (const auto& [topic, group] : topics_) {
    if (matches(join.name, topic)) add(group);
  }
  return found;
}

ListingTable::Groups& ListingTable::groups_of(const Listing& listing) {
  if (listing.kind == GroupKind::service) return services_;
  return is_pattern(listing.name) ? patterns_ : topics_;
}

}  // namespace askbus::broker
