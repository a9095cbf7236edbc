#pragma once

#include "runtime/groups/post.hpp"
#include "runtime/groups/roster.hpp"

namespace askbus::detail {

/// One topic as this env's publishers see it: posts to its subscribers here, and once to each other env that has any.
/// Any thread may call it.
class Topic final : public Roster, public Recipient {
 public:
  Topic(const std::shared_ptr<Runtime>& runtime, const Request& request, std::shared_ptr<WaitingRoom> room);

  /// A publication for that env was given up.
  void count_lost(const EnvId& env);

  [[nodiscard]] const EnvId& env() const override;
  [[nodiscard]] std::string uri() const override { return "topic " + request().name; }
  double deliver(const Payload& message, const Postmark& postmark) override;
  void signal(Signal signal, const std::shared_ptr<Pending>& watcher) override;
  [[nodiscard]] bool has_room() const override { return room().has_room() && !obstacle(); }
  [[nodiscard]] Pressure pressure() const override;
  void tell_when_room(const std::shared_ptr<Pending>& waiter) override;

 private:
  using Recipients = std::vector<std::shared_ptr<Recipient>>;

  using Run = std::pair<std::uint64_t, std::string>;
  static Run run_of(const EnvId& env) { return {env.incarnation, env.name}; }

  struct Counts {
    std::uint64_t published = 0;
    std::uint64_t refused = 0;  ///< For want of a list. These were dead letters already.
  };

  /// Another env with subscribers.
  struct Outlet {
    std::shared_ptr<Recipient> recipient;
    std::size_t listings = 0;  ///< One for each of its patterns that fits.
    std::uint64_t lost = 0;    ///< On their way to it when its session ended.
    std::optional<Counts> lapsed_at;
  };

  void add(const GroupMember& member) override;
  void drop(const GroupMember& member, bool lapsed) override;
  void forget(const GroupMember& lapsed) override;
  [[nodiscard]] bool deserted() const override { return live_outlets_ == 0; }

  void report_losses(Outlet& outlet);
  double deliver_here(const Post& post);
  double deliver_elsewhere(const Post& post);
  [[nodiscard]] std::shared_ptr<const Recipients> recipients() const;
  [[nodiscard]] std::shared_ptr<Recipient> obstacle() const;

  std::map<Run, Outlet> outlets_;
  std::size_t live_outlets_ = 0;
  mutable std::shared_ptr<const Recipients> recipients_;  // Of the live outlets. Null after a change.
  Counts counts_;
};

}  // namespace askbus::detail
