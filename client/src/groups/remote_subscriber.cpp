#include "groups/remote_subscriber.hpp"

#include <limits>

#include "ask/backpressure.hpp"

namespace askbus::detail {
namespace {

/// How long an env that is taken to be dead can still be told exactly what it has missed.
constexpr Duration absence_limit = std::chrono::minutes(1);

}  // namespace

RemoteSubscriber::RemoteSubscriber(PublisherState& state, const GroupMember& member)
    : state_(state),
      options_(state.runtime.options()),
      env_(member.env),
      discards_repeats_((member.features & wire::numbered_publications) != 0),
      backlog_(state, env_),
      moved_(state.runtime.now()) {}

void RemoteSubscriber::attach(TopicState& topic, const GroupMember& member, bool holds) {
  if (ended_.contains(member.id)) return;
  listed_ = state_.runtime.now();
  if (status_ == Status::absent) status_ = Status::present;
  const auto entry =
      subscriptions_
          .try_emplace(member.id, Subscription{member.ticket_uid, wire::has(member.features, wire::drops_oldest)})
          .first;
  any_drops_oldest_ = any_drops_oldest_ || entry->second.drops_oldest;
  if (!channel_ && lost_since_ == never) connect();
  if (may_send() && !entry->second.watch) watch(member.id, entry->second);
  if (!entry->second.topics.emplace(topic.view.request().id, &topic).second) return;

  const auto [place, is_first] = topic.attachments.try_emplace(this);
  TopicState::Attachment& attachment = place->second;
  attachment.subscriptions.push_back(member.id);
  if (is_first) {
    const auto key = [](const RemoteSubscriber* each) { return std::tie(each->env_.name, each->env_.incarnation); };
    topic.remotes.insert(std::ranges::upper_bound(topic.remotes, key(this), {}, key), this);
    attachment.last_passed_by = catch_up(topic);
    if (holds) held_until_ = std::min(held_until_, listed_ + lease_of(options_));
  }
  replay_retained(topic, is_first);
  if (!topic.last_values.empty()) pump();
  if (member.owed_since <= attachment.last_passed_by) {
    attachment.last_passed_by = TimePoint::min();
    warn(topic);
  }
  if (is_troubled()) state_.on_trouble(false);
}

void RemoteSubscriber::detach(TopicState& topic) {
  for (const std::uint64_t id : topic.attachments.at(this).subscriptions) {
    auto& topics = subscriptions_.at(id).topics;
    topics.erase(topic.view.request().id);
    if (topics.empty()) drop_subscription(id);
  }
}

void RemoteSubscriber::drop_subscription(std::uint64_t id) {
  const auto entry = subscriptions_.extract(id);
  if (!entry) return;
  if (entry.mapped().watch) entry.mapped().watch->cancel("nobody publishes to it any more");
  for (const auto& [registration, topic] : entry.mapped().topics) {
    std::vector<std::uint64_t>& fitting = topic->attachments.at(this).subscriptions;
    std::erase(fitting, id);
    if (!fitting.empty()) continue;
    topic->attachments.erase(this);
    std::erase(topic->remotes, this);
  }
  release_waiters();
  if (has_subscriptions()) return;
  backlog_.take_gaps();  // Nobody is left to miss anything.
  state_.on_trouble(false);
}

std::optional<Error> RemoteSubscriber::post(const std::shared_ptr<const Publication>& publication, TimePoint now) {
  if (status_ != Status::present) {
    backlog_.add_missed(publication, status_ == Status::denied ? &*last_loss_ : nullptr);
    if (status_ == Status::absent) ++passed_by_;
    return std::nullopt;
  }
  if (drops_oldest(*publication->topic)) {
    post_expendable(publication, now);
    return std::nullopt;
  }
  const bool is_behind = stalled_ || slack_ > 0;
  const QueueLimit& hard = options_.hard_limit;
  const bool is_full = is_behind ? state_.backlog_bytes >= hard.bytes &&
                                       backlog_.unsent_bytes() >= std::max(wire::usual_window, hard.bytes / 8)
                                 : is_flooded() && !passes_hard_limit(publication->size());
  if (is_full) {
    const Error why(ErrorCode::overloaded,
                    concat("the publications that wait for subscribers' envs are at the limit of ",
                           format_size(hard.bytes), " (hard_limit)"));
    backlog_.add_missed(publication, &why);
    return is_behind ? std::nullopt : std::optional(why);
  }
  // While it keeps up, all goes into the session at once, in order with this env's other messages.
  const bool keeps_up = !backlog_.has_unsent() && !stalled_ && may_send() && held_until_ == never;
  backlog_.add(publication);
  while (keeps_up && backlog_.has_unsent()) send_next(now);
  return std::nullopt;
}

bool RemoteSubscriber::is_in_step() const {
  return status_ == Status::present && backlog_.is_all_sent() && !stalled_ && slack_ == 0 && may_send() &&
         held_until_ == never && !is_flooded() && (!any_drops_oldest_ || channel_->has_room_for_all());
}

bool RemoteSubscriber::has_room_for_all() {
  const bool room = channel_->has_room_for_all();
  blocked_ = blocked_ && !room;
  return room;
}

void RemoteSubscriber::note_sent(const std::shared_ptr<const Burst>& burst) {
  if (!backlog_.has_sent()) moved_ = burst->publications.front()->time;
  backlog_.add_sent(burst);
}

bool RemoteSubscriber::drops_oldest(const TopicState& topic) const {
  const auto attachment = any_drops_oldest_ ? topic.attachments.find(this) : topic.attachments.end();
  return attachment != topic.attachments.end() &&
         std::ranges::all_of(attachment->second.subscriptions,
                             [this](std::uint64_t id) { return subscriptions_.at(id).drops_oldest; });
}

void RemoteSubscriber::post_expendable(const std::shared_ptr<const Publication>& publication, TimePoint now) {
  const bool goes_now =
      !backlog_.has_unsent() && may_send() && held_until_ == never && channel_->has_room(publication->topic->path);
  backlog_.add(publication);
  while (goes_now && backlog_.has_unsent()) send_next(now);
  if (goes_now) return;
  state_.on_trouble(open_);
  expendable_bytes_ += publication->size();
  if (expendable_bytes_ < wire::usual_window) return;
  expendable_bytes_ = 0;
  backlog_.shed(wire::usual_window, [&](const Publication& each) {
    const bool is_replay = each.post.headers && each.post.headers->retained.is_replay != 0;
    return &each != publication.get() && !is_replay && drops_oldest(*each.topic);
  });
}

// Each has a new number, since the env may have had later ones. It knows a repeat by its version.
void RemoteSubscriber::replay_retained(TopicState& topic, bool has_caught_up) {
  if (topic.last_values.empty()) return;
  std::erase_if(topic.last_values, [](const auto& each) { return has_ended(each.second.post.sender.get()); });
  const std::uint64_t first_caught_up =
      has_caught_up && !topic.unconfirmed.empty() ? topic.unconfirmed.front()->number : 0;
  std::uint64_t spare_number = first_caught_up;
  for (const auto& [publisher, last] : topic.last_values) {
    const bool is_queued = first_caught_up != 0 && last.number >= first_caught_up && last.number > backlog_.last_sent();
    if (is_queued || status_ == Status::denied) continue;
    EncodedMessage post = last.post;
    auto headers = std::make_shared<Headers>(*post.headers);
    headers->retained.is_replay = 1;
    post.headers = std::move(headers);
    const auto replay = std::make_shared<Publication>(std::move(post), topic.share(), 0, state_.runtime.now());
    if (last.number < first_caught_up) replay->number = --spare_number;
    if (replay->number != 0 && backlog_.insert(replay)) continue;
    replay->number = ++state_.last_number;
    backlog_.add(replay);
  }
}

// Takes what the topic keeps unconfirmed. Returns the time of the latest publication that it cannot have.
TimePoint RemoteSubscriber::catch_up(const TopicState& topic) {
  TimePoint last_passed_by = topic.last_forgotten;
  for (const auto& publication : topic.unconfirmed) {
    if (status_ != Status::denied && !backlog_.insert(publication))
      last_passed_by = publication->time + state_.runtime.engine().roughness();
  }
  return last_passed_by;
}

void RemoteSubscriber::warn(TopicState& topic) {
  backlog_.add_unknown(topic);
  pump();
}

void RemoteSubscriber::release() {
  if (std::exchange(held_until_, never) != never) pump();
}

bool RemoteSubscriber::has_room(const TopicState& topic) {
  if (status_ != Status::present || stalled_ || drops_oldest(topic)) return true;
  const bool is_live = !backlog_.has_unsent() && may_send();
  const bool room = is_live ? channel_->has_room(topic.path) : backlog_.unsent_bytes() < wire::usual_window + slack_;
  if (room) {
    blocked_ = false;
    return true;
  }
  refused_room_ = state_.runtime.engine().rough_now();
  if (!std::exchange(blocked_, true)) state_.on_trouble(true);
  return false;
}

Pressure RemoteSubscriber::pressure(const TopicState& topic) const {
  Pressure pressure = channel_ ? channel_->pressure(topic.path) : Pressure();
  if (pressure.load < 1 && backlog_.has_unsent()) pressure.load = std::numeric_limits<double>::infinity();
  return pressure;
}

std::shared_ptr<Channel> RemoteSubscriber::tell_when_room(const std::shared_ptr<Pending>& waiter) {
  waiters_.add(waiter);
  return backlog_.has_unsent() ? nullptr : channel_;
}

bool RemoteSubscriber::tick(TimePoint now, const Contact& contact) {
  if (lost_since_ != never && !judge_loss(now, contact.with_a_broker)) return false;
  if (now >= held_until_) held_until_ = never;
  judge_stall(now, contact.with_anybody);
  pump();
  return true;
}

std::vector<Gap> RemoteSubscriber::close(const Error& why) {
  backlog_.rewind(backlog_.has_sent() ? backlog_.last_sent() : 0, state_.runtime.now());
  backlog_.expire(never, true, last_loss_ ? why.reworded(concat(why.what(), "; ", last_loss_->what()), false) : why);
  std::vector<Gap> gaps = backlog_.take_gaps();
  while (has_subscriptions()) drop_subscription(subscriptions_.begin()->first);
  channel_ = nullptr;
  open_ = false;
  return gaps;
}

// If a broker has it after all, the fresh lists bring it back.
std::vector<Gap> RemoteSubscriber::forget() {
  for (const auto& [id, subscription] : subscriptions_) {
    for (const auto& [registration, topic] : subscription.topics) follow_again(*topic);
  }
  return close(last_loss_.value_or(Error(ErrorCode::stopped, "it has no subscription")));
}

void RemoteSubscriber::opened() {
  state_.locked([this] {
    if (!channel_) return;
    open_ = true;
    if (std::exchange(lost_since_, never) != never) welcome_back();
    pump();
  });
}

void RemoteSubscriber::accepted(std::uint64_t number) {
  state_.locked([&] {
    moved_ = state_.runtime.engine().rough_now();
    backlog_.accept(number);
    resume();
    pump();
  });
}

void RemoteSubscriber::refused(std::uint64_t number, const Error& why) {
  state_.locked([&] {
    backlog_.refuse(number, why);
    pump();
  });
}

void RemoteSubscriber::ended(const Ending& ending) {
  state_.locked([&] {
    if (!std::exchange(channel_, nullptr)) return;
    const TimePoint now = state_.runtime.now();
    open_ = false;
    last_loss_ = ending.why;
    if (lost_since_ == never) lost_since_ = ending.heard.value_or(moved_);
    backlog_.rewind(ending.last_that_may_have_run, now);
    for (auto& [id, subscription] : subscriptions_) subscription.watch = nullptr;
    if (ending.said_goodbye) return void(close(ending.why));

    const bool denied = ending.why.code() == ErrorCode::denied;
    if (denied) status_ = Status::denied;
    if (denied || !discards_repeats_) backlog_.expire(denied ? never : TimePoint::min(), true, ending.why);
    if (!discards_repeats_) backlog_.forget_doubts(never);
    next_attempt_ = now + (denied ? options_.heartbeat : options_.heartbeat / 8);
    release_waiters();
    state_.on_trouble(false);
  });
}

// After a loss, one watch is enough to find out whether the env is there.
void RemoteSubscriber::connect() {
  if (!has_subscriptions()) return;
  if (lost_since_ == never) moved_ = state_.runtime.engine().rough_now();
  channel_ = state_.registrar->transport->open_channel(env_, weak_from_this());
  watch(subscriptions_.begin()->first, subscriptions_.begin()->second);
}

void RemoteSubscriber::watch(std::uint64_t id, Subscription& subscription) {
  const auto ticket = state_.runtime.bind(env_, concat("/system/", ticket_name(id)), subscription.ticket_uid);
  subscription.watch = make_promise(ticket, {}, forever);
  // A watch can fail at once, under the mutex. But the end of the session tells of that.
  subscription.watch->then_at_once(make_job([weak = weak_from_this(), id, &ended = *subscription.watch] {
    const auto self = ended.cause() == nullptr ? weak.lock() : nullptr;
    if (self) self->state_.locked([&] { self->end_subscription(id); });
  }));
  ticket->signal(Signal::watch, subscription.watch);
}

// A list that is on its way may still have it, and would have its env warned of publications that it was not owed.
void RemoteSubscriber::end_subscription(std::uint64_t id) {
  constexpr std::size_t most_remembered = 64;
  if (ended_.size() == most_remembered) ended_.erase(ended_.begin());
  ended_.insert(id);
  drop_subscription(id);
}

void RemoteSubscriber::send_next(TimePoint now) {
  const Backlog::Entry& entry = *backlog_.next();
  if (!backlog_.has_sent()) moved_ = now;
  if (const Publication* const publication = entry.publication.get()) {
    channel_->send(entry.number, publication->topic->path, publication->post.payload(), publication->post.context());
  } else {
    const RawMessage missed = RawMessage::from(Missed{entry.topic->view.request().name, entry.count, entry.count > 0});
    channel_->send(entry.number, entry.topic->path, {.name = missed.type, .body = missed.bytes},
                   {nullptr, nullptr, nullptr});
  }
  const std::shared_ptr<TopicState> incomplete = entry.topic;
  backlog_.mark_sent();
  // What it has missed may have been retained, and its env would give later subscribers an older value.
  if (incomplete && incomplete->attachments.contains(this)) replay_retained(*incomplete, false);
}

// Publishers may add half as much as it works off, so that it catches up and they never stand still for long.
void RemoteSubscriber::pump() {
  if (!may_send() || held_until_ != never) return;
  const std::size_t before = backlog_.unsent_bytes();
  const TimePoint now = state_.runtime.engine().rough_now();
  while (const Backlog::Entry* const entry = backlog_.next()) {
    if (!channel_->has_room((entry->publication ? entry->publication->topic : entry->topic)->path)) {
      state_.on_trouble(open_);
      break;
    }
    send_next(now);
  }
  const std::size_t sent = before - std::min(before, backlog_.unsent_bytes());
  slack_ = backlog_.has_unsent() ? slack_ - std::min(slack_, sent / 2) : 0;
  if (sent > 0) release_waiters();
}

bool RemoteSubscriber::is_flooded() const {
  const QueueLimit& hard = options_.hard_limit;
  const std::size_t bodies = backlog_.bytes() - std::min(backlog_.bytes(), backlog_.size() * Publication::overhead);
  // A thread that keeps to the window can pass it by a burst and a block.
  return bodies > wire::usual_window + (4 * wire::full_frame) &&
         (backlog_.size() >= hard.messages || bodies >= hard.bytes);
}

bool RemoteSubscriber::may_send() const { return channel_ && lost_since_ == never; }

// An env that acknowledges nothing, or says nothing at all. If only an endpoint stands still, its own env judges that.
void RemoteSubscriber::judge_stall(TimePoint now, TimePoint in_contact_since) {
  TimePoint still_since = std::min(lost_since_, backlog_.has_sent() || (channel_ && !open_) ? moved_ : never);
  if (const TimePoint silent_since = open_ ? channel_->silent_since() : never; silent_since != never) {
    const Duration usual_silence = options_.heartbeat + options_.heartbeat / 2;
    still_since = std::min(still_since, silent_since + std::max(Duration(), usual_silence - options_.stall_timeout));
  }
  const auto is_long = [&](TimePoint since) { return since != never && now - since >= options_.stall_timeout; };
  if (!is_long(still_since)) {
    resume();
  } else if (blocked_ && is_long(in_contact_since)) {
    stalled_ = true;
    release_waiters();
  }
  blocked_ =
      blocked_ && !stalled_ && now - refused_room_ < std::chrono::milliseconds(250);  // Those who wait ask oftener.
}

void RemoteSubscriber::resume() {
  if (std::exchange(stalled_, false)) slack_ = backlog_.unsent_bytes();
}

// The brokers keep a subscription until its env has been silent for its timeout, and are asked until they drop it.
bool RemoteSubscriber::judge_loss(TimePoint now, TimePoint has_broker_since) {
  const Duration loss_limit = std::min(options_.peer_timeout, forever - options_.heartbeat) + options_.heartbeat;
  const bool is_unlisted = has_broker_since != never && now - has_broker_since >= options_.reconnect_grace &&
                           now - std::max({listed_, has_broker_since, asking_since_}) >= options_.heartbeat;
  if (status_ == Status::present && is_unlisted && (superseded_ || now - lost_since_ >= loss_limit)) {
    status_ = Status::absent;
    absent_since_ = now;
    backlog_.expire(never, true, *last_loss_);
    release_waiters();
  }
  backlog_.expire(now - std::min(std::max(options_.connect_timeout, loss_limit), wire::resend_horizon), false,
                  *last_loss_);
  backlog_.forget_doubts(now - wire::resend_horizon);

  const bool is_dead = status_ == Status::absent && (superseded_ || now - absent_since_ >= absence_limit);
  if (is_unlisted && (is_dead || status_ == Status::denied)) return false;
  if (status_ != Status::absent && !channel_ && now >= next_attempt_) connect();
  if (now >= next_question_ && has_subscriptions()) {
    asking_since_ = std::min(asking_since_, now);
    next_question_ = now + options_.heartbeat / 3;
    follow_again(*subscriptions_.begin()->second.topics.begin()->second);
  }
  return true;
}

// Only now is it known that the env lived on, so only now are the publications that passed it by dead letters.
void RemoteSubscriber::welcome_back() {
  status_ = Status::present;
  asking_since_ = never;
  superseded_ = false;
  const TimePoint now = state_.runtime.now();
  backlog_.expire(now - wire::resend_horizon, false, *last_loss_);
  backlog_.forget_doubts(now - wire::resend_horizon);
  resume();
  for (auto& [id, subscription] : subscriptions_) {
    if (!subscription.watch) watch(id, subscription);
  }
  if (passed_by_ == 0) return;
  state_.put_off([&runtime = state_.runtime, name = env_.name, count = std::exchange(passed_by_, 0)] {
    runtime.dead_letters().count_unpublished(count);
    runtime.log().warning(count, " publications passed env ", quote(name), " by while it was taken to be dead");
  });
}

void RemoteSubscriber::follow_again(TopicState& topic) {
  state_.put_off([view = topic.view.weak_from_this()] {
    if (const auto alive = view.lock()) alive->follow();
  });
}

void RemoteSubscriber::release_waiters() {
  if (waiters_.empty()) return;
  state_.put_off([waiters = waiters_.take()] { wake_all(waiters); });
}

}  // namespace askbus::detail
