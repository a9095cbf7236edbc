#pragma once

#include <askbus/events.hpp>

#include <map>

#include "ask/runtime.hpp"

namespace askbus::detail {

class MissedMail final : public Mail {
 public:
  explicit MissedMail(Missed missed) : missed_(std::move(missed)) {
    context.origin = std::make_shared<const Origin>(Origin{.topic = missed_.topic});
  }

  Payload front() override { return payload_of(missed_, message_type<Missed>); }

  [[nodiscard]] bool is_notice() const override { return true; }

  bool excuse_unhandled(const Recipient& target) override {
    target.runtime().log().warning(target.path(), " has missed publications to ", quote(missed_.topic));
    return true;
  }

 private:
  Missed missed_;
};

/// Adds up, by topic, what a subscriber has yet to be told that it has missed.
class MissedCounts {
 public:
  void add(const Missed& missed) {
    constexpr std::size_t most_topics = 1024;
    Missed& sum = sums_[sums_.size() < most_topics || sums_.contains(missed.topic) ? missed.topic : "*"];
    sum.count += missed.count;
    sum.exact = sum.exact && missed.exact;
  }

  IntrusiveQueue<Mail> take() {
    IntrusiveQueue<Mail> notices;
    for (const auto& [topic, sum] : std::exchange(sums_, {}))
      notices.push(std::make_unique<MissedMail>(Missed{topic, sum.count, sum.exact}));
    return notices;
  }

 private:
  std::map<std::string, Missed> sums_;
};

}  // namespace askbus::detail
