#pragma once

#include <deque>
#include <utility>

#include "relaxed_atomic.hpp"

namespace askbus::detail {

/// Holds entries in order until they can go, and adds up their size(). Its owner guards it, but any thread may read
/// size() and bytes().
template <class Entry>
class PendingQueue {
 public:
  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] std::size_t size() const { return size_.get(); }
  [[nodiscard]] std::size_t bytes() const { return bytes_.get(); }

  [[nodiscard]] const std::deque<Entry>& entries() const { return entries_; }

  void push_back(Entry entry) { count(entries_.emplace_back(std::move(entry))); }
  void push_front(Entry entry) { count(entries_.emplace_front(std::move(entry))); }

  /// Lets `change` add to the last entry.
  template <class Change>
  void extend_back(const Change& change) {
    const std::size_t before = entries_.back().size();
    change(entries_.back());
    bytes_ += entries_.back().size() - before;
  }

  Entry pop_front() {
    Entry entry = std::move(entries_.front());
    entries_.pop_front();
    bytes_ -= entry.size();
    size_ -= 1;
    return entry;
  }

  std::deque<Entry> take_all() {
    size_.set(0);
    bytes_.set(0);
    return std::exchange(entries_, {});
  }

 private:
  void count(const Entry& added) {
    ++size_;
    bytes_ += added.size();
  }

  std::deque<Entry> entries_;
  RelaxedAtomic<std::size_t> size_;
  RelaxedAtomic<std::size_t> bytes_;
};

}  // namespace askbus::detail
