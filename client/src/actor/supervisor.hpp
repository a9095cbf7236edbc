#pragma once

#include <askbus/supervision.hpp>

#include <list>
#include <string>

namespace askbus::detail {

struct Verdict {
  Directive directive = Directive::resume;
  Duration backoff{};
  std::string remark = {};  ///< Why a restart became a stop.
};

/// Applies a Supervision to one endpoint's failures, and keeps its restart budget.
class Supervisor {
 public:
  Verdict judge(const Supervision& supervision, const std::exception& cause, TimePoint now);

 private:
  std::list<TimePoint> restarts_;
};

bool may_restart(const Supervision& supervision);

}  // namespace askbus::detail
