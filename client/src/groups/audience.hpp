#pragma once

#include <vector>

#include "groups/remote_subscriber.hpp"

namespace askbus::detail {

/// Posts publications to the envs that subscribe. Those that keep up get them in bursts, for which each is looked at
/// once, so that a publication costs the same however many they are. It is called under the mutex of its
/// PublisherState, which ends the burst before anything else can look at them.
class Audience {
 public:
  explicit Audience(PublisherState& state) : state_(state) {}

  /// Returns as RemoteSubscriber::post() does.
  std::optional<Error> post(const std::shared_ptr<const Publication>& publication, TimePoint now);

  /// An env that has no room for the topic, or null.
  RemoteSubscriber* full_remote(const TopicState& topic) const;

  void end_burst();

 private:
  [[nodiscard]] bool is_in_burst(const TopicState& topic) const { return burst_ && topic.remotes == all_; }
  void start_burst(const TopicState& topic);
  void send(const std::shared_ptr<const Publication>& publication);

  PublisherState& state_;
  std::shared_ptr<Burst> burst_;

  // As the burst began.
  std::vector<RemoteSubscriber*> all_;
  std::vector<RemoteSubscriber*> in_step_;
  std::vector<RemoteSubscriber*> others_;
  bool has_room_ = false;  // Each of those in step had.

  std::vector<std::shared_ptr<Channel>> channels_;  // That the transport has been told of.
};

}  // namespace askbus::detail
