#pragma once

#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace askbus::detail {

class Cell;

/// One endpoint's children, by name. Any thread may call it.
class Family {
 public:
  /// Throws name_taken, or shutting_down once it is closed.
  void add(const std::shared_ptr<Cell>& child);

  /// Frees the child's name. Returns whether it was the last of those that the parent waits for.
  bool remove(const Cell& child);

  [[nodiscard]] std::shared_ptr<Cell> find(std::string_view name) const;
  [[nodiscard]] std::vector<std::shared_ptr<Cell>> all() const;

  /// From now on waiting() holds until the children that have been told to stop are gone.
  void wait_for_stopping();
  [[nodiscard]] bool waiting() const;

  /// Returns false if there are children.
  bool close();

 private:
  struct Child {
    std::shared_ptr<Cell> cell;
    bool awaited = false;
  };
  struct Children {
    std::unordered_map<std::string_view, Child> by_name;
    std::size_t awaited = 0;
  };

  mutable std::mutex mutex_;
  std::unique_ptr<Children> children_;  // Most endpoints have none.
  bool closed_ = false;
};

}  // namespace askbus::detail
