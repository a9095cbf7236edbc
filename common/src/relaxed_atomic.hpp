#pragma once

#include <atomic>
#include <cstdint>

namespace askbus {

/// A number that one thread at a time changes and any may read. It orders nothing, so it costs what a plain one does.
template <class Number = std::uint64_t>
class RelaxedAtomic {
 public:
  RelaxedAtomic() = default;
  explicit RelaxedAtomic(Number value) : value_(value) {}
  void set(Number value) { value_.store(value, std::memory_order_relaxed); }
  void operator+=(Number amount) { set(get() + amount); }
  void operator-=(Number amount) { set(get() - amount); }
  void operator++() { set(get() + 1); }
  [[nodiscard]] Number get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<Number> value_{};
};

}  // namespace askbus
