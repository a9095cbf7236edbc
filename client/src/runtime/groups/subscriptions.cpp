#include "runtime/groups/subscriptions.hpp"

#include "names.hpp"

namespace askbus::detail {

void Subscriptions::add(const std::string& pattern, const std::shared_ptr<Subscriber>& subscriber) {
  const std::scoped_lock lock(mutex_);
  table_of(pattern)[pattern][subscriber->uid()] = subscriber;
  forget_audiences(pattern);
}

void Subscriptions::remove(const std::string& pattern, std::uint64_t uid) {
  const std::scoped_lock lock(mutex_);
  StringMap<Subscribers>& table = table_of(pattern);
  table[pattern].erase(uid);
  if (table[pattern].empty()) table.erase(pattern);
  forget_audiences(pattern);
}

std::shared_ptr<const Audience> Subscriptions::audience(std::string_view topic) {
  constexpr std::size_t audiences_to_keep = 65'536;
  const std::scoped_lock lock(mutex_);
  if (const auto known = audiences_.find(topic); known != audiences_.end()) return known->second;

  const auto exact = topics_.find(topic);
  Subscribers found = exact != topics_.end() ? exact->second : Subscribers();
  for (const auto& [pattern, subscribers] : patterns_) {
    if (matches(pattern, topic)) found.insert(subscribers.begin(), subscribers.end());
  }
  const auto audience = std::make_shared<Audience>();
  audience->origin = std::make_shared<const Origin>(Origin{.topic = std::string(topic)});
  for (auto& [uid, subscriber] : found) audience->subscribers.push_back(std::move(subscriber));

  if (audiences_.size() >= audiences_to_keep) audiences_.clear();
  return audiences_[audience->origin->topic] = audience;
}

void Subscriptions::tell(const Missed& missed) {
  if (!missed.topic.empty() && !is_pattern(missed.topic)) {
    const std::shared_ptr<const Audience> found = audience(missed.topic);
    for (const auto& subscriber : found->subscribers) subscriber->tell(missed);
    return;
  }
  Subscribers found;
  std::unique_lock lock(mutex_);
  if (missed.topic.empty()) {
    for (const auto* table : {&topics_, &patterns_}) {
      for (const auto& [pattern, subscribers] : *table) found.insert(subscribers.begin(), subscribers.end());
    }
  } else if (const auto known = patterns_.find(missed.topic); known != patterns_.end()) {
    found = known->second;
  }
  lock.unlock();
  for (const auto& [uid, subscriber] : found)
    subscriber->tell({missed.topic.empty() ? "*" : missed.topic, missed.count, missed.exact});
}

StringMap<Subscriptions::Subscribers>& Subscriptions::table_of(std::string_view pattern) {
  return is_pattern(pattern) ? patterns_ : topics_;
}

void Subscriptions::forget_audiences(const std::string& pattern) {
  is_pattern(pattern) ? void(audiences_ = {}) : void(audiences_.erase(pattern));
}

}  // namespace askbus::detail
