#pragma once

#include "runtime/groups/subscriber.hpp"
#include "string_map.hpp"

namespace askbus::detail {

/// Publications travel to this path in each env with subscribers, followed by their topic.
inline constexpr std::string_view topics_path = "/topics/";

/// Which of this env's endpoints get each topic. Any thread may call it.
class Subscriptions {
 public:
  void add(const std::string& pattern, const std::shared_ptr<Subscriber>& subscriber);
  void remove(const std::string& pattern, std::uint64_t uid);

  /// Each is there once, however many of its patterns fit.
  std::shared_ptr<const Audience> audience(std::string_view topic);

  /// Tells the subscribers to a topic, those with a pattern, or with no topic all of them.
  void tell(const Missed& missed);

 private:
  using Subscribers = std::map<std::uint64_t, std::shared_ptr<Subscriber>>;

  StringMap<Subscribers>& table_of(std::string_view pattern);
  void forget_audiences(const std::string& pattern);

  std::mutex mutex_;
  StringMap<Subscribers> topics_;
  StringMap<Subscribers> patterns_;
  StringMap<std::shared_ptr<const Audience>> audiences_;  // Worked out from those two.
};

}  // namespace askbus::detail
