#include "groups/audience.hpp"

namespace askbus::detail {
namespace {

/// A burst can pass a window or a pause by this much.
constexpr std::size_t burst_bytes = wire::full_frame / 2;
constexpr std::size_t burst_count = 512;

}  // namespace

std::optional<Error> Audience::post(const std::shared_ptr<const Publication>& publication, TimePoint now) {
  const TopicState& topic = *publication->topic;
  if (!is_in_burst(topic)) {
    end_burst();
    if (topic.remotes.size() > 1) start_burst(topic);
  }
  const std::vector<RemoteSubscriber*>& one_by_one = burst_ ? others_ : topic.remotes;
  if (burst_) send(publication);

  std::optional<Error> refusal;
  for (RemoteSubscriber* const remote : one_by_one) {
    if (auto why = remote->post(publication, now)) refusal = std::move(why);
  }
  return refusal;
}

// It asks them all, so that the waits for several that have stopped run side by side.
RemoteSubscriber* Audience::full_remote(const TopicState& topic) const {
  RemoteSubscriber* full = nullptr;
  for (RemoteSubscriber* const remote : has_room_&& is_in_burst(topic) ? others_ : topic.remotes) {
    if (!remote->has_room(topic)) full = remote;
  }
  return full;
}

void Audience::end_burst() {
  const std::shared_ptr<const Burst> burst = std::exchange(burst_, nullptr);
  if (!burst || burst->publications.empty()) return;
  for (RemoteSubscriber* const remote : in_step_) remote->note_sent(burst);
}

void Audience::start_burst(const TopicState& topic) {
  all_ = topic.remotes;
  in_step_.clear();
  others_.clear();
  for (RemoteSubscriber* const remote : all_) (remote->is_in_step() ? in_step_ : others_).push_back(remote);
  if (in_step_.size() < 2) return;

  has_room_ = true;
  for (RemoteSubscriber* const remote : in_step_) has_room_ = remote->has_room_for_all() && has_room_;
  if (!std::ranges::equal(in_step_, channels_, {}, &RemoteSubscriber::channel)) {
    std::vector<std::shared_ptr<Channel>> channels;
    std::ranges::transform(in_step_, std::back_inserter(channels), &RemoteSubscriber::channel);
    state_.registrar->transport->multicast().set_audience(channels);
    channels_ = std::move(channels);
  }
  burst_ = std::make_shared<Burst>();
}

void Audience::send(const std::shared_ptr<const Publication>& publication) {
  const auto send_by = [&](auto& way) {
    return way.send(publication->number, publication->topic->path, publication->post.payload(),
                    publication->post.context());
  };
  burst_->publications.push_back(publication);
  burst_->bytes += publication->size();
  if (!send_by(state_.registrar->transport->multicast())) {
    for (const auto& channel : channels_) send_by(*channel);
  }
  const std::size_t count = burst_->publications.size();
  if (count == burst_count || burst_->bytes - (count * Publication::overhead) >= burst_bytes) end_burst();
}

}  // namespace askbus::detail
