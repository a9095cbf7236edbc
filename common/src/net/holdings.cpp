#include "net/holdings.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace askbus::net {
namespace {

/// An empty part is 2 bytes on the wire, and 64 in memory.
constexpr std::uint64_t worst_overhead_per_byte = 31;

/// The keys of `map`, with the highest rank first.
template <class Map, class Rank>
std::vector<Holdings::Id> ranked(const Map& map, const Rank& rank) {
  std::vector<Holdings::Id> ids;
  ids.reserve(map.size());
  for (const auto& [id, holding] : map) ids.push_back(id);
  std::ranges::sort(ids, std::greater(), [&](Holdings::Id id) { return rank(map.at(id)); });
  return ids;
}

}  // namespace

void Holdings::set(Id id, std::uint64_t bytes) {
  Holding& holding = holdings_[id];
  if (holding.began == 0) holding.began = ++begun_;
  bytes_ += bytes - std::exchange(holding.bytes, bytes);
}

std::uint64_t Holdings::erase(Id id) {
  const auto entry = holdings_.extract(id);
  if (!entry) return 0;
  bytes_ -= entry.mapped().bytes;
  return entry.mapped().possible_overhead;
}

std::vector<Holdings::Id> Holdings::past_max_bytes() const {
  if (bytes_ <= max_bytes) return {};
  const auto oldest = std::ranges::min_element(holdings_, {}, [](const auto& each) { return each.second.began; });
  std::uint64_t left = bytes_ - oldest->second.bytes;
  std::vector<Id> chosen;
  for (const Id id : ranked(holdings_, [](const Holding& each) { return each.bytes; })) {
    if (left <= max_bytes) break;
    if (id == oldest->first) continue;
    chosen.push_back(id);
    left -= holdings_.at(id).bytes;
  }
  return chosen;
}

bool Holdings::need_measuring() {
  if (bytes_ * worst_overhead_per_byte >= max_overhead / 8) return true;
  last_measured_.reset();
  return false;
}

// Nothing says whether bytes are one large part or many small ones, nor whose the memory is. So each connection may
// have caused all the growth since it began to hold, as far as its bytes allow.
std::vector<Holdings::Id> Holdings::past_max_overhead(const MemoryUse& now) {
  std::uint64_t most_growth = 0;
  std::uint64_t possible = 0;
  for (auto& [id, each] : holdings_) {
    if (!each.baseline) each.baseline = last_measured_.value_or(now);
    each.baseline->resident = std::min(each.baseline->resident, now.resident);
    const std::uint64_t growth = now.unexplained_since(*each.baseline);
    const std::uint64_t fresh = each.bytes - std::min(each.bytes, each.bytes_when_measured);
    each.bytes_when_measured = each.bytes;
    each.possible_overhead = std::min(growth, each.bytes * worst_overhead_per_byte);
    each.likely_overhead = std::min(growth, each.likely_overhead + (fresh * worst_overhead_per_byte));
    most_growth = std::max(most_growth, growth);
    possible += each.possible_overhead;
  }
  last_measured_ = now;

  std::uint64_t left = std::min(most_growth, possible);
  if (left <= max_overhead) return {};
  std::vector<Id> chosen;
  for (const Id id :
       ranked(holdings_, [](const Holding& each) { return std::pair(each.likely_overhead, each.possible_overhead); })) {
    if (left <= max_overhead / 2) break;
    chosen.push_back(id);
    left -= std::min(left, holdings_.at(id).possible_overhead);
  }
  return chosen;
}

}  // namespace askbus::net
