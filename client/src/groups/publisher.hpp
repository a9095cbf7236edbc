#pragma once

#include "groups/audience.hpp"

namespace askbus::detail {

/// Takes an env's publications to the other envs that subscribe. Any thread may call it, with no lock held.
///
/// A subscription completes without a publisher that has been silent for its lease. So whatever is published while no
/// broker has lately confirmed the lists is kept, for the subscribers that the confirmation may bring.
class Publisher : public std::enable_shared_from_this<Publisher> {
 public:
  explicit Publisher(std::shared_ptr<Registrar> registrar)
      : state_(std::move(registrar), [this](bool soon) { plan_tick(soon); }, [this] { audience_.end_burst(); }) {}

  void listed(TopicState& topic, const std::vector<GroupMember>& members);
  void expelled(const std::vector<GroupMember>& members);

  /// The topic is followed no more.
  void forget(TopicState& topic);

  /// Returns whether some env now has no room. Throws overloaded at the hard limit, or shutting_down.
  bool publish(TopicState& topic, EncodedMessage post);

  /// A publication was given up before there was a list of those who would miss it.
  void note_lost(TopicState& topic);

  /// Has the lists confirmed, unless they just were.
  void renew_lease();

  /// A broker has told all its news up to that time.
  void confirmed(TimePoint time);

  /// That of an env with no room for the topic, if there is one.
  [[nodiscard]] std::optional<Pressure> obstacle(const TopicState& topic);

  /// Returns false, and does not keep `waiter`, if there is none.
  bool tell_when_room(const TopicState& topic, const std::shared_ptr<Pending>& waiter);

  /// Holds the gate until all that has been published is accepted or given up.
  void hold_until_delivered(Gate::Holder gate);

  /// Gives up all that is left, and returns what subscribers have yet to be told.
  std::vector<Gap> close(const Error& why);

 private:
  using Run = std::pair<std::string, std::uint64_t>;  // An env's name and incarnation.

  RemoteSubscriber& remote_for(const GroupMember& member);
  void renew_lease(TimePoint now);
  void keep_unconfirmed(std::shared_ptr<const Publication> publication);
  void forget_oldest();
  void pass_gates_on(bool all);
  void plan_tick(bool soon);
  void tick(TimePoint planned);
  RemoteSubscriber::Contact contact(TimePoint now);

  PublisherState state_;  // Its mutex guards the rest.
  std::map<Run, std::shared_ptr<RemoteSubscriber>> remotes_;
  Audience audience_{state_};
  std::optional<Error> closed_;
  TimePoint next_tick_ = never;

  TimePoint renewal_asked_ = TimePoint::min();
  TimePoint lease_ends_ = TimePoint::min();
  TimePoint leased_since_ = never;
  TimePoint in_contact_since_ = never;
  TimePoint contact_ends_ = TimePoint::min();

  std::deque<std::shared_ptr<const Publication>> unconfirmed_;
  std::size_t unconfirmed_bytes_ = 0;
  TimePoint unconfirmed_since_ = never;
  std::deque<std::pair<std::uint64_t, Gate::Holder>> gates_;  // Each waits for those up to its number.
};

}  // namespace askbus::detail
