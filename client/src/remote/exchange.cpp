#include "remote/exchange.hpp"

#include "runtime/groups/groups.hpp"
#include "runtime/runtime.hpp"
#include "text.hpp"

namespace askbus::remote {

Exchange::Exchange(const std::shared_ptr<detail::Runtime>& runtime, Network& network, std::function<void()> wake)
    : runtime_(runtime),
      doorbell_(std::make_shared<Doorbell>(std::move(wake))),
      peers_(std::make_shared<Peers>(runtime, doorbell_)),
      links_(network, runtime->options()),
      finder_(
          links_, runtime->options(),
          [this](const auto& alias, std::string_view name, std::uint64_t incarnation) {
            const std::shared_ptr<Peer> peer = peers_->peer(name, incarnation);
            alias->line->found(*alias, peer);
            conversation_with(peer).adopt(alias, now_);
          },
          [this](const EnvId& wanted) { return recall(wanted); }),
      publishers_(links_, runtime->options(), [this] { runtime_->groups().subscriptions().tell({.exact = false}); }) {}

Exchange::~Exchange() { close_now(); }

void Exchange::when_registered(std::shared_ptr<Pending> done, TimePoint now) {
  registered_ = std::move(done);
  registration_began_ = now;
}

template <class Function>
void Exchange::for_each_reached_by(const Links::Link& link, const Function& function) {
  if (link.to_broker) {
    for (auto& [key, conversation] : conversations_) function(conversation);
  } else if (const auto found = conversations_.find({link.far_end.name, link.far_end.incarnation});
             found != conversations_.end()) {
    function(found->second);
  }
  finder_.ask_again();
}

void Exchange::on_up(LinkId link, const LinkInfo& far_end, TimePoint now) {
  now_ = next_tick_ = now;
  links_changed_ = true;
  links_.came_up(link, far_end, now);
  const Links::Link& up = *links_.find(link);
  if (up.to_broker) {
    runtime_->log().info("connected to the broker at ", up.address);
    announcer_.broker_came_up(link, now);
  }
  for_each_reached_by(up, [&](Conversation& each) { each.link_came_up(link, !up.to_broker, now); });
}

void Exchange::on_down(LinkId link, const Error& why, bool on_purpose, TimePoint now) {
  now_ = next_tick_ = now;
  links_changed_ = true;
  const Links::Link was = links_.went_down(link, why, on_purpose, now);
  if (was.up && was.to_broker) announcer_.broker_went_down(link, now);
  if (was.up) for_each_reached_by(was, [&](Conversation& each) { each.link_went_down(link, !was.to_broker, now); });

  // Once for each outage, and again only if the cause changes. An env that leaves in good order is no error.
  const bool news = !was.failure || was.failure->code() != why.code();
  if (!news || registered_ || runtime_->shutting_down() || (on_purpose && !was.to_broker)) return;
  was.to_broker ? runtime_->log().warning(why.what(), "; trying again") : runtime_->log().info(why.what());
  runtime_->network_events().error(why);
}

void Exchange::on_frame(LinkId link, const wire::Frame& frame, TimePoint now) {
  now_ = now;
  const Links::Link* const from = links_.find(link);
  if (closed_ || from == nullptr || !from->up) return;
  if (const auto* header = frame.as<wire::SessionHeader>()) {
    if (from->to_broker) return take_session_frame(link, *header, frame.payload);
    wire::SessionHeader vouched = *header;
    vouched.principal = from->far_end.principal;
    if (from->far_end.wrote(vouched)) take_session_frame(link, vouched, frame.payload);
  } else if (const auto* presence = frame.as<wire::Presence>(); presence != nullptr && from->to_broker) {
    auto each = conversations_.lower_bound({presence->name, 0});
    for (; each != conversations_.end() && each->first.first == presence->name; ++each) {
      each->second.take_presence(link, *presence, now);
      touch(each->second);
    }
    finder_.take_presence(link, *presence, now);
  } else if (from->to_broker) {
    take_news_of_groups(link, frame);
  }
}

TimePoint Exchange::work(TimePoint now) {
  if (closed_) return never;
  now_ = now;
  if (now >= next_tick_) tick();
  take_requests();
  if (std::exchange(synced_, announcer_.synced()) != announcer_.synced())
    runtime_->groups().publisher().confirmed(synced_);
  advance_flushes();
  pump_touched();
  if (closing_) advance_close();
  const bool flush_is_ready = !flushes_.empty() && flushes_.front().first.expired();
  return touched_.empty() && !flush_is_ready ? next_tick_ : now;
}

Conversation& Exchange::conversation_with(const std::shared_ptr<Peer>& peer) {
  const Key key{peer->name(), peer->incarnation()};
  auto found = conversations_.find(key);
  if (found == conversations_.end())
    found = conversations_.try_emplace(key, peer, links_, publishers_, ++last_token_, now_).first;
  touch(found->second);
  return found->second;
}

void Exchange::settle(Conversations::iterator ended) {
  ended->second.settle();
  agenda_.remove(ended->second);
  conversations_.erase(ended);
}

std::optional<Finder::Acquaintance> Exchange::recall(const EnvId& wanted) const {
  std::optional<Finder::Acquaintance> best;
  auto each = conversations_.lower_bound({wanted.name, 0});
  for (; each != conversations_.end() && each->first.first == wanted.name && !(best && best->in_contact); ++each) {
    if (each->second.answers_to(wanted.address)) best = {each->first.second, each->second.in_contact()};
  }
  return best;
}

void Exchange::take_session_frame(LinkId link, const wire::SessionHeader& header, std::string_view envelopes) {
  const EnvId& self = runtime_->id();
  if (header.to_incarnation != self.incarnation || header.token == 0) return;
  if (const auto found = conversations_.find({header.from, header.from_incarnation}); found != conversations_.end()) {
    touch(found->second);
    if (found->second.receive(link, header, envelopes, now_)) return;
    settle(found);
  }
  if (header.has(wire::SessionHeader::reset)) return;
  wire::SessionHeader reset = Session::reset_for(header);
  if (header.peer_token == 0) {
    if (Quota quota = quota_for(header.principal)) {
      Conversation& conversation = conversation_with(peers_->peer(header.from, header.from_incarnation));
      conversation.count_against(std::move(quota));
      return void(conversation.receive(link, header, {}, now_));
    }
    reset.token = ++last_token_;
    reset.flags |= wire::SessionHeader::full;
  }
  sign(reset, self, *links_.find(link), header.from, header.from_incarnation);
  links_.network().send(link, reset, {});
}

Exchange::Quota Exchange::quota_for(std::string_view principal) {
  Quota& quota = quotas_[std::string(principal.substr(0, max_name_length))];
  if (!quota) quota = std::make_shared<int>();
  return std::cmp_greater(quota.use_count(), runtime_->options().max_sessions) ? nullptr : quota;
}

void Exchange::take_news_of_groups(LinkId broker, const wire::Frame& frame) {
  try {
    const auto* gap = frame.as<wire::Gap>();
    gap != nullptr ? take_gap(broker, *gap) : announcer_.take(broker, frame, now_);
  } catch (const Error& why) {
    runtime_->log().warning("a broker sent malformed news of a group: ", why.what());
  }
}

void Exchange::take_gap(LinkId broker, const wire::Gap& gap) {
  links_.network().send(broker, wire::Heard{.number = gap.number}, {});
  if (!gap.topic.empty()) check_topic_pattern(gap.topic);
  const EnvId publisher{.name = std::string(gap.env), .incarnation = gap.incarnation};
  if (gap.count > 0 && !publishers_.advance(publisher, gap.publication, now_)) return;  // Each broker tells of it.
  runtime_->groups().subscriptions().tell({std::string(gap.topic), gap.count, gap.count > 0});
}

void Exchange::report(const detail::Gap& gap) {
  for (const LinkId broker : links_.brokers_up())
    links_.network().send(broker, wire::Gap{gap.env.name, gap.env.incarnation, gap.topic, gap.count, gap.last_number},
                          {});
}

void Exchange::take_requests() {
  if (!doorbell_->take(requests_)) return;
  for (const auto& peer : requests_.peers) {
    // It may only have wanted a pause reviewed, in a session that has since ended.
    if (conversations_.contains({peer->name(), peer->incarnation()}) || peer->has_frames()) conversation_with(peer);
  }
  for (auto& alias : requests_.aliases) finder_.seek(std::move(alias), now_);
  for (const detail::Gap& gap : requests_.gaps) report(gap);
  for (auto& announcement : requests_.announcements) announcer_.take(std::move(announcement), now_);
  if (!requests_.syncs.empty()) announcer_.sync(now_);
  for (auto& done : requests_.flushes) start_flush(std::move(done));
  if (!requests_.aliases.empty()) next_tick_ = std::min(next_tick_, now_ + Session::ack_delay);
  if (!requests_.closes.empty()) closing_ = std::move(requests_.closes.front());
  requests_.peers.clear();
  requests_.aliases.clear();
  requests_.flushes.clear();
  requests_.closes.clear();
  requests_.announcements.clear();
  requests_.gaps.clear();
  requests_.syncs.clear();
}

void Exchange::start_flush(std::shared_ptr<Pending> done) {
  const auto searches = std::make_shared<int>();
  finder_.keep_until_found(searches);
  flushes_.emplace_back(searches, std::move(done));
}

void Exchange::advance_flushes() {
  std::size_t ready = 0;
  while (ready < flushes_.size() && flushes_[ready].first.expired()) ++ready;
  if (ready == 0) return;
  take_requests();  // What was in line has only now got to its peers. A flush that this brings waits for the next
                    // round.
  for (; ready > 0; --ready, flushes_.pop_front()) {
    const std::shared_ptr<void> token(nullptr, [done = flushes_.front().second](void*) { done->reply({}); });
    for (auto& [key, conversation] : conversations_) {
      conversation.keep_until_delivered(token, now_);
      touch(conversation);
    }
  }
}

void Exchange::touch(const Conversation& conversation) {
  if (touched_.empty() || touched_.back() != conversation.peer()) touched_.push_back(conversation.peer());
}

void Exchange::pump_touched() {
  if (touched_.empty()) return;
  std::ranges::sort(touched_, {}, &Peer::incarnation);
  touched_.erase(std::ranges::unique(touched_).begin(), touched_.end());
  std::erase_if(touched_, [this](const std::shared_ptr<Peer>& peer) {
    const auto found = conversations_.find({peer->name(), peer->incarnation()});
    if (found == conversations_.end()) return true;
    found->second.pump(now_);
    if (found->second.has_ended()) return settle(found), true;
    agenda_.add(found->second, soon());
    return !found->second.filling();
  });
  next_tick_ = std::min(next_tick_, soon());
}

TimePoint Exchange::soon() const { return now_ + std::min(Session::ack_delay, runtime_->options().heartbeat / 4); }

void Exchange::tick() {
  const TimePoint latest = now_ + runtime_->options().heartbeat;
  const TimePoint next_review = std::min({latest, finder_.review(now_), announcer_.review(now_)});
  if (std::exchange(links_changed_, false)) {
    for (auto& [key, conversation] : conversations_) agenda_.add(conversation, now_);
  }
  for (Conversation* const conversation : agenda_.take_due(now_)) {
    agenda_.add(*conversation, std::min(conversation->tick(now_), latest));
    if (conversation->has_ended() || conversation->filling()) touch(*conversation);
  }
  links_.hang_up_unwanted(now_);
  publishers_.review(now_);
  if (registered_) check_registration();
  // Many sessions have many different times, and one pass serves them all.
  next_tick_ = registered_ ? soon() : std::max(std::min(next_review, agenda_.next()), soon());
}

void Exchange::check_registration() {
  const EnvOptions& options = runtime_->options();
  bool all_have_answered = true;
  for (const LinkId id : links_.brokers()) {
    const Links::Link& link = *links_.find(id);
    if (link.failure && link.failure->code() != ErrorCode::unreachable)
      return std::exchange(registered_, nullptr)->fail(*link.failure);
    all_have_answered = all_have_answered && (link.up || link.failure);
  }
  const Duration waited = now_ - registration_began_;
  const std::string trouble = links_.broker_trouble();
  if (trouble.empty() && (all_have_answered || waited >= std::min(options.heartbeat, options.connect_timeout))) {
    std::exchange(registered_, nullptr)->reply({});
  } else if (waited >= options.connect_timeout) {
    std::exchange(registered_, nullptr)
        ->fail({ErrorCode::unreachable,
                concat(trouble, " (tried for ", format_duration(options.connect_timeout), ", connect_timeout)")});
  }
}

void Exchange::advance_close() {
  const TimePoint deadline = closing_->deadline;
  if (finder_.idle()) {
    take_requests();
    for (auto& [key, conversation] : conversations_) {
      conversation.leave(now_);
      touch(conversation);
    }
    pump_touched();
  }
  if (now_ >= deadline || (finder_.idle() && conversations_.empty())) close_now();
  next_tick_ = std::min(next_tick_, deadline);
}

void Exchange::close_now() {
  if (std::exchange(closed_, true)) return;
  const Error why = runtime_->shutdown_error();
  doorbell_->close();
  take_requests();
  finder_.give_up(why);
  for (auto& [key, conversation] : conversations_) {
    conversation.abort(why.reworded(why.what(), true));
    conversation.settle();
  }
  for (const detail::Gap& gap : runtime_->groups().abandon_publications()) report(gap);
  touched_.clear();
  agenda_ = {};
  conversations_.clear();
  for (const auto& [searches, done] : std::exchange(flushes_, {})) done->reply({});
  if (closing_) closing_->done->reply({});
}

}  // namespace askbus::remote
