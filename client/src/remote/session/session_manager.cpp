#include "remote/session/session_manager.hpp"

namespace askbus::detail {

SessionManager::SessionManager(const std::shared_ptr<Runtime>& runtime, std::shared_ptr<const Mounts> mounts,
                               DiallingDriver& dialler, ShortcutDriver* shortcuts, std::function<void()> wake)
    : runtime_(runtime),
      commands_(std::make_shared<CommandQueue>(std::move(wake))),
      mounts_(std::move(mounts)),
      links_(dialler, runtime->options()),
      transport_(std::make_shared<RemoteTransport>(runtime, commands_, links_)),
      shortcuts_{.driver = runtime->options().shortcuts ? shortcuts : nullptr},
      resolver_(
          links_, runtime->options(),
          [this](const auto& unresolved, std::string_view name, std::uint64_t incarnation) {
            const std::shared_ptr<Peer> peer = transport_->peer(name, incarnation);
            unresolved->queue->found(*unresolved, peer);
            driver_for(peer).routing().adopt(unresolved, now_);
          },
          [this](const EnvId& wanted) { return recall(wanted); }) {}

SessionManager::~SessionManager() { close_now(); }

void SessionManager::when_registered(std::shared_ptr<Pending> done, TimePoint now) {
  registered_ = std::move(done);
  registration_began_ = now;
}

template <class Function>
void SessionManager::for_each_reached_by(const Link& link, const Function& function) {
  if (link.to_broker) {
    for (auto& [key, driver] : drivers_) function(driver);
  } else if (const auto found = drivers_.find({link.far_end.name, link.far_end.incarnation}); found != drivers_.end()) {
    function(found->second);
  }
  resolver_.ask_again();
}

void SessionManager::on_up(LinkDriver& driver, LinkId link, const LinkInfo& far_end, TimePoint now) {
  set_time(now);
  next_tick_ = now;
  links_changed_ = true;
  links_.came_up(driver, link, far_end, now);
  const Link& up = *links_.find(link);
  if (up.to_broker) {
    runtime_->counters().brokers_up = links_.brokers_up().size();
    runtime_->log().info("connected to the broker at ", up.address);
    for (auto* const each : around_.listeners) each->on_broker_up(link, now);
  }
  for_each_reached_by(up, [&](SessionDriver& each) {
    each.routing().link_came_up(link, !up.to_broker, now);
    if (up.to_broker && each.shortcut() != nullptr) each.shortcut()->on_broker_up(link, now);
  });
}

// Its session will be pumped.
Shortcut* SessionManager::shortcut_to(std::string_view name, std::uint64_t incarnation) {
  const auto found = drivers_.find({name, incarnation});
  if (found == drivers_.end()) return nullptr;
  touch(found->second);
  return found->second.shortcut();
}

void SessionManager::on_shortcut_up(LinkDriver& driver, LinkId link, const LinkInfo& far_end, ShortcutKind kind,
                                    TimePoint now) {
  set_time(now);
  const Link* const started = links_.find(link);
  if (started != nullptr &&
      (started->far_end.name != far_end.name || started->far_end.incarnation != far_end.incarnation))
    return on_down(link, {ErrorCode::not_found, "another env has answered"}, false, now);
  Shortcut* const shortcut = shortcut_to(far_end.name, far_end.incarnation);
  if (shortcut == nullptr || !shortcut->on_up(driver, link, far_end, kind, now)) driver.hang_up(link);
}

void SessionManager::on_down(LinkId link, const Error& why, bool on_purpose, TimePoint now) {
  set_time(now);
  if (const Link& down = *links_.find(link); down.shortcut != ShortcutKind::none)
    return shortcut_to(down.far_end.name, down.far_end.incarnation)->on_down(why, on_purpose, now);
  next_tick_ = now;
  links_changed_ = true;
  const Link was = links_.went_down(link, why, on_purpose, now);
  if (was.up && was.to_broker) {
    runtime_->counters().brokers_up = links_.brokers_up().size();
    for (auto* const each : around_.listeners) each->on_broker_down(link, now);
  }
  if (was.up)
    for_each_reached_by(was, [&](SessionDriver& each) { each.routing().link_went_down(link, !was.to_broker, now); });

  if (was.to_broker && why.code() == ErrorCode::denied) {
    for (auto& [key, driver] : drivers_) {
      if (driver.shortcut() != nullptr) driver.shortcut()->on_denied_by(link, now);
    }
  }

  // Once for each outage, and again only if the cause changes. An env that leaves in good order is no error.
  const bool news = !was.failure || was.failure->code() != why.code();
  if (!news || registered_ || runtime_->shutting_down() || (on_purpose && !was.to_broker)) return;
  was.to_broker ? runtime_->log().warning(why.what(), "; trying again") : runtime_->log().info(why.what());
  for (auto* const each : around_.listeners) each->on_network_error(why);
}

void SessionManager::on_silent(LinkId link, Duration silence, TimePoint now) {
  set_time(now);
  const Link* const silent = links_.find(link);
  if (silent == nullptr) return;
  for_each_reached_by(*silent, [&](SessionDriver& each) {
    each.link_silent(link, now - silence);
    deadlines_.add(each, now);
  });
  next_tick_ = now;
}

// Nobody watched the links while this process stood still, and what they say now was not true then.
void SessionManager::set_time(TimePoint now) {
  const TimePoint before = std::exchange(now_, now);
  if (now - before < 2 * runtime_->options().heartbeat) return;
  for (auto& [key, driver] : drivers_) {
    if (const auto witness = driver.session().liveness().witness()) driver.link_silent(*witness, before);
  }
  links_changed_ = true;
}

void SessionManager::on_frame(LinkId link, const wire::Frame& frame, TimePoint now) {
  set_time(now);
  const Link* const from = links_.find(link);
  if (closed_ || from == nullptr || !from->up) return;
  if (const auto* header = frame.as<wire::SessionHeader>()) {
    if (from->to_broker) return take_session_frame(link, *header, frame.payload);
    wire::SessionHeader vouched = *header;
    vouched.principal = from->far_end.principal;
    if (from->shortcut != ShortcutKind::none && header->peer_token == 0) return;  // It serves one session only.
    if (from->far_end.wrote(vouched)) take_session_frame(link, vouched, frame.payload);
  } else if (const auto* presence = frame.as<wire::Presence>(); presence != nullptr && from->to_broker) {
    auto each = drivers_.lower_bound({presence->name, 0});
    for (; each != drivers_.end() && each->first.first == presence->name; ++each) {
      each->second.routing().take_presence(link, *presence, now);
      touch(each->second);
    }
    resolver_.take_presence(link, *presence, now);
  } else if (const auto* grant = frame.as<wire::Grant>(); grant != nullptr && from->to_broker) {
    if (Shortcut* const shortcut = shortcut_to(grant->name, grant->incarnation))
      shortcut->take_grant(link, *grant, now);
  } else if (from->to_broker) {
    try {
      for (auto* const each : around_.listeners) each->on_broker_frame(link, frame, now);
    } catch (const Error& why) {
      runtime_->log().warning("a broker sent malformed news: ", why.what());
    }
  }
}

TimePoint SessionManager::work(TimePoint now) {
  if (closed_) return never;
  set_time(now);
  if (now >= next_tick_) tick();
  is_sharing_ = transport_->multicast().pump(now);
  take_requests();
  for (auto* const each : around_.listeners) each->on_round();
  advance_flushes();
  pump_touched();
  if (closing_) advance_close();
  return is_filling() ? now : next_tick_;
}

SessionDriver& SessionManager::driver_for(const std::shared_ptr<Peer>& peer) {
  const Key key{peer->name(), peer->incarnation()};
  auto found = drivers_.find(key);
  if (found == drivers_.end()) found = drivers_.try_emplace(key, peer, around_, ++last_token_, now_).first;
  touch(found->second);
  return found->second;
}

void SessionManager::settle(Drivers::iterator ended) {
  ended->second.settle();
  deadlines_.remove(ended->second);
  drivers_.erase(ended);
}

std::optional<EnvResolver::KnownEnv> SessionManager::recall(const EnvId& wanted) {
  std::optional<EnvResolver::KnownEnv> best;
  auto each = drivers_.lower_bound({wanted.name, 0});
  for (; each != drivers_.end() && each->first.first == wanted.name && !(best && best->in_contact); ++each) {
    if (each->second.routing().answers_to(wanted.address))
      best = {each->first.second, each->second.session().in_contact()};
  }
  return best;
}

void SessionManager::take_session_frame(LinkId link, const wire::SessionHeader& header, std::string_view envelopes) {
  const EnvId& self = runtime_->id();
  if (header.to_incarnation != self.incarnation || header.token == 0) return;
  if (const auto found = drivers_.find({header.from, header.from_incarnation}); found != drivers_.end()) {
    touch(found->second);
    if (found->second.receive(link, header, envelopes, now_)) return;
    settle(found);
    if (links_.find(link) == nullptr) return;  // It was that session's shortcut.
  }
  if (header.has(wire::SessionHeader::reset) || (header.peer_token == 0 && accept_session(link, header))) return;
  wire::SessionHeader reset = Session::reset_for(header);
  if (header.peer_token == 0) {
    reset.token = ++last_token_;
    reset.flags |= wire::SessionHeader::full;
  }
  sign(reset, self, *links_.find(link), header.from, header.from_incarnation);
  links_.send(link, reset);
}

bool SessionManager::accept_session(LinkId link, const wire::SessionHeader& header) {
  UsageCount& opened = opened_by_[std::string(header.principal.substr(0, max_name_length))];
  if (opened.count() >= runtime_->options().max_sessions) return false;
  SessionDriver& driver = driver_for(transport_->peer(header.from, header.from_incarnation));
  driver.count_against(opened);
  driver.receive(link, header, {}, now_);
  return true;
}

void SessionManager::take_requests() {
  if (!commands_->take(requests_)) return;
  for (const auto& peer : requests_.peers) {
    // It may only have wanted a pause reviewed, in a session that has since ended.
    if (drivers_.contains({peer->name(), peer->incarnation()}) || peer->has_frames()) driver_for(peer);
  }
  for (auto& unresolved : requests_.unresolved) resolver_.seek(std::move(unresolved), now_);
  for (const auto& command : requests_.commands) command(now_);
  for (auto& done : requests_.flushes) {
    Gate searches;
    resolver_.hold_until_found(searches.hold());
    searches.close([this, done = std::move(done)] { flushes_.push_back(done); });
  }
  if (!requests_.unresolved.empty()) next_tick_ = std::min(next_tick_, now_ + Session::ack_delay);
  if (!requests_.closes.empty()) closing_ = std::move(requests_.closes.front());
  requests_.peers.clear();
  requests_.unresolved.clear();
  requests_.flushes.clear();
  requests_.closes.clear();
  requests_.commands.clear();
}

void SessionManager::advance_flushes() {
  if (flushes_.empty()) return;
  const auto ready = std::exchange(flushes_, {});
  transport_->multicast().hand_out();
  take_requests();  // What was parked has only now got to its peers. A flush that this brings waits for the next round.
  for (const auto& done : ready) {
    Gate delivered;
    for (auto& [key, driver] : drivers_) {
      driver.flusher().hold_until_delivered(delivered.hold(), now_);
      touch(driver);
    }
    delivered.close([done] { done->reply({}); });
  }
}

void SessionManager::touch(const SessionDriver& driver) {
  if (touched_.empty() || touched_.back() != driver.peer()) touched_.push_back(driver.peer());
}

void SessionManager::pump_touched() {
  if (touched_.empty()) return;
  std::ranges::sort(touched_, {}, &Peer::incarnation);
  touched_.erase(std::ranges::unique(touched_).begin(), touched_.end());
  std::erase_if(touched_, [this](const std::shared_ptr<Peer>& peer) {
    const auto found = drivers_.find({peer->name(), peer->incarnation()});
    if (found == drivers_.end()) return true;
    found->second.pump(now_);
    if (found->second.session().has_ended()) {
      settle(found);
      return true;
    }
    deadlines_.add(found->second, soon());
    return !found->second.filling();
  });
  next_tick_ = std::min(next_tick_, soon());
}

TimePoint SessionManager::soon() const {
  return now_ + std::min(Session::ack_delay, runtime_->options().heartbeat / 4);
}

void SessionManager::tick() {
  TimePoint next_review = std::min(now_ + runtime_->options().heartbeat, resolver_.review(now_));
  for (auto* const each : around_.listeners) next_review = std::min(next_review, each->on_tick(now_));
  if (std::exchange(links_changed_, false)) {
    for (auto& [key, driver] : drivers_) deadlines_.add(driver, now_);
  }
  for (SessionDriver* const driver : deadlines_.take_due(now_)) {
    deadlines_.add(*driver, driver->tick(now_));
    if (driver->session().has_ended() || driver->filling()) touch(*driver);
  }
  links_.hang_up_unwanted(now_);
  if (registered_) check_registration();
  // Many sessions have many different times, and one pass serves them all.
  next_tick_ = registered_ ? soon() : std::max(std::min(next_review, deadlines_.next()), soon());
}

void SessionManager::check_registration() {
  const EnvOptions& options = runtime_->options();
  bool all_have_answered = true;
  for (const LinkId id : links_.brokers()) {
    const Link& link = *links_.find(id);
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

void SessionManager::advance_close() {
  const TimePoint deadline = closing_->deadline;
  if (resolver_.idle()) {
    transport_->multicast().hand_out();
    take_requests();
    for (auto& [key, driver] : drivers_) {
      driver.flusher().leave(now_);
      touch(driver);
    }
    pump_touched();
  }
  if (now_ >= deadline || (resolver_.idle() && drivers_.empty())) close_now();
  next_tick_ = std::min(next_tick_, deadline);
}

void SessionManager::close_now() {
  if (std::exchange(closed_, true)) return;
  const Error why = runtime_->shutdown_error();
  transport_->multicast().close();
  commands_->close();
  take_requests();
  resolver_.give_up(why);
  for (auto& [key, driver] : drivers_) {
    driver.abort(why.reworded(why.what(), true));
    driver.settle();
  }
  for (auto* const each : around_.listeners) each->on_closing();
  touched_.clear();
  deadlines_ = {};
  drivers_.clear();
  wake_all(std::exchange(flushes_, {}));
  if (closing_) closing_->done->reply({});
}

}  // namespace askbus::detail
