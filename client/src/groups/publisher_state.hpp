// What a Publisher shares with its RemoteSubscribers.
#pragma once

#include <list>
#include <map>

#include "actor/cell.hpp"
#include "groups/encoded_message.hpp"
#include "groups/group_view.hpp"

namespace askbus::detail {

class RemoteSubscriber;
struct Publication;

/// Of a publication's sender, which may be null.
inline bool has_ended(const LocalSender* publisher) {
  return publisher != nullptr && static_cast<const Cell*>(publisher)->stop_flags.stopping;
}

/// The part of a topic that the publisher's mutex guards.
struct TopicState {
  struct Attachment {
    std::vector<std::uint64_t> subscriptions;  ///< Those of the env that fit the topic.

    /// When the latest publication was made that the env has neither been given nor told of.
    TimePoint last_passed_by = TimePoint::min();
  };

  GroupView& view;
  const std::string& path;
  std::map<const RemoteSubscriber*, Attachment> attachments = {};
  std::vector<RemoteSubscriber*> remotes = {};  ///< By env, so that topics with the same have equal lists.

  /// For an env that is listed late. The oldest is first.
  std::list<std::shared_ptr<const Publication>> unconfirmed = {};

  /// The last that each endpoint has published with `retain`, by its uid. Threads have 0.
  struct LastValue {
    EncodedMessage post;
    std::uint64_t number = 0;
  };
  std::map<std::uint64_t, LastValue> last_values = {};

  bool followed = true;

  /// When the latest publication was made that an env which is listed late can no longer be given.
  TimePoint last_forgotten = TimePoint::min();

  /// It keeps the topic followed.
  [[nodiscard]] std::shared_ptr<TopicState> share() { return {view.shared_from_this(), this}; }
};

struct Publication {
  EncodedMessage post;
  std::shared_ptr<TopicState> topic;
  std::uint64_t number = 0;  ///< They rise over all of an env's topics.
  TimePoint time = {};
  mutable std::size_t backlogs = 0;  ///< That have it.

  static constexpr std::size_t overhead = 256;  ///< What it costs to keep.
  [[nodiscard]] std::size_t size() const {
    return post.body().size() + post.type().size() + (post.headers ? post.headers->others.size() : 0) + overhead;
  }
};

/// Publications in a row that have gone to the same envs, whose backlogs keep them as one.
struct Burst {
  std::vector<std::shared_ptr<const Publication>> publications;
  std::size_t bytes = 0;
  mutable std::size_t backlogs = 0;  ///< That have it. Together they count as one for its publications.
};

class PublisherState {
 public:
  /// `on_trouble` is called under the mutex when a RemoteSubscriber needs ticks, `soon` if it holds anybody up.
  PublisherState(std::shared_ptr<Registrar> registrar, std::function<void(bool soon)> on_trouble,
                 std::function<void()> end_burst)
      : registrar(std::move(registrar)), on_trouble(std::move(on_trouble)), end_burst_(std::move(end_burst)) {}

  /// Calls `function` under the mutex, and then whatever it has put off.
  template <class Function>
  void locked(const Function& function) {
    locked_in_burst([&] {
      end_burst_();
      function();
    });
  }

  /// The same for what leaves backlogs to the Audience.
  template <class Function>
  void locked_in_burst(const Function& function) {
    std::unique_lock lock(mutex_);
    function();
    if (put_off_.empty()) return;
    auto jobs = std::exchange(put_off_, {});
    lock.unlock();
    for (auto& job : jobs) std::exchange(job, nullptr)();
  }

  /// For whatever may block or call back, such as a dead letter.
  void put_off(std::function<void()> job) { put_off_.push_back(std::move(job)); }

  const std::shared_ptr<Registrar> registrar;
  Runtime& runtime = *registrar->runtime;
  const std::function<void(bool soon)> on_trouble;
  std::uint64_t last_number = 0;
  std::size_t backlog_bytes = 0;  ///< A publication counts once, however many envs it waits for.

 private:
  const std::function<void()> end_burst_;
  std::mutex mutex_;  // Taken before any of the transport's.
  std::vector<std::function<void()>> put_off_;
};

}  // namespace askbus::detail
