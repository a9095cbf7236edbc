#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "same_text.hpp"

namespace askbus::detail {

/// Finds objects by their `name()`, in one array, and owns none. With a million of them, a table of nodes spends most
/// of its time on cache misses.
template <class Named>
class NameTable {
 public:
  struct Slot {
    Named* item = nullptr;  ///< Null in a free one.
    std::uint32_t hash = 0;
    bool is_marked = false;
  };

  /// Starts to fetch its slot into the cache.
  void expect(std::string_view name) const { __builtin_prefetch(&slots_[wrap(hash_of(name))], 1); }

  /// Returns false if its name is taken.
  bool add(Named& item) {
    if (4 * (size_ + 1) > 3 * slots_.size()) resize(2 * slots_.size());
    const std::uint32_t hash = hash_of(item.name());
    Slot& slot = slots_[place_of(item.name(), hash)];
    if (slot.item) return false;
    slot = {.item = &item, .hash = hash};
    ++size_;
    return true;
  }

  /// It must be there.
  Slot remove(std::string_view name) {
    std::size_t hole = place_of(name, hash_of(name));
    const Slot removed = slots_[hole];
    // Those that were pushed past the hole move back into it, or a search for them would stop there.
    for (std::size_t next = wrap(hole + 1); slots_[next].item; next = wrap(next + 1)) {
      if (wrap(next - slots_[next].hash) >= wrap(next - hole)) slots_[std::exchange(hole, next)] = slots_[next];
    }
    slots_[hole] = {};
    if (16 * --size_ < slots_.size() && slots_.size() >= 16) resize(slots_.size() / 4);
    return removed;
  }

  [[nodiscard]] Named* find(std::string_view name) const { return slots_[place_of(name, hash_of(name))].item; }
  [[nodiscard]] std::size_t size() const { return size_; }

  template <class Function>
  void for_each(const Function& function) {
    for (Slot& slot : slots_) {
      if (slot.item) function(slot);
    }
  }

 private:
  static std::uint32_t hash_of(std::string_view name) {
    return static_cast<std::uint32_t>(std::hash<std::string_view>()(name));
  }

  /// Where the name is, or else the free slot where it would go.
  [[nodiscard]] std::size_t place_of(std::string_view name, std::uint32_t hash) const {
    std::size_t place = wrap(hash);
    while (slots_[place].item && (slots_[place].hash != hash || !same_text(slots_[place].item->name(), name)))
      place = wrap(place + 1);
    return place;
  }

  [[nodiscard]] std::size_t wrap(std::size_t place) const { return place & (slots_.size() - 1); }

  void resize(std::size_t slots) {
    for (const Slot& each : std::exchange(slots_, std::vector<Slot>(slots))) {
      if (!each.item) continue;
      std::size_t place = wrap(each.hash);
      while (slots_[place].item) place = wrap(place + 1);
      slots_[place] = each;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(4);  // A power of two, and never full.
  std::size_t size_ = 0;
};

/// Starts to fetch all of it into the cache, so that its lines do not miss one after another.
template <class T>
void prefetch(const T* object) {
  for (std::size_t at = 0; at < sizeof(T); at += 64) __builtin_prefetch(reinterpret_cast<const char*>(object) + at, 1);
}

}  // namespace askbus::detail
