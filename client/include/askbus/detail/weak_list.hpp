#pragma once

#include <memory>
#include <utility>
#include <vector>

namespace askbus::detail {

/// To be called before adding to a vector or a hash table: takes out the dead entries, in place of letting it grow.
template <class Container, class Predicate>
void sweep_if_full(Container& entries, const Predicate& is_dead) {
  if constexpr (requires { entries.capacity(); }) {
    if (entries.size() < entries.capacity()) return;
  } else if (entries.size() < entries.bucket_count()) {
    return;
  }
  erase_if(entries, is_dead);
  entries.reserve(2 * entries.size());
}

/// Refers to objects without keeping them. Entries of those that are gone are swept out as it grows.
template <class T>
class WeakList {
 public:
  void add(std::weak_ptr<T> entry) {
    sweep_if_full(entries_, [](const std::weak_ptr<T>& each) { return each.expired(); });
    entries_.push_back(std::move(entry));
  }

  [[nodiscard]] bool empty() const { return entries_.empty(); }

  [[nodiscard]] std::vector<std::shared_ptr<T>> living() const {
    std::vector<std::shared_ptr<T>> found;
    for (const std::weak_ptr<T>& entry : entries_) {
      if (auto object = entry.lock()) found.push_back(std::move(object));
    }
    return found;
  }

  /// Empties the list.
  std::vector<std::shared_ptr<T>> take() { return std::exchange(*this, {}).living(); }

 private:
  std::vector<std::weak_ptr<T>> entries_;
};

}  // namespace askbus::detail
