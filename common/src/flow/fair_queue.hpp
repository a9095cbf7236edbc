#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <unordered_map>

namespace askbus {

/// Entries in lanes, each of which keeps its order and gets an equal share of the bytes (self-clocked fair queueing).
/// So a small entry in an empty lane goes almost at once, however much waits in the others.
template <class Entry>
class FairQueue {
 public:
  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] std::size_t size() const { return entries_.size(); }

  void push(std::uint64_t lane, std::size_t bytes, Entry entry) {
    std::uint64_t& finish = last_finish_[lane];
    finish = std::max(finish, clock_) + std::max<std::size_t>(bytes, 1);
    entries_.emplace(finish, Queued{lane, std::move(entry)});
  }

  Entry& front() { return entries_.begin()->second.entry; }

  void pop() {
    clock_ = entries_.begin()->first;
    const auto lane = last_finish_.find(entries_.begin()->second.lane);
    if (lane->second == clock_) last_finish_.erase(lane);
    entries_.erase(entries_.begin());
  }

  template <class Predicate>
  void erase_if(const Predicate& goes) {
    std::erase_if(entries_, [&](const auto& each) { return goes(each.second.entry); });
    last_finish_.clear();
    for (const auto& [finish, queued] : entries_) last_finish_[queued.lane] = finish;
  }

 private:
  struct Queued {
    std::uint64_t lane;
    Entry entry;
  };

  // An entry's finish is how many bytes each busy lane will have sent when it has gone.
  std::multimap<std::uint64_t, Queued> entries_;
  std::unordered_map<std::uint64_t, std::uint64_t> last_finish_;
  std::uint64_t clock_ = 0;
};

}  // namespace askbus
