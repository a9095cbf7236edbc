#pragma once

#include "runtime/groups/post.hpp"
#include "runtime/groups/roster.hpp"
#include "runtime/lookup.hpp"

namespace askbus::detail {

/// One service as this env's callers see it: its members here and elsewhere, and which should get the next message.
/// Any thread may call it.
class Service final : public Roster {
 public:
  struct Member {
    std::shared_ptr<Recipient> recipient;
    std::uint64_t hash = 0;
    std::atomic<std::size_t> in_flight = 0;
    std::atomic<bool> leaving = false;  ///< It has turned an ask away, and its ticket will soon end.
  };
  using Members = std::vector<std::shared_ptr<Member>>;

  /// What a caller asks of the choice.
  struct Preference {
    std::optional<std::uint64_t> key;
    const Recipient* last_resort = nullptr;
    std::span<const std::shared_ptr<Member>> tried = {};
  };

  using Roster::clear;
  using Roster::Roster;

  /// For the members in this env, which need no broker.
  void add_local(const GroupMember& member);
  void drop_local(const GroupMember& member);

  /// Null if there is none. Without a key it takes turns among equals.
  std::shared_ptr<Member> choose(const Preference& preference);

  /// Why choose() found nobody.
  [[nodiscard]] Error why_nobody() const;

  /// Those that may get a message with this key: the one that has it, or without a key all.
  [[nodiscard]] std::shared_ptr<const Members> candidates(std::optional<std::uint64_t> key);

  /// Answers `answer` with the candidates, as soon as they are known and are other than `unlike`.
  void report(std::optional<std::uint64_t> key, std::optional<Refs> unlike, std::shared_ptr<Pending> answer);

 private:
  struct Observer {
    std::optional<std::uint64_t> key;
    std::optional<Refs> unlike;
    std::shared_ptr<Pending> answer;
  };

  void add(const GroupMember& member) override;
  void drop(const GroupMember& member, bool lapsed) override;
  [[nodiscard]] bool deserted() const override { return members_.empty(); }
  void changed() override;

  std::shared_ptr<const Members> snapshot();
  void observe(Observer observer);
  bool answers(const Observer& observer);

  std::map<GroupMember::Key, std::pair<std::uint64_t, std::shared_ptr<Member>>> members_;
  std::shared_ptr<const Members> snapshot_;  // Oldest first. Null after a change.
  std::uint64_t changes_ = 0;
  std::vector<Observer> observers_;
  std::atomic<std::size_t> turn_ = 0;
};

}  // namespace askbus::detail
