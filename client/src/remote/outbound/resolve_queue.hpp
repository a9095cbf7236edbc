#pragma once

#include "remote/outbound/peer.hpp"

namespace askbus::detail {

/// Where an envelope is going: to a known incarnation, or else to whichever a name turns out to mean.
struct Destination {
  std::shared_ptr<Peer> peer = {};
  std::shared_ptr<UnresolvedEnv> unresolved = {};
};

/// An envelope that waits for an env to be resolved.
struct ParkedEnvelope {
  Destination destination;
  wire::Buffer envelope;
  std::shared_ptr<Pending> pending;
  Streams streams = {};
  std::optional<std::uint64_t> session = {};  ///< If it is for that one only.
  Importance importance = Importance::mail;

  [[nodiscard]] std::size_t size() const { return envelope.size() + sizeof(*this); }
};
using Parking = PendingQueue<ParkedEnvelope>;

/// An env as a URI names it: by name, and perhaps by address.
struct UnresolvedEnv {
  UnresolvedEnv(EnvId env, std::shared_ptr<ResolveQueue> queue) : env(std::move(env)), queue(std::move(queue)) {}

  const EnvId env;  ///< With no incarnation.
  const std::shared_ptr<ResolveQueue> queue;

  // The queue's mutex guards the rest.
  std::shared_ptr<Peer> peer;
  bool sought = false;
  bool overdue = false;  ///< It was not found at the first try, so its envelopes wait apart and hold up no others.
  Parking parked;
  std::string trouble;
};

/// Keeps the order of what is posted to envs of one name. Two URIs, or a URI and a ref, may turn out to be the
/// same env, so while one is being looked up, all that is posted to that name waits behind its envelopes.
/// Any thread may call it; the part that is marked is the poll loop's.
class ResolveQueue {
 public:
  ResolveQueue(std::shared_ptr<Runtime> runtime, std::shared_ptr<CommandQueue> commands)
      : runtime_(std::move(runtime)), commands_(std::move(commands)) {}

  PostResult post(const Destination& to, wire::Envelope& envelope, const std::shared_ptr<Pending>& pending,
                  bool past_hard_limit, const Streams* streams = nullptr);
  /// As Peer's, for what must not overtake what is parked.
  void post_in_session(const std::shared_ptr<Peer>& peer, std::uint64_t session, wire::Envelope& envelope,
                       Importance importance);

  [[nodiscard]] bool is_clear(const Destination& to) const { return to.peer && !busy_; }
  [[nodiscard]] bool has_room(const Destination& to, std::string_view path) const;
  [[nodiscard]] Pressure pressure(const Destination& to, std::string_view path) const;
  void tell_when_room(const Destination& to, std::string_view path, const std::shared_ptr<Pending>& waiter);
  [[nodiscard]] std::string trouble(const Destination& to) const;

  // For the poll loop.

  /// Fails what waits for that env, and returns true, if that is only asks that have ended.
  bool drop_if_unwanted(UnresolvedEnv& unresolved);

  void found(UnresolvedEnv& unresolved, std::shared_ptr<Peer> peer);
  void not_found_yet(UnresolvedEnv& unresolved, std::string trouble);
  void not_found(UnresolvedEnv& unresolved, const Error& why);

  /// Its peer may be gone, so the next envelope has it looked up again.
  void forget(UnresolvedEnv& unresolved, const Peer& peer);

  // Of what is posted to users' endpoints there, and through no service.
  RelaxedAtomic<> messages;  ///< Changed under a Peer's lock.
  std::atomic<std::uint64_t> failures = 0;

 private:
  using Failures = std::vector<std::pair<ParkedEnvelope, Error>>;

  /// The peer that an envelope can go to at once, or null.
  [[nodiscard]] Peer* clear_way(const Destination& to) const;
  [[nodiscard]] bool is_full(const Destination& to) const;

  void note_parking();
  void step_aside(UnresolvedEnv& unresolved);
  void pass_on(ParkedEnvelope entry, Peer& peer, Failures& failures) const;
  void move_up(std::unique_lock<std::mutex>& lock, Failures failures);

  const std::shared_ptr<Runtime> runtime_;
  const std::shared_ptr<CommandQueue> commands_;
  std::atomic<bool> busy_ = false;  // Whether anything is parked. Changed under the mutex.
  mutable std::mutex mutex_;
  Parking parked_;
  WeakList<Pending> waiters_;
};

/// Fails an envelope that did not get to `env`: a dead letter if it is a message, and an error if it was asked.
void give_up_on(Runtime& runtime, const EnvId& env, const wire::Envelope& envelope, Pending* pending, const Error& why);

}  // namespace askbus::detail
