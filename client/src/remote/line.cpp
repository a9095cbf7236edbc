#include "remote/line.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

#include "runtime/runtime.hpp"

namespace askbus::remote {
namespace {

/// What an entry costs beyond its envelope.
constexpr std::size_t overhead = sizeof(Parked::Entry);

void push(Parked& parked, Parked::Entry entry) {
  parked.bytes += entry.envelope.size() + overhead;
  parked.entries.push_back(std::move(entry));
}

wire::Envelope read(const Parked::Entry& entry) {
  wire::EnvelopeReader reader(entry.envelope.view());
  reader.next();
  return *reader;
}

Peer* peer_of(const Destination& to) { return to.peer ? to.peer.get() : to.alias->peer.get(); }

bool waits_for(const Parked::Entry& entry, const Alias& alias) {
  return entry.destination.alias.get() == &alias && !entry.destination.peer;
}

}  // namespace

void give_up_on(detail::Runtime& runtime, const EnvId& env, const wire::Envelope& envelope, Pending* pending,
                const Error& why) {
  if (pending != nullptr && pending->hand_back(why)) return;
  if (envelope.kind == wire::Kind::send && envelope.id != 0 && envelope.route.target_uid == 0) return;  // See Channel.
  if (envelope.kind == wire::Kind::send || envelope.kind == wire::Kind::ask || envelope.kind == wire::Kind::stop) {
    const Uri target{.env = env.name, .address = env.address, .path = std::string(envelope.route.target)};
    runtime.dead_letters().publish(target.to_string(), {.name = envelope.type, .body = envelope.body}, why);
  }
  if (pending != nullptr) pending->fail(why);
}

Posted Line::post(const Destination& to, wire::Envelope& envelope, const std::shared_ptr<Pending>& pending,
                  bool past_hard_limit) {
  if (is_clear(to)) return to.peer->post(envelope, pending, past_hard_limit);
  std::unique_lock lock(mutex_);
  if (Peer* peer = clear_way(to)) return peer->post(envelope, pending, past_hard_limit);

  Parked& parking = to.alias && to.alias->overdue ? to.alias->parked : parked_;
  const QueueLimit& hard = runtime_->options().hard_limit;
  if (!past_hard_limit && parking.bytes > wire::window &&
      detail::fraction_of(hard, parking.entries.size(), parking.bytes) >= 1) {
    return {.refusal = Error(ErrorCode::overloaded, "too much is waiting for its env to be found (hard_limit)")};
  }
  const bool seek = peer_of(to) == nullptr && !to.alias->sought;
  if (seek) {
    if (!doorbell_->add(&Doorbell::Requests::aliases, to.alias)) return {.refusal = runtime_->shutdown_error()};
    to.alias->sought = true;
  }
  Parked::Entry entry{.destination = to, .pending = pending};
  wire::write_envelope(entry.envelope, envelope);
  push(parking, std::move(entry));
  busy_ = !parked_.entries.empty();
  const bool crowded = parking.bytes >= wire::window;
  lock.unlock();
  if (seek) doorbell_->ring();
  return {.crowded = crowded};
}

void Line::post_in_session(const std::shared_ptr<Peer>& peer, std::uint64_t session, wire::Envelope& envelope,
                           Weight weight) {
  if (!busy_) return void(peer->post_in_session(session, envelope, weight, true));
  const std::scoped_lock lock(mutex_);
  if (parked_.entries.empty()) return void(peer->post_in_session(session, envelope, weight, true));
  Parked::Entry entry{.destination = {.peer = peer}, .session = session, .weight = weight};
  wire::write_envelope(entry.envelope, envelope);
  push(parked_, std::move(entry));
}

bool Line::has_room(const Destination& to, std::string_view path) const {
  if (is_clear(to)) return to.peer->has_room(path);
  const std::scoped_lock lock(mutex_);
  const Peer* const peer = clear_way(to);
  return peer != nullptr ? peer->has_room(path) : parking_for(to).bytes < wire::window;
}

detail::Pressure Line::pressure(const Destination& to, std::string_view path) const {
  const std::scoped_lock lock(mutex_);
  if (const Peer* peer = clear_way(to)) return peer->pressure(path);
  return {.load = parking_for(to).bytes < wire::window ? 0 : std::numeric_limits<double>::infinity()};
}

void Line::tell_when_room(const Destination& to, std::string_view path, const std::shared_ptr<Pending>& waiter) {
  std::unique_lock lock(mutex_);
  Peer* const clear = clear_way(to);
  if (clear == nullptr && parking_for(to).bytes >= wire::window) return waiters_.add(waiter);
  const std::shared_ptr<Peer> peer = clear != nullptr ? clear->shared_from_this() : nullptr;
  lock.unlock();
  peer ? peer->tell_when_room(path, waiter) : waiter->reply({});
}

std::string Line::trouble(const Destination& to) const {
  const std::scoped_lock lock(mutex_);
  const Peer* const peer = peer_of(to);
  return peer != nullptr ? peer->trouble() : to.alias->trouble;
}

bool Line::drop_if_unwanted(Alias& alias) {
  std::unique_lock lock(mutex_);
  const auto has_ended = [](const Parked::Entry& entry) { return entry.pending && entry.pending->done(); };
  if (!alias.overdue || !std::ranges::all_of(alias.parked.entries, has_ended)) return false;
  alias.sought = alias.overdue = false;
  Failures failures;
  for (Parked::Entry& entry : std::exchange(alias.parked, {}).entries) {
    const Error why = *entry.pending->cause();
    failures.emplace_back(std::move(entry), why);
  }
  move_up(lock, std::move(failures));
  return true;
}

void Line::found(Alias& alias, std::shared_ptr<Peer> peer) {
  std::unique_lock lock(mutex_);
  alias.peer = std::move(peer);
  alias.sought = alias.overdue = false;
  alias.trouble.clear();
  // Those that stepped aside go first, but not past earlier ones that forget() left in line.
  const auto is_its_own = [&](const Parked::Entry& entry) { return entry.destination.alias.get() == &alias; };
  Parked aside = std::exchange(alias.parked, {});
  const auto place = std::ranges::find_if(parked_.entries | std::views::reverse, is_its_own).base();
  if (!aside.entries.empty())  // An empty range would have libstdc++ move entries onto themselves.
    parked_.entries.insert(place, std::move_iterator(aside.entries.begin()), std::move_iterator(aside.entries.end()));
  parked_.bytes += aside.bytes;
  move_up(lock, {});
}

void Line::not_found_yet(Alias& alias, std::string trouble) {
  std::unique_lock lock(mutex_);
  alias.trouble = std::move(trouble);
  if (std::exchange(alias.overdue, true)) return;
  step_aside(alias);
  move_up(lock, {});
}

void Line::not_found(Alias& alias, const Error& why) {
  std::unique_lock lock(mutex_);
  step_aside(alias);
  alias.sought = alias.overdue = false;
  Failures failures;
  for (Parked::Entry& entry : std::exchange(alias.parked, {}).entries) failures.emplace_back(std::move(entry), why);
  move_up(lock, std::move(failures));
}

void Line::forget(Alias& alias, const Peer& peer) {
  const std::scoped_lock lock(mutex_);
  if (alias.peer.get() != &peer) return;
  // What is in line for it was posted while it had this peer, and nobody would have it looked up.
  for (Parked::Entry& entry : parked_.entries) {
    if (waits_for(entry, alias)) entry.destination.peer = alias.peer;
  }
  alias.peer = nullptr;
}

Peer* Line::clear_way(const Destination& to) const { return parked_.entries.empty() ? peer_of(to) : nullptr; }

const Parked& Line::parking_for(const Destination& to) const {
  return to.alias && to.alias->overdue ? to.alias->parked : parked_;
}

void Line::step_aside(Alias& alias) {
  for (Parked::Entry& entry : std::exchange(parked_, {}).entries) {
    Parked& parking = waits_for(entry, alias) ? alias.parked : parked_;
    push(parking, std::move(entry));
  }
}

void Line::pass_on(Parked::Entry entry, Peer& peer, Failures& failures) const {
  wire::Envelope envelope = read(entry);
  if (entry.session) return void(peer.post_in_session(*entry.session, envelope, entry.weight, true));
  if (envelope.time_left_ms != 0)
    envelope.time_left_ms = wire::to_milliseconds(entry.pending->deadline() - runtime_->now());
  Posted posted = peer.post(envelope, entry.pending, true);
  if (posted.refusal) failures.emplace_back(std::move(entry), std::move(*posted.refusal));
}

// Lets the head of the line go as far as it can, and releases the lock.
void Line::move_up(std::unique_lock<std::mutex>& lock, Failures failures) {
  for (; !parked_.entries.empty(); parked_.entries.pop_front()) {
    Parked::Entry& entry = parked_.entries.front();
    Peer* const peer = peer_of(entry.destination);
    if (peer == nullptr) break;
    parked_.bytes -= entry.envelope.size() + overhead;
    pass_on(std::move(entry), *peer, failures);
  }
  busy_ = !parked_.entries.empty();
  const auto waiters = waiters_.take();
  lock.unlock();
  for (const auto& [entry, why] : failures) {
    const Destination& to = entry.destination;
    give_up_on(*runtime_, to.alias ? to.alias->env : to.peer->id(), read(entry), entry.pending.get(), why);
  }
  for (const auto& waiter : waiters) waiter->reply({});
}

}  // namespace askbus::remote
