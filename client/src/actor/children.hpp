#pragma once

#include <askbus/detail/spin_lock.hpp>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "actor/name_table.hpp"

namespace askbus::detail {

class Cell;

/// One endpoint's children, by name. Any thread may call it.
class Children {
 public:
  /// Makes a later add() of that name faster.
  void expect(std::string_view name) const;

  /// Throws name_taken, or shutting_down once it is closed.
  void add(Cell& child);

  /// Frees the child's name. Returns whether it was the last of those that the parent waits for.
  bool remove(const Cell& child);

  [[nodiscard]] std::shared_ptr<Cell> find(std::string_view name) const;
  [[nodiscard]] std::vector<std::shared_ptr<Cell>> all() const;

  /// Those whose names fit, which it remembers for a few patterns until a child comes or goes.
  [[nodiscard]] std::vector<std::shared_ptr<Cell>> matching(std::string_view pattern) const;

  /// The children, theirs, and so on, with parents first.
  [[nodiscard]] std::vector<std::shared_ptr<Cell>> descendants() const;

  /// From now on waiting() holds until the children that have been told to stop are gone.
  void wait_for_stopping();
  [[nodiscard]] bool waiting() const;

  /// Returns false if there are children.
  bool close();

 private:
  struct Table : NameTable<Cell> {
    void note_change() {
      ++changes;
      matched.clear();
    }

    std::uint64_t changes = 0;
    std::vector<std::pair<std::string, std::vector<Cell*>>> matched;
  };

  mutable SpinLock mutex_;
  bool closed_ = false;
  std::uint32_t awaited_ = 0;
  std::unique_ptr<Table> table_;  // Most endpoints have none. Those that are awaited are marked.
};

}  // namespace askbus::detail
