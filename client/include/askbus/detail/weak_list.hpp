#pragma once

#include <memory>
#include <utility>
#include <vector>

namespace askbus::detail {

/// Refers to objects without keeping them. Entries of those that are gone are swept out as it grows.
template <class T>
class WeakList {
 public:
  void add(std::weak_ptr<T> entry) {
    if (entries_.size() == entries_.capacity()) {
      std::erase_if(entries_, [](const std::weak_ptr<T>& each) { return each.expired(); });
      entries_.reserve(2 * entries_.size());
    }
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
