#pragma once

#include <set>

#include "groups/backlog.hpp"

namespace askbus::detail {

/// Another env with subscribers, as this env's publishers see it. It keeps each publication until that env has accepted
/// it, through any number of sessions, and decides when the env is too slow to wait for, or gone.
/// It is called under the mutex of its PublisherState, except as a Listener.
class RemoteSubscriber final : public Channel::Listener, public std::enable_shared_from_this<RemoteSubscriber> {
 public:
  /// Since when this env has had no doubt about its own connection, or `never`.
  struct Contact {
    TimePoint with_anybody;
    TimePoint with_a_broker;
  };

  RemoteSubscriber(PublisherState& state, const GroupMember& member);

  [[nodiscard]] const EnvId& env() const { return env_; }

  /// A broker has listed one of its subscriptions for the topic. If it `holds`, it sends nothing until release(), so
  /// that what several topics keep unconfirmed can be put in order.
  void attach(TopicState& topic, const GroupMember& member, bool holds);
  void release();
  void detach(TopicState& topic);
  void drop_subscription(std::uint64_t id);

  /// Returns `overloaded` if its publisher is at the hard limit, and not just this env far behind.
  std::optional<Error> post(const std::shared_ptr<const Publication>& publication, TimePoint now);

  /// Whether post() would send any publication at once.
  [[nodiscard]] bool is_in_step() const;

  // While it is in step.
  [[nodiscard]] const std::shared_ptr<Channel>& channel() const { return channel_; }
  bool has_room_for_all();
  void note_sent(const std::shared_ptr<const Burst>& burst);

  /// Tells the env that it has missed an unknown number.
  void warn(TopicState& topic);

  /// Asking is what starts the wait for stall_timeout.
  bool has_room(const TopicState& topic);
  [[nodiscard]] Pressure pressure(const TopicState& topic) const;

  /// Keeps `waiter`, and returns the channel if that must be given it too.
  std::shared_ptr<Channel> tell_when_room(const std::shared_ptr<Pending>& waiter);

  void hold_until_delivered(Gate::Holder gate) { backlog_.hold_until_delivered(std::move(gate)); }

  [[nodiscard]] TimePoint heard() const { return open_ ? channel_->heard() : TimePoint::min(); }
  [[nodiscard]] bool is_troubled() const {
    return lost_since_ != never || blocked_ || stalled_ || backlog_.has_unsent() || held_until_ != never;
  }
  [[nodiscard]] bool holds_anybody_up() const { return blocked_ || (open_ && !stalled_ && backlog_.has_unsent()); }
  [[nodiscard]] bool has_subscriptions() const { return !subscriptions_.empty(); }

  /// Another run of the env has its name.
  void supersede() { superseded_ = true; }

  /// Returns false once the env is to be forgotten.
  bool tick(TimePoint now, const Contact& contact);

  /// Gives up all, and returns what the env has yet to be told.
  std::vector<Gap> close(const Error& why);

  /// The same, for an env that tick() has found to be gone.
  std::vector<Gap> forget();

  void opened() override;
  void accepted(std::uint64_t number) override;
  void refused(std::uint64_t number, const Error& why) override;
  void ended(const Ending& ending) override;

 private:
  enum class Status : std::uint8_t {
    present,
    denied,  ///< Its publications are dead letters at once.
    absent,  ///< It is taken to be dead, so they are only counted, in case it returns.
  };

  struct Subscription {
    std::uint64_t ticket_uid = 0;
    bool drops_oldest = false;
    std::map<std::uint64_t, TopicState*> topics = {};  ///< By the id of their registration.
    std::shared_ptr<Pending> watch = {};
  };

  TimePoint catch_up(const TopicState& topic);
  void replay_retained(TopicState& topic, bool has_caught_up);
  [[nodiscard]] bool drops_oldest(const TopicState& topic) const;
  void post_expendable(const std::shared_ptr<const Publication>& publication, TimePoint now);
  void connect();
  void watch(std::uint64_t id, Subscription& subscription);
  void end_subscription(std::uint64_t id);
  void send_next(TimePoint now);
  void pump();
  [[nodiscard]] bool is_flooded() const;
  [[nodiscard]] bool may_send() const;
  void release_waiters();
  void judge_stall(TimePoint now, TimePoint in_contact_since);
  bool judge_loss(TimePoint now, TimePoint has_broker_since);
  void resume();
  void welcome_back();
  void follow_again(TopicState& topic);

  PublisherState& state_;
  const EnvOptions& options_;
  const EnvId env_;
  const bool discards_repeats_;
  std::map<std::uint64_t, Subscription> subscriptions_;
  std::set<std::uint64_t> ended_;
  Backlog backlog_;

  std::shared_ptr<Channel> channel_;
  bool open_ = false;
  Status status_ = Status::present;
  std::optional<Error> last_loss_;
  TimePoint lost_since_ = never;
  TimePoint absent_since_ = never;
  TimePoint listed_;
  TimePoint next_attempt_;
  TimePoint next_question_;
  TimePoint asking_since_ = never;
  TimePoint held_until_ = never;
  bool superseded_ = false;
  std::uint64_t passed_by_ = 0;

  TimePoint moved_;  // When it last accepted anything, or was given something to accept.
  TimePoint refused_room_;
  bool blocked_ = false;
  bool stalled_ = false;
  std::size_t slack_ = 0;  // How far it may be behind without holding publishers up, beyond a window.
  bool any_drops_oldest_ = false;
  std::size_t expendable_bytes_ = 0;  // That have been queued since the backlog last shed any.
  WeakList<Pending> waiters_;
};

}  // namespace askbus::detail
