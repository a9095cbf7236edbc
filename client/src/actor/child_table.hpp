#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace askbus::detail {

class Cell;

/// Cells by name, in one array. With a million of them, a table of nodes spends most of a spawn on cache misses.
class ChildTable {
 public:
  struct Slot {
    Cell* cell = nullptr;  ///< Null in a free one. A cell owns itself until it has been removed.
    std::uint32_t hash = 0;
    bool awaited = false;
  };

  /// Starts to fetch its slot into the cache.
  void expect(std::string_view name) const;

  /// Returns false if its name is taken.
  bool add(Cell& cell);

  /// It must be there.
  Slot remove(std::string_view name);

  [[nodiscard]] Cell* find(std::string_view name) const;
  [[nodiscard]] std::size_t size() const { return size_; }

  template <class Function>
  void for_each(const Function& function) {
    for (Slot& slot : slots_) {
      if (slot.cell) function(slot);
    }
  }

 private:
  /// Where the name is, or else the free slot where it would go.
  [[nodiscard]] std::size_t place_of(std::string_view name, std::uint32_t hash) const;
  [[nodiscard]] std::size_t wrap(std::size_t place) const { return place & (slots_.size() - 1); }
  void resize(std::size_t slots);

  std::vector<Slot> slots_ = std::vector<Slot>(4);  // A power of two, and never full.
  std::size_t size_ = 0;
};

}  // namespace askbus::detail
