#pragma once

#include <map>
#include <mutex>

#include "actor/watches.hpp"
#include "groups/subscriptions.hpp"

namespace askbus::detail {

/// The last value that each publisher has retained in each topic, for the subscribers that come later. It has those of
/// this env, and those of others in the topics that this env subscribes to. Any thread may call it.
class RetainedValues : public std::enable_shared_from_this<RetainedValues> {
 public:
  RetainedValues(std::shared_ptr<Runtime> runtime, Subscriptions& subscriptions)
      : runtime_(std::move(runtime)), subscriptions_(subscriptions) {}

  /// `from` is null for this env. Returns those who are to get the publication now: null if they have had it.
  std::shared_ptr<const SubscriberSet> keep(std::string_view topic, const EnvId* from, std::unique_ptr<Mail> mail);

  /// Throws overloaded if this env's own are at the limit, and one more would replace none.
  void check_room(std::string_view topic, std::uint64_t publisher) const;
  [[nodiscard]] bool has_own(std::string_view topic) const;

  /// These change the subscriptions, so that a subscriber gets each value either from here or as it is published.
  void subscribe(const std::string& pattern, const std::shared_ptr<Subscriber>& subscriber);
  void unsubscribe(const std::string& pattern, std::uint64_t uid);

  void session_opened(const EnvId& env);
  void session_ended(const EnvId& env, bool said_goodbye, TimePoint now);
  void forget_absent(TimePoint now);
  void close();

 private:
  /// The incarnation of its env, which is 0 for this one, and its uid, which is 0 for a thread.
  using PublisherId = std::pair<std::uint64_t, std::uint64_t>;

  struct Value {
    RawMessage message;
    MessageContext context;
    std::shared_ptr<Pending> watch = {};  ///< On its publisher.
    TimePoint absent_since = never;       ///< While that may be dead, nobody is given it.
    WeakList<Subscriber> owed = {};       ///< Those who have come meanwhile.

    [[nodiscard]] std::size_t size() const {
      return message.bytes.size() + sizeof(Value) + (2 * context.origin->topic.size());
    }
  };

  using Values = std::map<PublisherId, Value>;
  using Topics = std::map<std::string, Values, std::less<>>;
  using Watches = std::vector<std::shared_ptr<Pending>>;

  /// Calls `function` under the mutex, and then starts and cancels the watches that it has asked for.
  template <class Function>
  void locked(const Function& function);

  template <class Predicate>
  void erase_if(std::string_view pattern, const Predicate& is_unwanted);

  std::size_t& bytes_of(PublisherId publisher) { return publisher.first == 0 ? own_bytes_ : others_bytes_; }
  void watch(const std::string& topic, PublisherId publisher, Value& value);
  static void give(const Value& value, PublisherId publisher, Subscriber& subscriber);

  const std::shared_ptr<Runtime> runtime_;
  Subscriptions& subscriptions_;  // Not used once it is closed.

  mutable std::mutex mutex_;  // Guards the rest.
  Topics topics_;
  std::size_t own_bytes_ = 0;
  std::size_t others_bytes_ = 0;
  TimePoint next_expiry_ = never;
  Watches to_start_;
  Watches to_cancel_;
  bool is_closed_ = false;
};

}  // namespace askbus::detail
