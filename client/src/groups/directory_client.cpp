#include "groups/directory_client.hpp"

#include <ranges>

#include "text.hpp"

namespace askbus::detail {
namespace {

std::uint64_t nanoseconds_of(TimePoint time) { return static_cast<std::uint64_t>(time.time_since_epoch().count()); }

}  // namespace

void DirectoryClient::enlist(std::uint64_t id, std::weak_ptr<Registration> registration, TimePoint now) {
  if (registration.expired()) {
    entries_.erase(id);
    unsettled_.erase(id);
    for (const LinkId broker : links_.brokers_up()) links_.send(broker, wire::Withdraw{id});
    return;
  }
  Entry& entry = entries_[id];
  entry = {.registration = std::move(registration),
           .complain_at = after(now, options_.connect_timeout),
           .ever_accepted = std::move(entry.ever_accepted)};
  unsettled_.insert(id);
  for (const LinkId broker : links_.brokers_up()) tell(broker, entry, now);
}

void DirectoryClient::on_broker_up(LinkId broker, TimePoint now) {
  note_time(now);
  Broker& state = brokers_[broker];
  state.last_absence = now - state.lost;
  if (state.last_absence >= options_.peer_timeout || thawed_ >= state.lost - options_.heartbeat) ++state.late_returns;
  for (auto& [id, entry] : entries_) {
    entry.answers.erase(broker);
    tell(broker, entry, now);
  }
  if (syncs_) sync(broker, now);
}

void DirectoryClient::on_broker_down(LinkId broker, TimePoint now) {
  Broker& state = brokers_[broker];
  state.lost = now;
  const auto is_unanswered = [broker](const auto& each) {
    return each.second.completed != never && !each.second.answers.contains(broker);
  };
  // It never said whether this env had been in time.
  if (state.last_absence >= options_.reconnect_grace && std::ranges::any_of(entries_, is_unanswered))
    ++state.late_returns;
}

void DirectoryClient::on_broker_frame(LinkId broker, const wire::Frame& frame, TimePoint now) {
  if (const auto* news = frame.as<wire::Members>()) return take_members(broker, *news, frame.payload);
  if (const auto* echo = frame.as<wire::Sync>()) {
    return note_synced(broker, TimePoint(Duration(std::min<std::uint64_t>(echo->number, nanoseconds_of(now)))));
  }
  const auto* settled = frame.as<wire::Settled>();
  if (settled == nullptr || !entries_.contains(settled->id)) return;
  Entry& entry = entries_.at(settled->id);
  if (settled->code.empty()) {
    take_acceptance(broker, entry, settled->term);
    entry.stop_waiting_at = std::min(entry.stop_waiting_at, now + 2 * options_.heartbeat);
  } else {
    entry.answers[broker] =
        Error(parse_error_code(settled->code).value_or(ErrorCode::denied), printable(settled->text.substr(0, kib)));
  }
  judge(settled->id, now);
}

void DirectoryClient::sync(TimePoint now) {
  syncs_ = true;
  for (const LinkId broker : links_.brokers_up()) sync(broker, now);
}

void DirectoryClient::report(const Gap& gap) {
  for (const LinkId broker : links_.brokers_up())
    links_.send(broker, wire::Gap{gap.env.name, gap.env.incarnation, gap.topic, gap.count, gap.last_number});
}

TimePoint DirectoryClient::on_tick(TimePoint now) {
  note_time(now);
  for (const std::uint64_t id : std::vector(unsettled_.begin(), unsettled_.end())) judge(id, now);
  TimePoint next = never;
  for (const std::uint64_t id : unsettled_) {
    Entry& entry = entries_.at(id);
    if (const auto registration = now >= entry.complain_at ? entry.registration.lock() : nullptr) {
      entry.complain_at = after(now, options_.connect_timeout);
      const std::string trouble = links_.broker_trouble();
      registration->unanswered(
          {ErrorCode::unreachable, concat(trouble.empty() ? "the broker has not answered" : trouble, " (tried for ",
                                          format_duration(options_.connect_timeout), ", connect_timeout)")});
    }
    next = std::min({next, entry.complain_at, entry.stop_waiting_at});
  }
  return next;
}

void DirectoryClient::tell(LinkId broker, const Entry& entry, TimePoint now) {
  const auto registration = entry.registration.lock();
  if (!registration) return;
  const auto& [id, kind, name, cluster, member] = registration->request();
  if (!member) {
    const std::uint64_t lease_ms = wire::to_milliseconds(lease_of(options_));
    return links_.send(broker, wire::Follow{id, kind, name, cluster, lease_ms});
  }
  const bool has_age = kind == wire::GroupKind::topic && entry.completed != never;
  links_.send(broker, wire::Join{id, kind, name, member->ticket_uid, member->env.address, member->path, member->uid,
                                 member->features, member->joined_us,
                                 has_age ? wire::to_milliseconds(now - entry.completed) : 0, member->max_in_flight});
}

// A broker without that feature has each join wait for this env, for longer than any lease.
void DirectoryClient::sync(LinkId broker, TimePoint now) {
  if ((links_.find(broker)->far_end.features & wire::syncs) == 0) return note_synced(broker, now);
  links_.send(broker, wire::Sync{nanoseconds_of(now)});
}

void DirectoryClient::note_synced(LinkId broker, TimePoint time) {
  brokers_[broker].synced = time;
  synced_ = std::max(synced_, time);
}

void DirectoryClient::take_members(LinkId broker, const wire::Members& news, std::string_view members) {
  const auto entry = entries_.find(news.id);
  if (const auto registration = entry == entries_.end() ? nullptr : entry->second.registration.lock()) {
    // News can have been long on its way. But it is younger than the link and the last sync, and no join has completed
    // behind this env's back while it had a lease.
    const TimePoint synced = brokers_[broker].synced;
    const TimePoint up_since = links_.find(broker)->up_since;
    const TimePoint told_after = std::max(synced, up_since);
    const TimePoint unheard_since = std::max(synced + lease_of(options_), up_since);
    std::vector<GroupMember> listed;
    for (const auto& [env, incarnation, join] : wire::read_members(members)) {
      if (registration->request().kind != wire::GroupKind::envs && join.kind != registration->request().kind) continue;
      const Duration age = std::min<Duration>(wire::from_milliseconds(join.age_ms), std::chrono::years(1));
      listed.push_back({.env = {std::string(env), incarnation, std::string(join.address)},
                        .id = join.id,
                        .ticket_uid = join.ticket_uid,
                        .path = std::string(join.path),
                        .uid = join.uid,
                        .kind = join.kind,
                        .name = std::string(join.name),
                        .features = join.features,
                        .joined_us = join.joined_us,
                        .max_in_flight = join.max_in_flight,
                        .owed_since = join.age_ms == 0 ? unheard_since : told_after - age});
    }
    news.expelled != 0 ? registration->expelled(listed) : registration->listed(listed);
  }
  links_.send(broker, wire::Heard{news.id, news.number});
}

void DirectoryClient::take_acceptance(LinkId broker, Entry& entry, std::uint64_t term) {
  const Acceptance latest{links_.find(broker)->far_end.incarnation, term, brokers_[broker].late_returns};
  const bool left_out = entry.completed != never && may_have_been_left_out(broker, entry, latest);
  entry.answers[broker] = std::nullopt;
  entry.ever_accepted[broker] = latest;
  if (const auto registration = left_out ? entry.registration.lock() : nullptr) registration->left_out();
}

bool DirectoryClient::may_have_been_left_out(LinkId broker, const Entry& entry, const Acceptance& latest) const {
  const auto before = entry.ever_accepted.find(broker);
  if (before == entry.ever_accepted.end()) return latest.term != 0;
  if (before->second.incarnation == latest.incarnation) return before->second.term != latest.term;

  // It has restarted. Publishers also had the list of any other broker that kept the join all along.
  const Broker& state = brokers_.at(broker);
  const auto kept_it = [&](LinkId other) {
    const auto answer = entry.answers.find(other);
    return answer != entry.answers.end() && !answer->second && links_.find(other)->up_since < state.lost;
  };
  return (latest.term != 0 || latest.late_returns != before->second.late_returns) &&
         std::ranges::none_of(links_.brokers_up(), kept_it);
}

// One broker that accepts is enough, since the others may be of another cluster.
void DirectoryClient::judge(std::uint64_t id, TimePoint now) {
  Entry& entry = entries_.at(id);
  if (entry.answers.empty()) return;

  const bool refused = std::ranges::all_of(entry.answers, [](const auto& each) { return each.second.has_value(); });
  if (refused) entry.stop_waiting_at = never;
  const auto has_answered = [&](LinkId broker) { return entry.answers.contains(broker); };
  if (refused && !std::ranges::all_of(std::views::keys(entry.ever_accepted), has_answered)) return;
  const auto is_awaited = [&](LinkId broker) { return !has_answered(broker) && !links_.find(broker)->failure; };
  if (std::ranges::any_of(links_.brokers(), is_awaited) && now < entry.stop_waiting_at) return;

  const bool first = unsettled_.erase(id) > 0;
  if (!refused) entry.completed = std::min(entry.completed, now);
  if (std::exchange(entry.refused, refused) == refused && !first) return;
  if (const auto registration = entry.registration.lock())
    registration->settled(refused ? entry.answers.begin()->second : std::nullopt);
}

void DirectoryClient::note_time(TimePoint now) {
  if (now - std::exchange(awake_, now) > options_.reconnect_grace / 2 + options_.heartbeat) thawed_ = now;
}

}  // namespace askbus::detail
