#include "remote/announcer.hpp"

#include "text.hpp"

namespace askbus::remote {

void Announcer::take(Doorbell::Announcement announcement, TimePoint now) {
  const std::uint64_t id = announcement.id;
  if (announcement.listing.expired()) {
    entries_.erase(id);
    unsettled_.erase(id);
    for (const LinkId broker : links_.brokers_up()) links_.network().send(broker, wire::Withdraw{id}, {});
    return;
  }
  Entry& entry = entries_[id];
  entry = {.listing = std::move(announcement.listing),
           .complain_at = after(now, options_.connect_timeout),
           .ever_accepted = std::move(entry.ever_accepted)};
  unsettled_.insert(id);
  for (const LinkId broker : links_.brokers_up()) tell(broker, entry);
}

void Announcer::broker_came_up(LinkId broker) {
  for (auto& [id, entry] : entries_) {
    entry.answers.erase(broker);
    tell(broker, entry);
  }
}

void Announcer::take(LinkId broker, const wire::Frame& frame, TimePoint now) {
  if (const auto* news = frame.as<wire::Members>()) return take_members(broker, *news, frame.payload);
  const auto* settled = frame.as<wire::Settled>();
  if (settled == nullptr || !entries_.contains(settled->id)) return;
  Entry& entry = entries_.at(settled->id);
  if (settled->code.empty()) {
    entry.answers[broker] = std::nullopt;
    entry.ever_accepted.insert(broker);
    entry.stop_waiting_at = std::min(entry.stop_waiting_at, now + 2 * options_.heartbeat);
  } else {
    entry.answers[broker] =
        Error(parse_error_code(settled->code).value_or(ErrorCode::denied), printable(settled->text.substr(0, kib)));
  }
  judge(settled->id, now);
}

TimePoint Announcer::review(TimePoint now) {
  for (const std::uint64_t id : std::vector(unsettled_.begin(), unsettled_.end())) judge(id, now);
  TimePoint next = never;
  for (const std::uint64_t id : unsettled_) {
    Entry& entry = entries_.at(id);
    if (const auto listing = now >= entry.complain_at ? entry.listing.lock() : nullptr) {
      entry.complain_at = after(now, options_.connect_timeout);
      const std::string trouble = links_.broker_trouble();
      listing->unanswered(
          {ErrorCode::unreachable, concat(trouble.empty() ? "the broker has not answered" : trouble, " (tried for ",
                                          format_duration(options_.connect_timeout), ", connect_timeout)")});
    }
    next = std::min({next, entry.complain_at, entry.stop_waiting_at});
  }
  return next;
}

void Announcer::tell(LinkId broker, const Entry& entry) {
  const auto listing = entry.listing.lock();
  if (!listing) return;
  const auto& [id, kind, name, cluster, member] = listing->request();
  if (!member) return links_.network().send(broker, wire::Follow{id, kind, name, cluster}, {});
  links_.network().send(
      broker, wire::Join{id, kind, name, member->ticket_uid, member->env.address, member->path, member->uid}, {});
}

void Announcer::take_members(LinkId broker, const wire::Members& news, std::string_view members) {
  const auto entry = entries_.find(news.id);
  const auto listing = entry == entries_.end() ? nullptr : entry->second.listing.lock();
  if (!listing) return;
  std::vector<detail::GroupMember> listed;
  for (const auto& [env, incarnation, join] : wire::read_members(members)) {
    if (listing->request().kind != wire::GroupKind::envs && join.kind != listing->request().kind) continue;
    listed.push_back({.env = {std::string(env), incarnation, std::string(join.address)},
                      .id = join.id,
                      .ticket_uid = join.ticket_uid,
                      .path = std::string(join.path),
                      .uid = join.uid,
                      .kind = join.kind,
                      .name = std::string(join.name)});
  }
  news.expelled != 0 ? listing->expelled(listed) : listing->listed(listed);
  links_.network().send(broker, wire::Heard{news.id, news.number}, {});
}

// One broker that accepts is enough, since the others may be of another cluster.
void Announcer::judge(std::uint64_t id, TimePoint now) {
  Entry& entry = entries_.at(id);
  if (entry.answers.empty()) return;

  const bool refused = std::ranges::all_of(entry.answers, [](const auto& each) { return each.second.has_value(); });
  if (refused) entry.stop_waiting_at = never;
  const auto has_answered = [&](LinkId broker) { return entry.answers.contains(broker); };
  if (refused && !std::ranges::all_of(entry.ever_accepted, has_answered)) return;
  if (!std::ranges::all_of(links_.brokers_up(), has_answered) && now < entry.stop_waiting_at) return;

  const bool first = unsettled_.erase(id) > 0;
  if (std::exchange(entry.refused, refused) == refused && !first) return;
  if (const auto listing = entry.listing.lock()) listing->settled(refused ? entry.answers.begin()->second : Answer());
}

}  // namespace askbus::remote
