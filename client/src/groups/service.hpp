#pragma once

#include "ask/retried_ask.hpp"
#include "groups/entities/entity_router.hpp"
#include "groups/member_view.hpp"
#include "groups/pools/pool_queue.hpp"
#include "system/lookup.hpp"

namespace askbus::detail {

/// One service as this env's callers see it: its members here and elsewhere, and which should get the next message.
/// Any thread may call it.
class Service final : public MemberView, public PoolQueue::MemberList {
 public:
  using Member = ServiceMember;
  using Members = std::vector<std::shared_ptr<Member>>;

  /// What a caller asks of the choice.
  struct Preference {
    std::optional<std::uint64_t> key;
    const Recipient* last_resort = nullptr;
    std::span<const std::shared_ptr<Member>> tried = {};
    const TriedMembers* tried_before = nullptr;  ///< By earlier attempts. They come last.
    bool needs_place = false;                    ///< It is an ask, which a member of a work pool may have no place for.
  };

  /// What a caller wants to know of the members.
  struct Question {
    std::optional<std::uint64_t> key = {};
    std::optional<Refs> unlike = {};  ///< The answer waits until they are other than these.
    bool any_will_do = false;         ///< It does not wait for a whole list, once there is a member.
  };

  Service(std::shared_ptr<Registrar> registrar, Request request, std::shared_ptr<GroupStash> stash,
          std::weak_ptr<EntityMount> local_entities)
      : MemberView(std::move(registrar), std::move(request), std::move(stash)),
        local_entities_(std::move(local_entities)) {}

  /// For the members in this env, which need no broker.
  void add_local(const GroupMember& member);
  void drop_local(const GroupMember& member);

  /// Whether choose() would be right, or must wait for a list.
  [[nodiscard]] bool can_choose(const Preference& preference);

  /// Null if there is none. Without a key it takes turns among equals.
  std::shared_ptr<Member> choose(const Preference& preference);

  /// Why choose() found nobody.
  [[nodiscard]] Error why_nobody() const;

  /// Those that would get a message with this key now.
  [[nodiscard]] Members candidates(std::optional<std::uint64_t> key);
  [[nodiscard]] bool has_room(std::optional<std::uint64_t> key);

  /// Null until it has had a member of a work pool.
  [[nodiscard]] PoolQueue* pool_queue() const { return has_pool_queue_ ? pool_queue_.get() : nullptr; }

  /// Null until it has had a host of entities. From then on that takes all its messages.
  [[nodiscard]] EntityRouter* entity_router() const { return has_entity_router_ ? entity_router_.get() : nullptr; }

  void report(Question question, std::shared_ptr<Pending> answer);

  /// Does one of the next two, if `why` calls for it.
  void note_failure(const std::shared_ptr<Member>& member, const Error& why) override;

  /// The member has turned a message away because it is ending.
  void retire(const std::shared_ptr<Member>& member);

  /// A message could not get to the member, so the brokers are asked whether it still is one.
  void lose_contact(const std::shared_ptr<Member>& member);

  /// Whether sends with a key may yet come back from a member that has gone. Later ones wait for that, to stay in
  /// order.
  [[nodiscard]] bool expects_returns() const { return expects_returns_; }
  void send_has_settled(Member& member);

  /// Each send keeps its epoch until it has been accepted, so that a flush can wait for those before it.
  struct Epoch;
  [[nodiscard]] std::shared_ptr<Epoch> join_epoch();
  void hold_until_sent(Gate::Holder gate);

  void add_flows(std::vector<Inspection::Flow>& flows);
  std::atomic<std::uint64_t> failures = 0;

 private:
  struct Observer {
    Question question;
    std::shared_ptr<Pending> answer;
  };

  void set_status(const GroupMember& member, Status status) override;
  [[nodiscard]] bool deserted() const override;
  void changed() override;

  [[nodiscard]] Members up(bool only_healthy) override;
  [[nodiscard]] std::optional<Error> closure() const override { return refused_ ? failure() : std::nullopt; }

  std::shared_ptr<const Members> snapshot();
  void expect_returns(const std::shared_ptr<Member>& member, std::atomic<bool>& gone);
  void review_returns();
  void tell_of_hosts(EntityRouter& router);
  void observe(Observer observer);
  bool answers(const Observer& observer);

  std::map<GroupMember::Key, std::shared_ptr<Member>> members_;
  std::shared_ptr<const Members> snapshot_;  // Oldest first. Null after a change.
  std::uint64_t changes_ = 0;
  std::vector<Observer> observers_;
  std::atomic<std::size_t> turn_ = 0;

  std::vector<std::pair<std::shared_ptr<Member>, TimePoint>> returning_;  // And until when they are waited for.
  std::atomic<bool> expects_returns_ = false;
  std::shared_ptr<Epoch> epoch_;
  std::shared_ptr<PoolQueue> pool_queue_;  // Set once.
  std::atomic<bool> has_pool_queue_ = false;
  std::shared_ptr<EntityRouter> entity_router_;  // Likewise.
  const std::weak_ptr<EntityMount> local_entities_;
  std::atomic<bool> has_entity_router_ = false;
  std::recursive_mutex hosts_mutex_;  // So that the router gets the lists in their order. Taken before the other.
};

}  // namespace askbus::detail
