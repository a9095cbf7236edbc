#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>

namespace askbus::cli {

/// A map that forgets what has not been put for long. It holds from `capacity` to twice that in weight.
template <class Key, class Value>
class Recent {
 public:
  explicit Recent(std::size_t capacity) : capacity_(capacity) {}

  /// The value at `key`, made if need be, and now among the newest.
  Value& put(const Key& key, std::size_t weight = 1) {
    if (const auto found = young_.find(key); found != young_.end()) return found->second;
    auto survivor = old_.extract(key);
    if (weight_ >= capacity_) {
      old_ = std::exchange(young_, {});
      weight_ = 0;
    }
    weight_ += weight;
    return survivor ? young_.insert(std::move(survivor)).position->second : young_[key];
  }

  /// For a value that has grown since it was put.
  void add_weight(std::size_t weight) { weight_ += weight; }

  [[nodiscard]] const Value* find(const Key& key) const {
    for (const auto* generation : {&young_, &old_}) {
      if (const auto found = generation->find(key); found != generation->end()) return &found->second;
    }
    return nullptr;
  }

  /// `weight` no longer counts.
  void erase(const Key& key, std::size_t weight = 0) {
    weight_ -= std::min(weight_, weight);
    young_.erase(key);
    old_.erase(key);
  }

 private:
  std::size_t capacity_;
  std::size_t weight_ = 0;
  std::map<Key, Value> young_;
  std::map<Key, Value> old_;
};

}  // namespace askbus::cli
