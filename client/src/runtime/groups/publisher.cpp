#include "runtime/groups/publisher.hpp"

#include "runtime/runtime.hpp"

namespace askbus::detail {

void Publisher::listed(Feed& feed, const std::vector<GroupMember>& members) {
  state_.locked([&] {
    for (const GroupMember& member : members) {
      if (closed_ || !feed.followed || member.env == state_.runtime.id()) continue;
      outlet_for(member).attach(feed, member, !retained_.empty());
    }
  });
}

void Publisher::expelled(const std::vector<GroupMember>& members) {
  state_.locked([&] {
    for (const GroupMember& member : members) {
      const auto outlet = outlets_.find({member.env.name, member.env.incarnation});
      if (outlet != outlets_.end()) outlet->second->drop_subscription(member.id);
    }
  });
}

void Publisher::forget(Feed& feed) {
  state_.locked([&] {
    feed.followed = false;
    for (Outlet* const outlet : std::exchange(feed.outlets, {})) outlet->detach(feed);
    feed.attachments.clear();
  });
}

bool Publisher::publish(Feed& feed, Post post) {
  const auto publication = std::allocate_shared<Publication>(Recycler<char>(), std::move(post), feed.share());
  std::optional<Error> refusal;
  bool crowded = false;
  state_.locked([&] {
    if (closed_) return void(refusal = closed_);
    const TimePoint now = publication->time = state_.runtime.engine().rough_now();
    publication->number = ++state_.last_number;
    renew_lease(now);
    now < lease_ends_ ? void(feed.last_forgotten = now) : retain(publication);
    for (Outlet* const outlet : feed.outlets) {
      if (auto why = outlet->post(publication, now)) refusal = std::move(why);
    }
    crowded = full_outlet(feed) != nullptr;
  });
  if (!refusal) return crowded;
  if (refusal->code() == ErrorCode::overloaded) throw Error(*refusal);
  state_.runtime.dead_letters().publish("topic " + feed.topic.request().name, publication->post.payload(), *refusal);
  return false;
}

void Publisher::note_lost(Feed& feed) {
  state_.locked([&] {
    feed.last_forgotten = state_.runtime.now();
    for (Outlet* const outlet : feed.outlets) outlet->warn(feed);
  });
}

void Publisher::renew_lease() {
  state_.locked([this] { renew_lease(state_.runtime.engine().rough_now()); });
}

void Publisher::confirmed(TimePoint time) {
  state_.locked([&] {
    const Runtime& runtime = state_.runtime;
    const TimePoint now = runtime.now();
    if (now >= lease_ends_) leased_since_ = now;
    lease_ends_ = time + lease_of(runtime.options()) - runtime.engine().roughness();
    while (!retained_.empty() && retained_.front()->time < lease_ends_) forget_oldest();
    unconfirmed_since_ = retained_.empty() ? never : now;
    if (!retained_.empty()) renew_lease(now);
    for (const auto& [run, outlet] : outlets_) outlet->release();
    pass_tokens_on(false);
  });
}

std::optional<Pressure> Publisher::obstacle(const Feed& feed) {
  std::optional<Pressure> pressure;
  state_.locked([&] {
    if (const Outlet* const full = full_outlet(feed)) pressure = full->pressure(feed);
  });
  return pressure;
}

bool Publisher::tell_when_room(const Feed& feed, const std::shared_ptr<Pending>& waiter) {
  bool waits = false;
  state_.locked([&] {
    Outlet* const full = full_outlet(feed);
    waits = full != nullptr;
    if (auto channel = waits ? full->tell_when_room(waiter) : nullptr)
      state_.put_off([channel = std::move(channel), &feed, &waiter] { channel->tell_when_room(feed.path, waiter); });
  });
  return waits;
}

void Publisher::keep_until_delivered(std::shared_ptr<void> token) {
  state_.locked([&] {
    tokens_.emplace_back(state_.last_number, std::move(token));
    pass_tokens_on(false);
  });
}

std::vector<Gap> Publisher::close(const Error& why) {
  std::vector<Gap> gaps;
  state_.locked([&] {
    closed_ = why;
    for (const auto& [run, outlet] : std::exchange(outlets_, {}))
      std::ranges::move(outlet->close(why), std::back_inserter(gaps));
    std::set<std::string_view> unconfirmed;
    for (const auto& publication : retained_) unconfirmed.insert(publication->feed->topic.request().name);
    for (const std::string_view topic : unconfirmed) gaps.push_back({.env = {}, .topic = std::string(topic)});
    while (!retained_.empty()) forget_oldest();
    pass_tokens_on(true);
  });
  return gaps;
}

Outlet& Publisher::outlet_for(const GroupMember& member) {
  const auto [entry, is_new] = outlets_.try_emplace({member.env.name, member.env.incarnation});
  if (!is_new) return *entry->second;
  for (auto each = outlets_.lower_bound({member.env.name, 0});
       each != outlets_.end() && each->first.first == member.env.name; ++each) {
    if (each != entry) each->second->supersede();
  }
  return *(entry->second = std::make_shared<Outlet>(state_, member));
}

// It asks them all, so that the waits for several that have stopped run side by side.
Outlet* Publisher::full_outlet(const Feed& feed) {
  Outlet* full = nullptr;
  for (Outlet* const outlet : feed.outlets) {
    if (!outlet->has_room(feed)) full = outlet;
  }
  return full;
}

void Publisher::renew_lease(TimePoint now) {
  if (now < renewal_asked_ + lease_of(state_.runtime.options()) / 3) return;
  renewal_asked_ = now;
  if (const auto directory = state_.runtime.directory()) directory->sync();
}

void Publisher::retain(std::shared_ptr<const Publication> publication) {
  unconfirmed_since_ = std::min(unconfirmed_since_, publication->time);
  retained_bytes_ += publication->size();
  publication->feed->retained.push_back(publication);
  retained_.push_back(std::move(publication));
  while (retained_.size() > 1 && retained_bytes_ > state_.runtime.options().inbox_limit.bytes) forget_oldest();
  plan_tick(false);
}

void Publisher::forget_oldest() {
  const Publication& oldest = *retained_.front();
  oldest.feed->last_forgotten = std::max(oldest.feed->last_forgotten, oldest.time);
  retained_bytes_ -= oldest.size();
  oldest.feed->retained.pop_front();
  retained_.pop_front();
}

// A flush waits for a confirmation through a cut, but not through an outage.
void Publisher::pass_tokens_on(bool all) {
  const EnvOptions& options = state_.runtime.options();
  all = all || retained_.empty() ||
        state_.runtime.now() - lease_of(options) >= after(unconfirmed_since_, options.reconnect_grace);
  for (; !tokens_.empty() && (all || tokens_.front().first < retained_.front()->number); tokens_.pop_front()) {
    for (const auto& [run, outlet] : outlets_) outlet->keep_until_delivered(tokens_.front().second);
    state_.put_off([token = std::move(tokens_.front().second)] {});
  }
}

void Publisher::plan_tick(bool soon) {
  Runtime& runtime = state_.runtime;
  const Duration usual = std::min(lease_of(runtime.options()), runtime.options().heartbeat) / 4;
  const TimePoint time = runtime.now() + (soon ? std::min<Duration>(usual, std::chrono::milliseconds(25)) : usual);
  if (closed_ || next_tick_ <= time) return;
  next_tick_ = time;
  run_at(runtime.engine(), time, [this, weak = runtime.weak_from_this(), time] {
    if (const auto owner = weak.lock()) state_.locked([&] { tick(time); });
  });
}

void Publisher::tick(TimePoint planned) {
  if (planned != next_tick_) return;
  next_tick_ = never;
  Runtime& runtime = state_.runtime;
  const TimePoint now = runtime.now();
  while (!retained_.empty() && now - retained_.front()->time >= runtime.options().connect_timeout) forget_oldest();
  pass_tokens_on(false);

  const Outlet::Contact contact = this->contact(now);
  bool troubled = !retained_.empty();
  for (auto each = outlets_.begin(); each != outlets_.end();) {
    Outlet& outlet = *each->second;
    // One with no subscription still knows what it has been sent, of what is retained.
    if (outlet.has_subscriptions() ? !outlet.tick(now, contact) : retained_.empty()) {
      for (Gap& gap : outlet.forget()) {
        if (const auto directory = runtime.directory()) directory->report(std::move(gap));
      }
      each = outlets_.erase(each);
      continue;
    }
    if (outlet.holds_anybody_up()) plan_tick(true);
    troubled = troubled || outlet.is_troubled();
    ++each;
  }
  if (!troubled) return;
  renew_lease(now);
  plan_tick(false);
}

// While nobody at all is heard it is this env that is cut off, so no subscriber is to blame.
Outlet::Contact Publisher::contact(TimePoint now) {
  const Duration lease = lease_of(state_.runtime.options());
  const bool leased = now < lease_ends_;
  if (now >= contact_ends_) in_contact_since_ = now;
  contact_ends_ = lease_ends_;
  for (const auto& [run, outlet] : outlets_) contact_ends_ = std::max(contact_ends_, outlet->heard() + lease);
  const TimePoint with_a_broker = leased ? leased_since_ : never;
  return {.with_anybody = std::min(with_a_broker, now < contact_ends_ ? in_contact_since_ : never),
          .with_a_broker = with_a_broker};
}

}  // namespace askbus::detail
