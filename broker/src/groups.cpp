#include "groups.hpp"

#include <askbus/address.hpp>
#include <ranges>

#include "text.hpp"

namespace askbus::broker {
namespace {

using namespace std::chrono_literals;
using wire::GroupKind;
using State = Listing::State;

/// For a follower that names no lease, or a longer one. It is within an env's usual connect_timeout.
constexpr Duration longest_lease = 10s;

/// How long a subscriber that has timed out can still be told whether any publisher passed it by.
constexpr Duration dormancy = 1min;

/// An env may fall silent up to a heartbeat after it was last heard.
constexpr Duration usual_heartbeat = 1s;

std::optional<Error> denial_of(const Rights& rights, GroupKind kind, std::string_view name) {
  if (kind == GroupKind::service ? rights.may_join(name) : rights.may_subscribe_to(name)) return std::nullopt;
  return rights.denial(concat("join ", to_string(kind), " ", quote(name)), concat(to_string(kind), "s"));
}

}  // namespace

Groups::Groups(InboundLinks& links, std::string cluster, Duration reconnect_grace, TimePoint now)
    : links_(links),
      cluster_(std::move(cluster)),
      reconnect_grace_(reconnect_grace),
      now_(now),
      complete_(after(now, reconnect_grace)) {}

void Groups::on_admitted(LinkId link, const LinkInfo& info) {
  if (const auto known = envs_.find(info.name); known != envs_.end()) {
    const LinkInfo& before = known->second.info;
    if (before.incarnation != info.incarnation || before.rights != info.rights) remove(info.name, false);
  }
  envs_.try_emplace(info.name, Env{info, {links_, table_}});
  feed_of(info.name).set_link(link);
  send_news();
}

void Groups::on_frame(const std::string& name, const wire::Frame& frame) {
  take(envs_.at(name), frame);
  send_news();
}

void Groups::on_closed(const std::string& name, bool on_purpose, Duration silence) {
  Env& env = envs_.at(name);
  const LinkId link = *env.feed.link();
  env.feed.set_link(std::nullopt);
  env.heard = now_ - silence;
  if (on_purpose || env.listings.empty()) {
    remove(name, true);
    return send_news();
  }
  const TimePoint grace_over = after(now_, reconnect_grace_);
  const TimePoint timed_out = std::max(grace_over, env.heard + env.info.timeout + usual_heartbeat);
  expiries_.emplace(grace_over, Expiry{name, link, Expiry::Stage::grace_over});
  expiries_.emplace(timed_out, Expiry{name, link, Expiry::Stage::timed_out});
  expiries_.emplace(after(timed_out, dormancy), Expiry{name, link, Expiry::Stage::forgotten});
}

void Groups::review_rights() {
  for (auto each = table_.all().begin(); each != table_.all().end();) {
    const Listing& listing = (each++)->second;
    Env& env = envs_.at(listing.env);
    const auto why = listing.joins ? denial_of(listing.rights, listing.kind, listing.name) : std::nullopt;
    if (why) {
      for (const Serial follow : table_.follows_of(listing)) {
        feed_of(table_.at(follow).env).add_expelled(follow, listing.member.view());
      }
      if (!listing.rights.removed()) refuse(env, listing.id, *why);
    }
    if (why || listing.rights.removed()) remove(env, listing.id);
  }
  send_news();
}

TimePoint Groups::tick(TimePoint now) {
  now_ = now;
  while (!expiries_.empty() && expiries_.begin()->first <= now) expire(expiries_.extract(expiries_.begin()).mapped());
  if (now >= next_release_) {
    next_release_ = never;
    for (const std::string& name : std::exchange(awaited_, {})) {
      if (const auto env = envs_.find(name); env != envs_.end()) release_joins(env->second, now);
    }
  }
  if (now >= complete_) {
    for (const Serial serial : std::exchange(early_, {})) settle(serial);
    for (const auto& job : std::exchange(early_jobs_, {})) job();
  }
  send_news();
  return std::min(
      {now < complete_ ? complete_ : never, expiries_.empty() ? never : expiries_.begin()->first, next_release_});
}

void Groups::take(Env& env, const wire::Frame& frame) {
  const auto unless_refused = [&](std::uint64_t id, const auto& action) {
    try {
      action();
    } catch (const Error& why) {
      refuse(env, id, why);
    }
  };
  if (const auto* joining = frame.as<wire::Join>()) {
    unless_refused(joining->id, [&] { join(env, *joining); });
  } else if (const auto* following = frame.as<wire::Follow>()) {
    unless_refused(following->id, [&] { follow(env, *following); });
  } else if (const auto* withdrawal = frame.as<wire::Withdraw>()) {
    remove(env, withdrawal->id);
  } else if (const auto* receipt = frame.as<wire::Heard>()) {
    env.feed.renew();
    env.feed.heard(receipt->number);
    release_joins(env, now_);
  } else if (const auto* sync = frame.as<wire::Sync>()) {
    env.feed.renew();
    feed_of(env.info.name).add_sync(sync->number);
  } else if (const auto* gap = frame.as<wire::Gap>()) {
    pass_on(env, *gap);
  }
}

void Groups::join(Env& env, const wire::Join& request) {
  wire::Member member{.env = env.info.name, .incarnation = env.info.incarnation, .join = request};
  wire::check(member);
  if (const std::optional<Error> why = denial_of(env.info.rights, request.kind, request.name)) throw Error(*why);
  const auto [serial, link_before] = enter(env, request.id, request.kind, request.name, true);
  Listing& join = table_.at(serial);
  if (const Duration age = wire::from_milliseconds(std::exchange(member.join.age_ms, 0)); age.count() > 0) {
    join.completed = std::min(join.completed, now_ - std::min<Duration>(age, std::chrono::years(1)));
  }
  if (!link_before) {
    wire::write_member(join.member, member);
    join.entered = now_;
    if (join.kind == GroupKind::topic && now_ >= complete_) join.term = ++last_term_;
  }
  if (std::exchange(join.state, State::live) == State::dormant || !link_before) announce(serial);
  settle(serial);
}

// A follow that has yet to be told again on its env's new link gets the join with its list.
void Groups::announce(Serial serial) {
  Listing& join = table_.at(serial);
  std::map<std::string_view, bool> told;
  for (const Serial each : table_.follows_of(join)) {
    const Listing& follow = table_.at(each);
    NewsFeed& feed = feed_of(follow.env);
    const bool current = feed.link() == follow.link;
    if (current) feed.add_member(each, serial);
    told.try_emplace(follow.env, true).first->second &= current;
  }
  for (const auto& [name, on_every_follow] : told) {
    Env& env = envs_.at(std::string(name));
    if (!env.feed.await(serial, on_every_follow, env.lease, now_)) continue;
    ++join.awaited;
    awaited_.emplace(name);
    next_release_ = std::min(next_release_, env.feed.next_release());
  }
}

void Groups::follow(Env& env, const wire::Follow& request) {
  if (request.kind == GroupKind::envs) return list(env, request.id);
  wire::check_group_name(request.kind, request.name, false);
  if (request.kind == GroupKind::service && request.cluster != cluster_) {
    throw Error(ErrorCode::not_found,
                concat("the broker's cluster is ", quote(cluster_), ", not ", quote(request.cluster)));
  }
  const auto [serial, link_before] = enter(env, request.id, request.kind, request.name, false);
  env.lease =
      request.lease_ms == 0 ? longest_lease : std::min(wire::from_milliseconds(request.lease_ms), longest_lease);
  Listing& follow = table_.at(serial);
  follow.state = State::live;
  std::vector<Serial> joins;
  for (const Serial each : table_.joins_of(follow.kind, follow.name)) {
    Listing& join = table_.at(each);
    if (join.state != State::dormant) {
      joins.push_back(each);
    } else if (link_before != follow.link) {  // Otherwise the follower knows of it already.
      join.term = ++last_term_;
    }
  }
  feed_of(env.info.name).add_list(serial, std::move(joins));
  settle(serial);
}

void Groups::list(Env& env, std::uint64_t id) {
  constexpr std::size_t most_at_once = 256;
  if (!env.info.rights.may_list()) throw env.info.rights.denial("list", "list");
  if (env.feed.censuses() >= most_at_once)
    throw Error(ErrorCode::overloaded, "this env has not read its earlier lists");
  std::vector<wire::Member> envs;
  for (const auto& [name, each] : envs_) {
    if (each.feed.link()) envs.push_back({name, each.info.incarnation, {.kind = GroupKind::envs}});
  }
  feed_of(env.info.name).add_census(id, envs);
}

void Groups::pass_on(const Env& publisher, const wire::Gap& gap) {
  if (gap.topic.size() > max_name_length || gap.env.size() > max_name_length) return;
  if (gap.env.empty()) return warn_subscribers(publisher.info, {std::string(gap.topic)}, now_);
  when_complete([this, from = publisher.info, env = std::string(gap.env), topic = std::string(gap.topic), gap] {
    const auto to = envs_.find(env);
    if (to == envs_.end() || to->second.info.incarnation != gap.incarnation || !from.rights.may_talk_to(env)) return;
    feed_of(env).add_gap({from.name, from.incarnation, topic, gap.count, gap.publication});
  });
}

void Groups::refuse(const Env& env, std::uint64_t id, const Error& why) {
  const wire::Settled refusal{id, to_string(why.code()), why.what()};
  if (const auto link = env.feed.link()) links_.send(*link, wire::encode_frame(refusal).view());
}

// A listing that is told again keeps its place, so that those who wait for it go on waiting.
std::pair<Serial, std::optional<LinkId>> Groups::enter(Env& env, std::uint64_t id, GroupKind kind,
                                                       std::string_view name, bool joins) {
  const LinkId link = *env.feed.link();
  if (const auto known = env.listings.find(id); known != env.listings.end()) {
    Listing& old = table_.at(known->second);
    if (old.joins != joins) throw Error(ErrorCode::invalid_argument, "the id of a listing was used twice");
    return {known->second, std::exchange(old.link, link)};
  }
  if (env.listings.size() >= wire::max_listings) {
    throw Error(ErrorCode::overloaded,
                concat("an env may join and follow at most ", wire::max_listings, " services and topics"));
  }
  const LinkInfo& info = env.info;
  const Serial serial =
      table_.add({info.name, info.incarnation, info.rights, link, id, kind, std::string(name), joins});
  env.listings[id] = serial;
  return {serial, std::nullopt};
}

void Groups::remove(Env& env, std::uint64_t id) {
  const auto entry = env.listings.extract(id);
  if (!entry) return;
  table_.remove(entry.mapped());
  early_.erase(entry.mapped());
}

void Groups::remove(const std::string& name, bool on_purpose) {
  Env& env = envs_.at(name);
  std::vector<Serial> listings;
  std::ranges::copy(std::views::values(env.listings), std::back_inserter(listings));
  if (!on_purpose) report_vanished(env, listings);
  for (const Serial serial : listings) remove(env, table_.at(serial).id);
  release_joins(env, never);
  with_news_.erase(name);
  envs_.erase(name);
}

// A topic's listings last for their env's timeout, so that no publisher passes by a subscriber that is only cut off.
void Groups::expire(const Expiry& expiry) {
  using Stage = Expiry::Stage;
  const auto found = envs_.find(expiry.env);
  if (found == envs_.end()) return;
  Env& env = found->second;
  std::vector<Serial> stale;
  for (const auto& [id, serial] : env.listings) {
    if (table_.at(serial).link == expiry.link) stale.push_back(serial);
  }
  if (expiry.stage == Stage::timed_out) report_vanished(env, stale);
  for (const Serial serial : stale) {
    Listing& listing = table_.at(serial);
    listing.state = expiry.stage == Stage::grace_over ? State::overdue : State::dormant;
    const bool lasts = listing.joins ? expiry.stage != Stage::forgotten : expiry.stage == Stage::grace_over;
    if (listing.kind == GroupKind::service || !lasts) remove(env, listing.id);
  }
  if (env.listings.empty() && !env.feed.link()) remove(expiry.env, true);
}

// Nobody knows what a publisher held when it vanished.
void Groups::report_vanished(const Env& publisher, const std::vector<Serial>& listings) {
  std::vector<std::string> topics;
  for (const Serial each : listings) {
    const Listing& listing = table_.at(each);
    if (!listing.joins && listing.kind == GroupKind::topic) topics.push_back(listing.name);
  }
  if (!topics.empty()) warn_subscribers(publisher.info, std::move(topics), publisher.heard);
}

void Groups::warn_subscribers(const LinkInfo& publisher, std::vector<std::string> topics, TimePoint subscribed_by) {
  when_complete([this, publisher, topics = std::move(topics), subscribed_by] {
    std::set<Serial> joins;
    for (const std::string& topic : topics) {
      for (const Serial join : table_.joins_of(GroupKind::topic, topic)) joins.insert(join);
    }
    for (const Serial each : joins) {
      const Listing& join = table_.at(each);
      const bool is_owed = std::min(join.entered, join.completed) <= subscribed_by && join.env != publisher.name;
      if (is_owed && publisher.rights.may_talk_to(join.env))
        feed_of(join.env).add_gap({publisher.name, publisher.incarnation, join.name});
    }
  });
}

void Groups::when_complete(std::function<void()> job) {
  if (now_ >= complete_ || early_jobs_.size() >= wire::max_listings) return job();
  early_jobs_.push_back(std::move(job));
}

// Only the join of a service needs no complete directory: a list must lack nobody, and so must a subscriber's audience.
void Groups::settle(Serial serial) {
  Listing& listing = table_.at(serial);
  if (listing.awaited > 0) return;
  const bool is_member = listing.joins && listing.kind == GroupKind::service;
  if (now_ < complete_ && !is_member) return void(early_.insert(serial));
  listing.completed = std::min(listing.completed, now_);
  NewsFeed& feed = feed_of(listing.env);
  if (feed.link() == listing.link) feed.add_settled(serial);
}

void Groups::release_joins(Env& env, TimePoint now) {
  for (const Serial serial : env.feed.take_released(now)) {
    Listing* const join = table_.find(serial);
    if (join != nullptr && --join->awaited == 0) settle(serial);
  }
  if (env.feed.next_release() == never) return;
  awaited_.insert(env.info.name);
  next_release_ = std::min(next_release_, env.feed.next_release());
}

NewsFeed& Groups::feed_of(const std::string& env) {
  with_news_.insert(env);
  return envs_.at(env).feed;
}

void Groups::send_news() {
  std::erase_if(with_news_, [this](const std::string& env) { return !envs_.at(env).feed.send(now_); });
}

}  // namespace askbus::broker
