#pragma once

#include "groups/subscriber.hpp"
#include "string_map.hpp"

namespace askbus::detail {

/// Which of this env's endpoints get each topic. Any thread may call it.
class Subscriptions {
 public:
  void add(const std::string& pattern, const std::shared_ptr<Subscriber>& subscriber);
  void remove(const std::string& pattern, std::uint64_t uid);

  /// Each is there once, however many of its patterns fit.
  std::shared_ptr<const SubscriberSet> subscribers_to(std::string_view topic);

  /// While it stays the same, a topic that has no subscriber gains none. It is never 0.
  [[nodiscard]] std::uint64_t generation() const { return generation_; }

  /// Tells the subscribers to a topic, those with a pattern, or with no topic all of them.
  void tell(const Missed& missed);

 private:
  using Subscribers = std::map<std::uint64_t, std::shared_ptr<Subscriber>>;

  StringMap<Subscribers>& table_of(std::string_view pattern);
  void forget_sets(const std::string& pattern);

  std::atomic<std::uint64_t> generation_ = 1;
  std::mutex mutex_;
  StringMap<Subscribers> topics_;
  StringMap<Subscribers> patterns_;
  StringMap<std::shared_ptr<const SubscriberSet>> sets_;  // Worked out from those two.
};

}  // namespace askbus::detail
