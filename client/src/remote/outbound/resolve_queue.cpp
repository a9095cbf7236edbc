#include "remote/outbound/resolve_queue.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

#include "ask/runtime.hpp"

namespace askbus::detail {
namespace {

wire::Envelope read(const ParkedEnvelope& entry) {
  wire::EnvelopeReader reader(entry.envelope.view());
  reader.next();
  return *reader;
}

Peer* peer_of(const Destination& to) { return to.peer ? to.peer.get() : to.unresolved->peer.get(); }

bool waits_for(const ParkedEnvelope& entry, const UnresolvedEnv& unresolved) {
  return entry.destination.unresolved.get() == &unresolved && !entry.destination.peer;
}

}  // namespace

void give_up_on(Runtime& runtime, const EnvId& env, const wire::Envelope& envelope, Pending* pending,
                const Error& why) {
  if (pending != nullptr && pending->hand_back(why)) return;
  if (is_numbered(envelope)) return;  // See Channel.
  if (envelope.kind == wire::Kind::send || envelope.kind == wire::Kind::ask || envelope.kind == wire::Kind::stop) {
    const Uri target{.env = env.name, .address = env.address, .path = std::string(envelope.route.target)};
    runtime.dead_letters().publish(target.to_string(), {.name = envelope.type, .body = envelope.body}, why);
  }
  if (pending != nullptr) pending->fail(why);
}

PostResult ResolveQueue::post(const Destination& to, wire::Envelope& envelope, const std::shared_ptr<Pending>& pending,
                              bool past_hard_limit, const Streams* streams) {
  if (is_clear(to)) return to.peer->post(envelope, pending, past_hard_limit, streams);
  std::unique_lock lock(mutex_);
  if (Peer* peer = clear_way(to)) return peer->post(envelope, pending, past_hard_limit, streams);

  Parking& parking = to.unresolved && to.unresolved->overdue ? to.unresolved->parked : parked_;
  const QueueLimit& hard = runtime_->options().hard_limit;
  if (!past_hard_limit && parking.bytes() > wire::usual_window &&
      fraction_of(hard, parking.size(), parking.bytes()) >= 1) {
    return {.refusal = Error(ErrorCode::overloaded, "too much is waiting for its env to be found (hard_limit)")};
  }
  const bool seek = peer_of(to) == nullptr && !to.unresolved->sought;
  if (seek) {
    if (!commands_->add(&CommandQueue::Requests::unresolved, to.unresolved))
      return {.refusal = runtime_->shutdown_error()};
    to.unresolved->sought = true;
  }
  ParkedEnvelope entry{.destination = to, .pending = pending};
  if (streams != nullptr) entry.streams = *streams;
  wire::write_envelope(entry.envelope, envelope);
  parking.push_back(std::move(entry));
  note_parking();
  const bool crowded = is_full(to);
  lock.unlock();
  if (seek) commands_->wake();
  return {.crowded = crowded};
}

void ResolveQueue::post_in_session(const std::shared_ptr<Peer>& peer, std::uint64_t session, wire::Envelope& envelope,
                                   Importance importance) {
  if (!busy_) return void(peer->post_in_session(session, envelope, importance, true));
  const std::scoped_lock lock(mutex_);
  if (parked_.empty()) return void(peer->post_in_session(session, envelope, importance, true));
  ParkedEnvelope entry{.destination = {.peer = peer}, .session = session, .importance = importance};
  wire::write_envelope(entry.envelope, envelope);
  parked_.push_back(std::move(entry));
}

bool ResolveQueue::has_room(const Destination& to, std::string_view path) const {
  if (is_clear(to)) return to.peer->has_room(path);
  const std::scoped_lock lock(mutex_);
  const Peer* const peer = clear_way(to);
  return peer != nullptr ? peer->has_room(path) : !is_full(to);
}

Pressure ResolveQueue::pressure(const Destination& to, std::string_view path) const {
  const std::scoped_lock lock(mutex_);
  if (const Peer* peer = clear_way(to)) return peer->pressure(path);
  return {.load = is_full(to) ? std::numeric_limits<double>::infinity() : 0};
}

void ResolveQueue::tell_when_room(const Destination& to, std::string_view path,
                                  const std::shared_ptr<Pending>& waiter) {
  std::unique_lock lock(mutex_);
  Peer* const clear = clear_way(to);
  if (clear == nullptr && is_full(to)) return waiters_.add(waiter);
  const std::shared_ptr<Peer> peer = clear != nullptr ? clear->shared_from_this() : nullptr;
  lock.unlock();
  peer ? peer->tell_when_room(path, waiter) : waiter->reply({});
}

std::string ResolveQueue::trouble(const Destination& to) const {
  const std::scoped_lock lock(mutex_);
  const Peer* const peer = peer_of(to);
  return peer != nullptr ? peer->trouble() : to.unresolved->trouble;
}

bool ResolveQueue::drop_if_unwanted(UnresolvedEnv& unresolved) {
  std::unique_lock lock(mutex_);
  const auto has_ended = [](const ParkedEnvelope& entry) { return entry.pending && entry.pending->done(); };
  if (!unresolved.overdue || !std::ranges::all_of(unresolved.parked.entries(), has_ended)) return false;
  unresolved.sought = unresolved.overdue = false;
  Failures failures;
  for (ParkedEnvelope& entry : unresolved.parked.take_all()) {
    const Error why = *entry.pending->cause();
    failures.emplace_back(std::move(entry), why);
  }
  move_up(lock, std::move(failures));
  return true;
}

void ResolveQueue::found(UnresolvedEnv& unresolved, std::shared_ptr<Peer> peer) {
  std::unique_lock lock(mutex_);
  unresolved.peer = std::move(peer);
  unresolved.sought = unresolved.overdue = false;
  unresolved.trouble.clear();
  // Those that stepped aside go first, but not past earlier ones that forget() left parked.
  const auto is_its_own = [&](const ParkedEnvelope& entry) {
    return entry.destination.unresolved.get() == &unresolved;
  };
  std::deque<ParkedEnvelope> entries = parked_.take_all();
  const auto place = std::ranges::find_if(entries | std::views::reverse, is_its_own).base();
  const auto park = [this](ParkedEnvelope& entry) { parked_.push_back(std::move(entry)); };
  std::for_each(entries.begin(), place, park);
  std::ranges::for_each(unresolved.parked.take_all(), park);
  std::for_each(place, entries.end(), park);
  move_up(lock, {});
}

void ResolveQueue::not_found_yet(UnresolvedEnv& unresolved, std::string trouble) {
  std::unique_lock lock(mutex_);
  unresolved.trouble = std::move(trouble);
  if (std::exchange(unresolved.overdue, true)) return;
  step_aside(unresolved);
  move_up(lock, {});
}

void ResolveQueue::not_found(UnresolvedEnv& unresolved, const Error& why) {
  std::unique_lock lock(mutex_);
  step_aside(unresolved);
  unresolved.sought = unresolved.overdue = false;
  Failures failures;
  for (ParkedEnvelope& entry : unresolved.parked.take_all()) failures.emplace_back(std::move(entry), why);
  move_up(lock, std::move(failures));
}

void ResolveQueue::forget(UnresolvedEnv& unresolved, const Peer& peer) {
  const std::scoped_lock lock(mutex_);
  if (unresolved.peer.get() != &peer) return;
  // What is parked for it was posted while it had this peer, and nobody would have it looked up.
  for (ParkedEnvelope& entry : parked_.take_all()) {
    if (waits_for(entry, unresolved)) entry.destination.peer = unresolved.peer;
    parked_.push_back(std::move(entry));
  }
  unresolved.peer = nullptr;
}

void ResolveQueue::note_parking() {
  if (busy_.exchange(!parked_.empty()) == !parked_.empty()) return;
  parked_.empty() ? --commands_->queues_with_parked_mail : ++commands_->queues_with_parked_mail;
}

Peer* ResolveQueue::clear_way(const Destination& to) const { return parked_.empty() ? peer_of(to) : nullptr; }

// The path may be slow, so little is taken for an env that is about to be found.
bool ResolveQueue::is_full(const Destination& to) const {
  if (to.unresolved && to.unresolved->overdue) return to.unresolved->parked.bytes() >= wire::usual_window;
  return parked_.bytes() >= OutboxLimit::least;
}

void ResolveQueue::step_aside(UnresolvedEnv& unresolved) {
  for (ParkedEnvelope& entry : parked_.take_all())
    (waits_for(entry, unresolved) ? unresolved.parked : parked_).push_back(std::move(entry));
}

void ResolveQueue::pass_on(ParkedEnvelope entry, Peer& peer, Failures& failures) const {
  wire::Envelope envelope = read(entry);
  if (entry.session) return void(peer.post_in_session(*entry.session, envelope, entry.importance, true));
  if (envelope.time_left_ms != 0)
    envelope.time_left_ms = wire::to_milliseconds(entry.pending->deadline() - runtime_->now());
  PostResult posted = peer.post(envelope, entry.pending, true, entry.streams.empty() ? nullptr : &entry.streams);
  if (posted.refusal) failures.emplace_back(std::move(entry), std::move(*posted.refusal));
}

// Lets the head of the queue go as far as it can, and releases the lock.
void ResolveQueue::move_up(std::unique_lock<std::mutex>& lock, Failures failures) {
  while (Peer* const peer = parked_.empty() ? nullptr : peer_of(parked_.entries().front().destination))
    pass_on(parked_.pop_front(), *peer, failures);
  note_parking();
  const auto waiters = waiters_.take();
  lock.unlock();
  for (const auto& [entry, why] : failures) {
    const Destination& to = entry.destination;
    give_up_on(*runtime_, to.unresolved ? to.unresolved->env : to.peer->id(), read(entry), entry.pending.get(), why);
  }
  wake_all(waiters);
}

}  // namespace askbus::detail
