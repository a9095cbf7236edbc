#pragma once

#include "actor/cell.hpp"
#include "exec/usage_count.hpp"

namespace askbus::detail {

/// Deadlock detection by edge chasing: finds whom an endpoint waits for, directly or through others. Each endpoint on
/// the way adds, in its own turn, those that throttle it and those whose answers it awaits. Any thread may call it.
class WaitTrace : public std::enable_shared_from_this<WaitTrace> {
 public:
  struct Findings {
    [[nodiscard]] bool includes(const Recipient& endpoint) const;

    std::vector<std::pair<std::string, std::string>> reached;  ///< Env names and paths, the first endpoint's too.
    bool returns = false;  ///< One of them waits for the endpoint that began the trace.
    bool awaits = false;   ///< One of them awaits an answer.
    bool lost = false;     ///< It came to another env, a set of endpoints or a `when_all`, and could not follow.
    bool complete = false;
  };

  explicit WaitTrace(const Recipient& origin) : origin_(&origin) {}

  static std::shared_ptr<WaitTrace> start(const Recipient& origin, Recipient& first);

  /// So far.
  [[nodiscard]] Findings findings() const;

 private:
  void follow(Recipient& next);
  void look_at(Cell& cell);

  const Recipient* const origin_;  // Only compared, since it may be gone.
  mutable std::mutex mutex_;
  Findings findings_;
  UsageCount visits_due_;
};

}  // namespace askbus::detail
