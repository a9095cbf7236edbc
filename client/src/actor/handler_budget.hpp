#pragma once

#include <askbus/options.hpp>

#include <algorithm>
#include <atomic>

namespace askbus::detail {

/// Memory for the suspended handlers of all of an env's reentrant endpoints. One endpoint may have 100,000 of them, but
/// not each of a chain at once. So while the budget lasts only a handler's message counts in its inbox, and past it the
/// handler counts too, as at least one queued message. Any thread may call it.
class HandlerBudget {
 public:
  /// A handler begins, whose message takes `bytes`. Returns what it counts for in its inbox.
  std::size_t take(std::size_t bytes, const EnvOptions& options) {
    const std::size_t cost = bytes + handler_size;
    if (used_.fetch_add(cost) < options.hard_limit.bytes / 10 * 7) return bytes;
    return std::max(cost, options.inbox_limit.bytes / options.inbox_limit.messages);
  }

  void give_back(std::size_t bytes) { used_ -= bytes + handler_size; }

 private:
  /// About what a coroutine, its CoroutineCall and the Future that it awaits take.
  static constexpr std::size_t handler_size = 1024;

  std::atomic<std::size_t> used_ = 0;
};

}  // namespace askbus::detail
