#include "groups/retained_values.hpp"

#include "ask/mail.hpp"
#include "names.hpp"
#include "wire/groups.hpp"

namespace askbus::detail {
namespace {

/// As long as a publisher that is out of touch may come back and go on.
constexpr Duration absence_memory = 2 * wire::resend_horizon;

bool has_subscriber(const SubscriberSet& set, std::uint64_t uid) {
  return std::ranges::binary_search(set.subscribers, uid, {}, &Subscriber::uid);
}

/// The entries of a map by topic that may fit the pattern.
auto candidates_for(std::string_view pattern, auto& topics) {
  const auto [first, last] =
      is_pattern(pattern) ? std::pair(topics.begin(), topics.end()) : topics.equal_range(pattern);
  return std::ranges::subrange(first, last);
}

}  // namespace

template <class Function>
void RetainedValues::locked(const Function& function) {
  std::unique_lock lock(mutex_);
  function();
  const Watches started = std::exchange(to_start_, {});
  const Watches cancelled = std::exchange(to_cancel_, {});
  lock.unlock();
  for (const auto& watch : started) watch->target()->signal(Signal::watch, watch);
  for (const auto& watch : cancelled) watch->cancel("its value is not retained any more");
}

// Among the topics that may fit the pattern.
template <class Predicate>
void RetainedValues::erase_if(std::string_view pattern, const Predicate& is_unwanted) {
  const auto range = candidates_for(pattern, topics_);
  for (auto topic = range.begin(); topic != range.end();) {
    std::erase_if(topic->second, [&](const auto& entry) {
      const auto& [publisher, value] = entry;
      if (!is_unwanted(topic->first, publisher, value)) return false;
      bytes_of(publisher) -= value.size();
      if (value.watch) to_cancel_.push_back(value.watch);
      return true;
    });
    topic = topic->second.empty() ? topics_.erase(topic) : std::next(topic);
  }
}

std::shared_ptr<const SubscriberSet> RetainedValues::keep(std::string_view topic, const EnvId* from,
                                                          std::unique_ptr<Mail> mail) {
  Value fresh{.message = to_raw(mail->front()), .context = mail->context};
  fresh.message.streams.clear();
  const wire::Retained retained = fresh.context.headers->retained;
  const PublisherId publisher{from != nullptr ? from->incarnation : 0,
                              fresh.context.sender ? fresh.context.sender->uid() : 0};
  std::shared_ptr<const SubscriberSet> set;
  bool is_full = false;
  locked([&] {
    set = subscriptions_.subscribers_to(topic);
    if (is_closed_ || (from != nullptr && set->subscribers.empty())) return;
    const auto entry = topics_.try_emplace(std::string(topic)).first;
    if (const auto known = entry->second.find(publisher); known != entry->second.end()) {
      Value& last = known->second;
      if (retained.is_replay != 0 && last.context.headers->retained.version == retained.version) return set.reset();
      bytes_of(publisher) -= last.size();
      fresh.watch = std::move(last.watch);
    }
    Value& value = entry->second.insert_or_assign(publisher, std::move(fresh)).first->second;
    bytes_of(publisher) += value.size();
    is_full = from != nullptr && others_bytes_ > runtime_->options().hard_limit.bytes;
    if (!value.watch && !is_full) watch(entry->first, publisher, value);
    if (is_full) erase_if(topic, [publisher](auto&, PublisherId each, auto&) { return each == publisher; });
  });
  if (is_full)
    runtime_->log().warning("later subscribers will lack a retained value of ", quote(topic),
                            ": there are too many (hard_limit)");
  return set;
}

void RetainedValues::check_room(std::string_view topic, std::uint64_t publisher) const {
  const std::size_t limit = runtime_->options().hard_limit.bytes;
  const std::scoped_lock lock(mutex_);
  if (own_bytes_ < limit) return;
  if (const auto values = topics_.find(topic); values != topics_.end() && values->second.contains({0, publisher}))
    return;
  throw Error(ErrorCode::overloaded,
              concat("this env's retained values are at the limit of ", format_size(limit), " (hard_limit)"));
}

bool RetainedValues::has_own(std::string_view topic) const {
  const std::scoped_lock lock(mutex_);
  const auto values = topics_.find(topic);
  return values != topics_.end() && values->second.begin()->first.first == 0;
}

void RetainedValues::subscribe(const std::string& pattern, const std::shared_ptr<Subscriber>& subscriber) {
  const std::scoped_lock lock(mutex_);
  for (auto& [topic, values] : candidates_for(pattern, topics_)) {
    if ((topic != pattern && !matches(pattern, topic)) ||
        has_subscriber(*subscriptions_.subscribers_to(topic), subscriber->uid()))
      continue;
    for (auto& [publisher, value] : values)
      value.absent_since == never ? give(value, publisher, *subscriber) : value.owed.add(subscriber);
  }
  subscriptions_.add(pattern, subscriber);
}

// Another env's value is kept up to date only while this one subscribes.
void RetainedValues::unsubscribe(const std::string& pattern, std::uint64_t uid) {
  locked([&] {
    subscriptions_.remove(pattern, uid);
    erase_if(pattern, [this](const std::string& topic, PublisherId publisher, const Value& /*value*/) {
      return publisher.first != 0 && subscriptions_.subscribers_to(topic)->subscribers.empty();
    });
  });
}

void RetainedValues::session_opened(const EnvId& env) {
  locked([&] {
    if (next_expiry_ == never) return;
    for (auto& [topic, values] : topics_) {
      for (auto& [publisher, value] : values) {
        if (publisher.first != env.incarnation || std::exchange(value.absent_since, never) == never) continue;
        watch(topic, publisher, value);
        for (const auto& subscriber : value.owed.take()) {
          if (has_subscriber(*subscriptions_.subscribers_to(topic), subscriber->uid()))
            give(value, publisher, *subscriber);
        }
      }
    }
  });
}

void RetainedValues::session_ended(const EnvId& env, bool said_goodbye, TimePoint now) {
  locked([&] {
    if (others_bytes_ == 0) return;
    if (said_goodbye)
      return erase_if("*", [&env](auto&, PublisherId publisher, auto&) { return publisher.first == env.incarnation; });
    for (Values& values : std::views::values(topics_)) {
      for (auto& [publisher, value] : values) {
        if (publisher.first != env.incarnation) continue;
        value.absent_since = now;
        next_expiry_ = std::min(next_expiry_, now + absence_memory);
      }
    }
  });
}

void RetainedValues::forget_absent(TimePoint now) {
  locked([&] {
    if (now < next_expiry_) return;
    next_expiry_ = never;
    erase_if("*", [&](auto&, PublisherId, const Value& value) {
      const TimePoint expiry = after(value.absent_since, absence_memory);
      if (expiry > now) next_expiry_ = std::min(next_expiry_, expiry);
      return expiry <= now;
    });
  });
}

void RetainedValues::close() {
  locked([this] {
    is_closed_ = true;
    erase_if("*", [](auto&, PublisherId, auto&) { return true; });
  });
}

// One that fails has ended with its session, which tells of that itself.
void RetainedValues::watch(const std::string& topic, PublisherId publisher, Value& value) {
  if (!value.context.sender) return;
  value.watch = make_promise(value.context.sender, {}, forever);
  value.watch->then_at_once(make_job([weak = weak_from_this(), topic, publisher, &ended = *value.watch] {
    const auto self = ended.cause() == nullptr ? weak.lock() : nullptr;
    if (self)
      self->locked(
          [&] { self->erase_if(topic, [publisher](auto&, PublisherId each, auto&) { return each == publisher; }); });
  }));
  to_start_.push_back(value.watch);
}

void RetainedValues::give(const Value& value, PublisherId publisher, Subscriber& subscriber) {
  std::unique_ptr<Mail> mail = box_message({.name = value.message.type, .body = value.message.bytes});
  mail->context = value.context;
  mail->local = publisher.first == 0;
  subscriber.post(mail, Limit::none);
}

}  // namespace askbus::detail
