#include "actor/child_table.hpp"

#include "actor/cell.hpp"

namespace askbus::detail {
namespace {

std::uint32_t hash_of_name(std::string_view name) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(name));
}

}  // namespace

void ChildTable::expect(std::string_view name) const { __builtin_prefetch(&slots_[wrap(hash_of_name(name))], 1); }

bool ChildTable::add(Cell& cell) {
  if (4 * (size_ + 1) > 3 * slots_.size()) resize(2 * slots_.size());
  const std::uint32_t hash = hash_of_name(cell.name());
  Slot& slot = slots_[place_of(cell.name(), hash)];
  if (slot.cell) return false;
  slot = {.cell = &cell, .hash = hash};
  ++size_;
  return true;
}

ChildTable::Slot ChildTable::remove(std::string_view name) {
  std::size_t hole = place_of(name, hash_of_name(name));
  const Slot removed = slots_[hole];
  // Those that were pushed past the hole move back into it, or a search for them would stop there.
  for (std::size_t next = wrap(hole + 1); slots_[next].cell; next = wrap(next + 1)) {
    if (wrap(next - slots_[next].hash) >= wrap(next - hole)) slots_[std::exchange(hole, next)] = slots_[next];
  }
  slots_[hole] = {};
  if (16 * --size_ < slots_.size() && slots_.size() >= 16) resize(slots_.size() / 4);
  return removed;
}

Cell* ChildTable::find(std::string_view name) const { return slots_[place_of(name, hash_of_name(name))].cell; }

std::size_t ChildTable::place_of(std::string_view name, std::uint32_t hash) const {
  std::size_t place = wrap(hash);
  while (slots_[place].cell && (slots_[place].hash != hash || slots_[place].cell->name() != name))
    place = wrap(place + 1);
  return place;
}

void ChildTable::resize(std::size_t slots) {
  for (const Slot& each : std::exchange(slots_, std::vector<Slot>(slots))) {
    if (!each.cell) continue;
    std::size_t place = wrap(each.hash);
    while (slots_[place].cell) place = wrap(place + 1);
    slots_[place] = each;
  }
}

}  // namespace askbus::detail
