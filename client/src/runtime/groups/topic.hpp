#pragma once

#include "runtime/groups/publisher.hpp"

namespace askbus::detail {

/// One topic as this env's publishers see it: posts to its subscribers here, and through the Publisher to those
/// elsewhere. Any thread may call it.
class Topic final : public Follower, public Recipient {
 public:
  Topic(const std::shared_ptr<Runtime>& runtime, const Request& request, std::shared_ptr<WaitingRoom> room);

  void unfollow() override { publisher_.forget(feed_); }
  /// Whether subscribers may lack publications that no outlet knows of.
  [[nodiscard]] bool has_unlisted_mail() const { return waiting_ > 0 || !known(); }

  void listed(const std::vector<GroupMember>& members) override { publisher_.listed(feed_, members); }
  void expelled(const std::vector<GroupMember>& members) override { publisher_.expelled(members); }

  [[nodiscard]] const EnvId& env() const override;
  [[nodiscard]] std::string uri() const override { return "topic " + request().name; }
  double deliver(const Payload& message, const Postmark& postmark) override;
  void signal(Signal signal, const std::shared_ptr<Pending>& watcher) override;
  [[nodiscard]] bool has_room() const override { return room().has_room() && !obstacle(); }
  [[nodiscard]] Pressure pressure() const override;
  void tell_when_room(const std::shared_ptr<Pending>& waiter) override;

 private:
  // Each returns whether a subscriber or an env is now full.
  bool deliver_here(const Post& post);
  bool deliver_elsewhere(Post post);

  [[nodiscard]] std::optional<Pressure> obstacle() const;

  Publisher& publisher_;
  std::atomic<std::size_t> waiting_ = 0;
  Feed feed_{.topic = *this, .path = path()};
};

}  // namespace askbus::detail
