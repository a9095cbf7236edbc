#include "groups/publisher.hpp"

#include <bit>

namespace askbus::detail {

void Publisher::listed(TopicState& topic, const std::vector<GroupMember>& members) {
  state_.locked([&] {
    for (const GroupMember& member : members) {
      if (closed_ || !topic.followed || member.env == state_.runtime.id()) continue;
      remote_for(member).attach(topic, member, !unconfirmed_.empty());
    }
  });
}

void Publisher::expelled(const std::vector<GroupMember>& members) {
  state_.locked([&] {
    for (const GroupMember& member : members) {
      const auto remote = remotes_.find({member.env.name, member.env.incarnation});
      if (remote != remotes_.end()) remote->second->drop_subscription(member.id);
    }
  });
}

void Publisher::forget(TopicState& topic) {
  state_.locked([&] {
    topic.followed = false;
    for (RemoteSubscriber* const remote : std::exchange(topic.remotes, {})) remote->detach(topic);
    topic.attachments.clear();
  });
}

bool Publisher::publish(TopicState& topic, EncodedMessage post) {
  const auto publication = std::allocate_shared<Publication>(PoolAllocator<char>(), std::move(post), topic.share());
  std::optional<Error> refusal;
  bool crowded = false;
  state_.locked_in_burst([&] {
    if (closed_) return void(refusal = closed_);
    const TimePoint now = publication->time = state_.runtime.engine().rough_now();
    // The numbers just below are for the topic's retained values, should a late subscriber need them before this.
    publication->number = state_.last_number += 1 + topic.last_values.size();
    if (const EncodedMessage& kept = publication->post; kept.headers && kept.headers->retained.version != 0) {
      const bool is_new =
          topic.last_values
              .insert_or_assign(kept.sender ? kept.sender->uid() : 0, TopicState::LastValue{kept, publication->number})
              .second;
      if (is_new && std::has_single_bit(topic.last_values.size()))
        std::erase_if(topic.last_values, [](const auto& each) { return has_ended(each.second.post.sender.get()); });
    }
    renew_lease(now);
    now < lease_ends_ ? void(topic.last_forgotten = now) : keep_unconfirmed(publication);
    refusal = audience_.post(publication, now);
    crowded = audience_.full_remote(topic) != nullptr;
  });
  if (!refusal) return crowded;
  if (refusal->code() == ErrorCode::overloaded) throw Error(*refusal);
  state_.runtime.dead_letters().publish("topic " + topic.view.request().name, publication->post.payload(), *refusal);
  return false;
}

void Publisher::note_lost(TopicState& topic) {
  state_.locked([&] {
    topic.last_forgotten = state_.runtime.now();
    for (RemoteSubscriber* const remote : topic.remotes) remote->warn(topic);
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
    while (!unconfirmed_.empty() && unconfirmed_.front()->time < lease_ends_) forget_oldest();
    unconfirmed_since_ = unconfirmed_.empty() ? never : now;
    if (!unconfirmed_.empty()) renew_lease(now);
    for (const auto& [run, remote] : remotes_) remote->release();
    pass_gates_on(false);
  });
}

std::optional<Pressure> Publisher::obstacle(const TopicState& topic) {
  std::optional<Pressure> pressure;
  state_.locked_in_burst([&] {
    if (const RemoteSubscriber* const full = audience_.full_remote(topic)) pressure = full->pressure(topic);
  });
  return pressure;
}

bool Publisher::tell_when_room(const TopicState& topic, const std::shared_ptr<Pending>& waiter) {
  bool waits = false;
  state_.locked([&] {
    RemoteSubscriber* const full = audience_.full_remote(topic);
    waits = full != nullptr;
    if (auto channel = waits ? full->tell_when_room(waiter) : nullptr)
      state_.put_off([channel = std::move(channel), &topic, &waiter] { channel->tell_when_room(topic.path, waiter); });
  });
  return waits;
}

void Publisher::hold_until_delivered(Gate::Holder gate) {
  state_.locked([&] {
    gates_.emplace_back(state_.last_number, std::move(gate));
    pass_gates_on(false);
  });
}

std::vector<Gap> Publisher::close(const Error& why) {
  std::vector<Gap> gaps;
  state_.locked([&] {
    closed_ = why;
    for (const auto& [run, remote] : std::exchange(remotes_, {}))
      std::ranges::move(remote->close(why), std::back_inserter(gaps));
    std::set<std::string_view> topics;
    for (const auto& publication : unconfirmed_) topics.insert(publication->topic->view.request().name);
    for (const std::string_view topic : topics) gaps.push_back({.env = {}, .topic = std::string(topic)});
    while (!unconfirmed_.empty()) forget_oldest();
    pass_gates_on(true);
  });
  return gaps;
}

RemoteSubscriber& Publisher::remote_for(const GroupMember& member) {
  const auto [entry, is_new] = remotes_.try_emplace({member.env.name, member.env.incarnation});
  if (!is_new) return *entry->second;
  for (auto each = remotes_.lower_bound({member.env.name, 0});
       each != remotes_.end() && each->first.first == member.env.name; ++each) {
    if (each != entry) each->second->supersede();
  }
  return *(entry->second = std::make_shared<RemoteSubscriber>(state_, member));
}

void Publisher::renew_lease(TimePoint now) {
  if (now < renewal_asked_ + lease_of(state_.runtime.options()) / 3) return;
  renewal_asked_ = now;
  state_.registrar->sync();
}

void Publisher::keep_unconfirmed(std::shared_ptr<const Publication> publication) {
  unconfirmed_since_ = std::min(unconfirmed_since_, publication->time);
  unconfirmed_bytes_ += publication->size();
  publication->topic->unconfirmed.push_back(publication);
  unconfirmed_.push_back(std::move(publication));
  while (unconfirmed_.size() > 1 && unconfirmed_bytes_ > state_.runtime.options().inbox_limit.bytes) forget_oldest();
  plan_tick(false);
}

void Publisher::forget_oldest() {
  const Publication& oldest = *unconfirmed_.front();
  oldest.topic->last_forgotten = std::max(oldest.topic->last_forgotten, oldest.time);
  unconfirmed_bytes_ -= oldest.size();
  oldest.topic->unconfirmed.pop_front();
  unconfirmed_.pop_front();
}

// A flush waits for a confirmation through a cut, but not through an outage.
void Publisher::pass_gates_on(bool all) {
  const EnvOptions& options = state_.runtime.options();
  all = all || unconfirmed_.empty() ||
        state_.runtime.now() - lease_of(options) >= after(unconfirmed_since_, options.reconnect_grace);
  for (; !gates_.empty() && (all || gates_.front().first < unconfirmed_.front()->number); gates_.pop_front()) {
    for (const auto& [run, remote] : remotes_) remote->hold_until_delivered(gates_.front().second);
    state_.put_off([gate = std::move(gates_.front().second)] {});
  }
}

void Publisher::plan_tick(bool soon) {
  Runtime& runtime = state_.runtime;
  const Duration usual = std::min(lease_of(runtime.options()), runtime.options().heartbeat) / 4;
  const TimePoint time = runtime.now() + (soon ? std::min<Duration>(usual, std::chrono::milliseconds(25)) : usual);
  if (closed_ || next_tick_ <= time) return;
  next_tick_ = time;
  run_at(runtime.engine(), time, [this, weak = weak_from_this(), time] {
    if (const auto owner = weak.lock()) state_.locked([&] { tick(time); });
  });
}

void Publisher::tick(TimePoint planned) {
  if (planned != next_tick_) return;
  next_tick_ = never;
  Runtime& runtime = state_.runtime;
  const TimePoint now = runtime.now();
  while (!unconfirmed_.empty() && now - unconfirmed_.front()->time >= runtime.options().connect_timeout)
    forget_oldest();
  pass_gates_on(false);

  const RemoteSubscriber::Contact contact = this->contact(now);
  bool troubled = !unconfirmed_.empty();
  for (auto each = remotes_.begin(); each != remotes_.end();) {
    RemoteSubscriber& remote = *each->second;
    // One with no subscription still knows what it has been sent, of what is unconfirmed.
    if (remote.has_subscriptions() ? !remote.tick(now, contact) : unconfirmed_.empty()) {
      for (Gap& gap : remote.forget()) state_.registrar->report(std::move(gap));
      each = remotes_.erase(each);
      continue;
    }
    if (remote.holds_anybody_up()) plan_tick(true);
    troubled = troubled || remote.is_troubled();
    ++each;
  }
  if (!troubled) return;
  renew_lease(now);
  plan_tick(false);
}

// While nobody at all is heard it is this env that is cut off, so no subscriber is to blame.
RemoteSubscriber::Contact Publisher::contact(TimePoint now) {
  const Duration lease = lease_of(state_.runtime.options());
  const bool leased = now < lease_ends_;
  if (now >= contact_ends_) in_contact_since_ = now;
  contact_ends_ = lease_ends_;
  for (const auto& [run, remote] : remotes_) contact_ends_ = std::max(contact_ends_, remote->heard() + lease);
  const TimePoint with_a_broker = leased ? leased_since_ : never;
  return {.with_anybody = std::min(with_a_broker, now < contact_ends_ ? in_contact_since_ : never),
          .with_a_broker = with_a_broker};
}

}  // namespace askbus::detail
