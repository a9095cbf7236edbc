#pragma once

#include <askbus/options.hpp>

#include "ask/recipient.hpp"

namespace askbus::detail {

/// The members of a service that the attempts at one ask have gone to. Any thread may call it.
class TriedMembers {
 public:
  void add(std::uint64_t member) {
    const std::scoped_lock lock(mutex_);
    members_.push_back(member);
  }

  [[nodiscard]] std::size_t count(std::uint64_t member) const {
    const std::scoped_lock lock(mutex_);
    return static_cast<std::size_t>(std::ranges::count(members_, member));
  }

 private:
  mutable SpinLock mutex_;
  std::vector<std::uint64_t> members_;
};

/// Delivers an ask that has been started as one attempt after another, until one succeeds or the rules say no more.
/// Returns the overdraft of the first.
double deliver_with_retry(const std::shared_ptr<Recipient>& target, const Payload& message, const SendContext& context,
                          const RetryOptions& options);

}  // namespace askbus::detail
