#pragma once

#include "remote/peer.hpp"

namespace askbus::remote {

/// Where an envelope is going: to a known incarnation, or else to whichever an alias turns out to mean.
struct Destination {
  std::shared_ptr<Peer> peer = {};
  std::shared_ptr<Alias> alias = {};
};

/// Envelopes that wait for an alias to be looked up.
struct Parked {
  struct Entry {
    Destination destination;
    wire::Buffer envelope;
    std::shared_ptr<Pending> pending;
    std::optional<std::uint64_t> session = {};  ///< If it is for that one only.
    Weight weight = Weight::mail;
  };

  std::deque<Entry> entries;
  std::size_t bytes = 0;
};

/// An env as a URI names it: by name, and perhaps by address.
struct Alias {
  Alias(EnvId env, std::shared_ptr<Line> line) : env(std::move(env)), line(std::move(line)) {}

  const EnvId env;  ///< With no incarnation.
  const std::shared_ptr<Line> line;

  // The line's mutex guards the rest.
  std::shared_ptr<Peer> peer;
  bool sought = false;
  bool overdue = false;  ///< It was not found at the first try, so its envelopes wait apart and hold up no others.
  Parked parked;
  std::string trouble;
};

/// Keeps the order of what is posted to envs of one name. Two aliases, or an alias and a ref, may turn out to be the
/// same env, so while one is being looked up, all that is posted to that name waits in line behind its envelopes.
/// Any thread may call it; the part that is marked is the poll loop's.
class Line {
 public:
  Line(std::shared_ptr<detail::Runtime> runtime, std::shared_ptr<Doorbell> doorbell)
      : runtime_(std::move(runtime)), doorbell_(std::move(doorbell)) {}

  Posted post(const Destination& to, wire::Envelope& envelope, const std::shared_ptr<Pending>& pending,
              bool past_hard_limit);
  /// As Peer's, for what must not overtake what is in line.
  void post_in_session(const std::shared_ptr<Peer>& peer, std::uint64_t session, wire::Envelope& envelope,
                       Weight weight);

  [[nodiscard]] bool has_room(const Destination& to, std::string_view path) const;
  [[nodiscard]] detail::Pressure pressure(const Destination& to, std::string_view path) const;
  void tell_when_room(const Destination& to, std::string_view path, const std::shared_ptr<Pending>& waiter);
  [[nodiscard]] std::string trouble(const Destination& to) const;

  // For the poll loop.

  /// Fails what waits for the alias, and returns true, if that is only asks that have ended.
  bool drop_if_unwanted(Alias& alias);

  void found(Alias& alias, std::shared_ptr<Peer> peer);
  void not_found_yet(Alias& alias, std::string trouble);
  void not_found(Alias& alias, const Error& why);

  /// The alias's peer may be gone, so the next envelope has it looked up again.
  void forget(Alias& alias, const Peer& peer);

 private:
  using Failures = std::vector<std::pair<Parked::Entry, Error>>;

  /// The peer that an envelope can go to at once, or null.
  [[nodiscard]] Peer* clear_way(const Destination& to) const;
  [[nodiscard]] bool is_clear(const Destination& to) const { return to.peer && !busy_; }
  [[nodiscard]] const Parked& parking_for(const Destination& to) const;

  void step_aside(Alias& alias);
  void pass_on(Parked::Entry entry, Peer& peer, Failures& failures) const;
  void move_up(std::unique_lock<std::mutex>& lock, Failures failures);

  const std::shared_ptr<detail::Runtime> runtime_;
  const std::shared_ptr<Doorbell> doorbell_;
  std::atomic<bool> busy_ = false;  // Whether anything is in line. Changed under the mutex.
  mutable std::mutex mutex_;
  Parked parked_;
  detail::WeakList<Pending> waiters_;
};

/// Fails an envelope that did not get to `env`: a dead letter if it is a message, and an error if it was asked.
void give_up_on(detail::Runtime& runtime, const EnvId& env, const wire::Envelope& envelope, Pending* pending,
                const Error& why);

}  // namespace askbus::remote
