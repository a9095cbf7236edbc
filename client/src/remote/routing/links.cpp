#include "remote/routing/links.hpp"

#include <algorithm>
#include <ranges>

#include "hash.hpp"
#include "text.hpp"

namespace askbus::detail {

Links::Links(DiallingDriver& dialler, const EnvOptions& options) : dialler_(dialler), options_(options) {
  for (const std::string& address : options.brokers) {
    if (std::ranges::any_of(links_, [&](const auto& link) { return link.second.address == address; })) continue;
    add_broker(dialler.dial(address, wire::Role::broker), address);
  }
}

void Links::add_broker(LinkId id, const std::string& address) {
  brokers_.push_back(id);
  links_[id] = {.driver = &dialler_, .address = address, .to_broker = true};
}

const Link* Links::find(LinkId id) const {
  const auto found = links_.find(id);
  return found == links_.end() ? nullptr : &found->second;
}

const Link& Links::dial(const std::string& address, TimePoint now) {
  const auto [entry, added] = dialled_.try_emplace(address);
  if (added) {
    entry->second = dialler_.dial(address, wire::Role::env);
    links_[entry->second] = {.driver = &dialler_, .address = address};
  }
  Link& link = links_.at(entry->second);
  link.wanted_until = std::max(link.wanted_until, now + 2 * options_.heartbeat);
  return link;
}

void Links::add_shortcut(LinkDriver& driver, LinkId id, ShortcutKind kind, const Ticket& ticket) {
  links_[id] = {
      .driver = &driver, .shortcut = kind, .far_end = {.name = ticket.env, .incarnation = ticket.incarnation}};
}

void Links::remove_shortcut(LinkId id) {
  const auto entry = links_.extract(id);
  if (entry.mapped().up) remove_neighbour(id, entry.mapped());
  entry.mapped().driver->hang_up(id);
}

void Links::remove_neighbour(LinkId id, const Link& link) {
  const auto [first, last] = neighbours_.equal_range(link.far_end.name);
  neighbours_.erase(std::find_if(first, last, [id](const auto& each) { return each.second == id; }));
}

void Links::came_up(LinkDriver& driver, LinkId id, const LinkInfo& far_end, TimePoint now) {
  Link& link = links_[id];
  link.driver = &driver;
  link.up_since = now;
  link.up = true;
  link.far_end = far_end;
  link.failure.reset();
  if (!link.to_broker) neighbours_.emplace(far_end.name, id);
}

Link Links::went_down(LinkId id, const Error& why, bool on_purpose, TimePoint now) {
  Link& link = links_.at(id);
  Link before = link;
  if (link.up && !link.to_broker) {
    remove_neighbour(id, link);
    // An env that does not listen can be reached only over this link, so it outlasts the session.
    if (!on_purpose) link.wanted_until = after(after(now, options_.peer_timeout), options_.connect_timeout);
  }
  link.up = false;
  link.failure = why;
  link.failed_at = now;
  if (link.address.empty()) links_.erase(id);
  return before;
}

void Links::hang_up_unwanted(TimePoint now) {
  std::erase_if(dialled_, [&](const auto& entry) {
    const Link& link = links_.at(entry.second);
    if (link.up || now < link.wanted_until) return false;
    dialler_.hang_up(entry.second);
    links_.erase(entry.second);
    return true;
  });
}

std::vector<LinkId> Links::routes(std::uint64_t self, std::string_view name, std::uint64_t incarnation) const {
  std::vector<LinkId> found;
  for (auto [each, last] = neighbours_.equal_range(name); each != last; ++each) {
    const Link& link = links_.at(each->second);
    if (link.far_end.incarnation == incarnation)
      found.insert(link.shortcut != ShortcutKind::none ? found.begin() : found.end(), each->second);
  }
  std::vector<LinkId> brokers = brokers_up();
  std::ranges::sort(brokers, {},
                    [&](LinkId id) { return mix(self ^ incarnation ^ links_.at(id).far_end.incarnation); });
  found.insert(found.end(), brokers.begin(), brokers.end());
  return found;
}

std::vector<LinkId> Links::brokers_up() const {
  std::vector<LinkId> up;
  std::ranges::copy_if(brokers_, std::back_inserter(up), [this](LinkId id) { return links_.at(id).up; });
  return up;
}

std::optional<std::uint64_t> Links::only_neighbour_named(std::string_view name) const {
  std::optional<std::uint64_t> found;
  for (auto [each, last] = neighbours_.equal_range(name); each != last; ++each) {
    const std::uint64_t incarnation = links_.at(each->second).far_end.incarnation;
    if (found && found != incarnation) return std::nullopt;
    found = incarnation;
  }
  return found;
}

std::string Links::broker_trouble() const {
  std::string trouble;
  for (const LinkId id : brokers_) {
    const Link& link = links_.at(id);
    if (link.up) return {};
    if (!trouble.empty()) trouble += "; ";
    trouble += link.failure ? link.failure->what() : concat("the broker at ", link.address, " has not answered");
  }
  return trouble;
}

std::optional<Error> Links::denial_by_brokers() const {
  const auto denies = [this](LinkId id) {
    const std::optional<Error>& failure = links_.at(id).failure;
    return failure && failure->code() == ErrorCode::denied;
  };
  return !brokers_.empty() && std::ranges::all_of(brokers_, denies) ? links_.at(brokers_.front()).failure
                                                                    : std::nullopt;
}

Error may_not_talk_to(std::string_view env) {
  return {ErrorCode::denied, concat("this env's key may not talk to env ", quote(env), " (`talk_to` in its permit)")};
}

}  // namespace askbus::detail
