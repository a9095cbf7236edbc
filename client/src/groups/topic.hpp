#pragma once

#include "groups/publisher.hpp"
#include "groups/topic_mount.hpp"

namespace askbus::detail {

/// One topic as this env's publishers see it: posts to its subscribers here, and through the Publisher to those
/// elsewhere. Any thread may call it.
class Topic final : public GroupView, public Recipient {
 public:
  Topic(std::shared_ptr<Registrar> registrar, const Request& request, std::shared_ptr<GroupStash> stash,
        std::shared_ptr<Publisher> publisher, std::shared_ptr<TopicMount> mount);

  [[nodiscard]] bool must_be_followed() const override { return mount_->retained->has_own(request().name); }
  void unfollow() override { publisher_->forget(topic_state_); }
  /// Whether subscribers may lack publications that no RemoteSubscriber knows of.
  [[nodiscard]] bool has_unlisted_mail() const { return waiting_ > 0 || !known(); }

  [[nodiscard]] Inspection::Flow flow() const {
    return {.topic = request().name, .messages = published_, .failures = refused_count_};
  }

  void listed(const std::vector<GroupMember>& members) override { publisher_->listed(topic_state_, members); }
  void expelled(const std::vector<GroupMember>& members) override { publisher_->expelled(members); }

  [[nodiscard]] const EnvId& env() const override { return runtime().id(); }
  [[nodiscard]] std::string uri() const override { return "topic " + request().name; }
  double deliver(const Payload& message, const SendContext& context) override;

  [[nodiscard]] bool has_room() const override { return stash().has_room() && !obstacle(); }
  [[nodiscard]] Pressure pressure() const override;
  void tell_when_room(const std::shared_ptr<Pending>& waiter) override;

 private:
  /// Each returns whether a subscriber, or an env, is now full.
  bool deliver_here(const EncodedMessage& post, bool retains);
  bool deliver_elsewhere(EncodedMessage post);

  [[nodiscard]] std::optional<Pressure> obstacle() const;

  const std::shared_ptr<Publisher> publisher_;
  const std::shared_ptr<TopicMount> mount_;
  std::atomic<std::uint64_t> nobody_here_in_ = 0;  // That generation of the subscriptions.
  std::atomic<std::size_t> waiting_ = 0;
  std::atomic<std::uint64_t> published_ = 0;
  std::atomic<std::uint64_t> refused_count_ = 0;
  TopicState topic_state_{.view = *this, .path = path()};
};

}  // namespace askbus::detail
