#include "actor/supervisor.hpp"

#include <algorithm>

#include "names.hpp"
#include "text.hpp"

namespace askbus::detail {

Verdict Supervisor::judge(const Supervision& supervision, const std::exception& cause, TimePoint now) {
  const auto rule = std::ranges::find_if(supervision.rules, [&](const auto& each) { return each.matches(cause); });
  const Directive directive = rule == supervision.rules.end() ? supervision.directive : rule->directive;
  if (directive != Directive::restart) return {.directive = directive};

  while (!restarts_.empty() && now - restarts_.front() >= supervision.window) restarts_.pop_front();
  if (restarts_.size() >= supervision.max_restarts) {
    return {.directive = Directive::stop,
            .remark = concat("it has used its budget of ", supervision.max_restarts, " restarts in ",
                             format_duration(supervision.window), " (max_restarts)")};
  }
  const auto [initial, longest] = supervision.backoff;
  Duration backoff = initial;
  for (auto left = restarts_.size(); left > 0 && backoff.count() > 0 && backoff < longest; --left) {
    backoff = backoff > longest / 2 ? longest : 2 * backoff;
  }
  restarts_.push_back(now);
  return {.directive = Directive::restart, .backoff = backoff};
}

bool may_restart(const Supervision& supervision) {
  return supervision.directive == Directive::restart ||
         std::ranges::count(supervision.rules, Directive::restart, &Supervision::Rule::directive) > 0;
}

}  // namespace askbus::detail
