#include "actor/children.hpp"

#include "actor/cell.hpp"
#include "names.hpp"

namespace askbus::detail {

void Children::expect(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  if (table_) table_->expect(name);
}

void Children::add(Cell& child) {
  const std::scoped_lock lock(mutex_);
  if (closed_) throw child.runtime().shutdown_error();
  if (!table_) table_ = std::make_unique<Table>();
  table_->note_change();
  if (!table_->add(child)) {
    throw Error(ErrorCode::name_taken, concat("there is already an endpoint at ", child.uri()));
  }
}

bool Children::remove(const Cell& child) {
  const std::scoped_lock lock(mutex_);
  table_->note_change();
  return table_->remove(child.name()).is_marked && --awaited_ == 0;
}

std::shared_ptr<Cell> Children::find(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  Cell* const child = table_ ? table_->find(name) : nullptr;
  return child != nullptr ? child->share() : nullptr;
}

std::vector<std::shared_ptr<Cell>> Children::all() const {
  std::vector<std::shared_ptr<Cell>> cells;
  const std::scoped_lock lock(mutex_);
  if (!table_) return cells;
  cells.reserve(table_->size());
  table_->for_each([&cells](const NameTable<Cell>::Slot& child) { cells.push_back(child.item->share()); });
  return cells;
}

std::vector<std::shared_ptr<Cell>> Children::matching(std::string_view pattern) const {
  constexpr std::size_t most_patterns = 16;
  std::vector<std::shared_ptr<Cell>> cells;  // Outlives the lock.
  std::unique_lock lock(mutex_);
  if (!table_) return cells;
  auto& matched = table_->matched;
  for (const auto& [known, children] : matched) {
    if (known != pattern) continue;
    cells.reserve(children.size());
    for (Cell* const child : children) cells.push_back(child->share());
    return cells;
  }

  const std::uint64_t changes = table_->changes;
  lock.unlock();
  cells = all();
  const std::size_t tried = cells.size();
  std::erase_if(cells, [&](const auto& child) { return !matches(pattern, child->name()); });
  if (tried <= (2 * cells.size()) + most_patterns || pattern.size() > max_name_length) return cells;  // Little to save.

  std::vector<Cell*> children(cells.size());
  std::ranges::transform(cells, children.begin(), [](const auto& child) { return child.get(); });
  lock.lock();
  if (table_->changes == changes) {
    if (matched.size() == most_patterns) matched.erase(matched.begin());
    matched.emplace_back(pattern, std::move(children));
  }
  return cells;
}

std::vector<std::shared_ptr<Cell>> Children::descendants() const {
  std::vector<std::shared_ptr<Cell>> cells = all();
  for (std::size_t next = 0; next < cells.size(); ++next)
    std::ranges::move(cells[next]->children.all(), std::back_inserter(cells));
  return cells;
}

void Children::wait_for_stopping() {
  const std::scoped_lock lock(mutex_);
  if (!table_) return;
  table_->for_each([this](NameTable<Cell>::Slot& child) {
    if (child.item->stop_flags.stopping && !std::exchange(child.is_marked, true)) ++awaited_;
  });
}

bool Children::waiting() const {
  const std::scoped_lock lock(mutex_);
  return awaited_ > 0;
}

bool Children::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = !table_ || table_->size() == 0;
  return closed_;
}

}  // namespace askbus::detail
