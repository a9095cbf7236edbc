#include "actor/children.hpp"

#include "actor/cell.hpp"

namespace askbus::detail {

void Children::expect(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  if (table_) table_->expect(name);
}

void Children::add(Cell& child) {
  const std::scoped_lock lock(mutex_);
  if (closed_) throw child.runtime().shutdown_error();
  if (!table_) table_ = std::make_unique<NameTable<Cell>>();
  if (!table_->add(child)) {
    throw Error(ErrorCode::name_taken, concat("there is already an endpoint at ", child.uri()));
  }
}

bool Children::remove(const Cell& child) {
  const std::scoped_lock lock(mutex_);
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
