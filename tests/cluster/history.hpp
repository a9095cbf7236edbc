// What callers have seen of counters, and whether one counter for each key could have shown them that.
#pragma once

#include <algorithm>
#include <map>
#include <set>

#include "cluster/counter.hpp"
#include "text.hpp"

namespace askbus::test::entities {

struct Operation {
  std::size_t caller = 0;
  bool adds = false;
  TimePoint began, ended = never;
  std::optional<Seen> seen = {};  ///< Without it, it may take effect at any time after it began, or never.
};

/// Between two answers, of which the second has the same value or a greater one.
inline std::string flaw_in_tokens(const Seen& before, const Seen& after) {
  if (before.value < after.value && after.token < before.token) return concat("the token falls at ", after.value);
  return after.token == before.token && after.host != before.host ? "two hosts have one token" : "";
}

/// Of one key, in the order in which each caller has posted them. Gives the first thing that is wrong, or nothing.
///
/// The values say in which order a counter's operations took effect, so there is nothing to search for: the history is
/// linearizable if that order agrees with real time, and the adds that failed can account for the values that are
/// missing.
inline std::string flaw_in(const std::vector<Operation>& history) {
  std::vector<const Operation*> answered;
  std::vector<TimePoint> unanswered_adds;
  std::map<std::size_t, std::uint64_t> last_of_caller;
  for (const Operation& each : history) {
    if (!each.seen) {
      if (each.adds) unanswered_adds.push_back(each.began);
      continue;
    }
    answered.push_back(&each);
    if (each.seen->value < std::exchange(last_of_caller[each.caller], each.seen->value) + (each.adds ? 1 : 0))
      return concat("a caller's order is broken at ", each.seen->value);
  }
  std::ranges::sort(unanswered_adds);
  std::ranges::sort(answered, {},
                    [](const Operation* each) { return std::tuple(each->seen->value, !each->adds, each->began); });

  TimePoint latest_begin = TimePoint::min();
  std::uint64_t adds = 0;
  const Seen* before = nullptr;
  for (const Operation* const each : answered) {
    const Seen& seen = *each->seen;
    if (each->adds && before != nullptr && before->value == seen.value) return concat("two adds gave ", seen.value);
    if (each->adds) ++adds;
    if (seen.value < adds) return concat("an add was lost before ", seen.value);
    if (const std::uint64_t unexplained = seen.value - adds; unexplained > 0) {
      if (unexplained > unanswered_adds.size()) return concat("nobody has added up to ", seen.value);
      latest_begin = std::max(latest_begin, unanswered_adds[unexplained - 1]);
    }
    latest_begin = std::max(latest_begin, each->began);
    if (each->ended < latest_begin) return concat("something after ", seen.value, " was answered has seen less");
    if (std::string flaw = flaw_in_tokens(before != nullptr ? *before : seen, seen); !flaw.empty()) return flaw;
    before = &seen;
  }
  return {};
}

}  // namespace askbus::test::entities
