#include "groups/subscriptions.hpp"

#include "names.hpp"

namespace askbus::detail {

void Subscriptions::add(const std::string& pattern, const std::shared_ptr<Subscriber>& subscriber) {
  const std::scoped_lock lock(mutex_);
  table_of(pattern)[pattern][subscriber->uid()] = subscriber;
  ++generation_;
  forget_sets(pattern);
}

void Subscriptions::remove(const std::string& pattern, std::uint64_t uid) {
  const std::scoped_lock lock(mutex_);
  StringMap<Subscribers>& table = table_of(pattern);
  table[pattern].erase(uid);
  if (table[pattern].empty()) table.erase(pattern);
  forget_sets(pattern);
}

std::shared_ptr<const SubscriberSet> Subscriptions::subscribers_to(std::string_view topic) {
  constexpr std::size_t sets_to_keep = 65'536;
  const std::scoped_lock lock(mutex_);
  if (const auto known = sets_.find(topic); known != sets_.end()) return known->second;

  const auto exact = topics_.find(topic);
  Subscribers found = exact != topics_.end() ? exact->second : Subscribers();
  for (const auto& [pattern, subscribers] : patterns_) {
    if (!matches(pattern, topic)) continue;
    for (const auto& [uid, subscriber] : subscribers) {
      std::shared_ptr<Subscriber>& chosen = found[uid];
      if (!chosen || chosen->drops_oldest()) chosen = subscriber;  // If any of its patterns asks for all, it gets all.
    }
  }
  const auto set = std::make_shared<SubscriberSet>();
  set->origin = std::make_shared<const Origin>(Origin{.topic = std::string(topic)});
  for (auto& [uid, subscriber] : found) set->subscribers.push_back(std::move(subscriber));

  if (sets_.size() >= sets_to_keep) sets_.clear();
  return sets_[set->origin->topic] = set;
}

void Subscriptions::tell(const Missed& missed) {
  if (!missed.topic.empty() && !is_pattern(missed.topic)) {
    const std::shared_ptr<const SubscriberSet> found = subscribers_to(missed.topic);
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

void Subscriptions::forget_sets(const std::string& pattern) {
  is_pattern(pattern) ? void(sets_ = {}) : void(sets_.erase(pattern));
}

}  // namespace askbus::detail
