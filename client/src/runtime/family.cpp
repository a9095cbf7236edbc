#include "runtime/family.hpp"

#include "runtime/cell.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {

void Family::add(const std::shared_ptr<Cell>& child) {
  const std::scoped_lock lock(mutex_);
  if (closed_) throw child->runtime().shutdown_error();
  if (!children_) children_ = std::make_unique<Children>();
  if (!children_->by_name.try_emplace(child->name(), Child{.cell = child}).second) {
    throw Error(ErrorCode::name_taken, concat("there is already an endpoint at ", child->uri()));
  }
}

bool Family::remove(const Cell& child) {
  const std::scoped_lock lock(mutex_);
  return children_->by_name.extract(child.name()).mapped().awaited && --children_->awaited == 0;
}

std::shared_ptr<Cell> Family::find(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  if (!children_) return nullptr;
  const auto found = children_->by_name.find(name);
  return found == children_->by_name.end() ? nullptr : found->second.cell;
}

std::vector<std::shared_ptr<Cell>> Family::all() const {
  std::vector<std::shared_ptr<Cell>> cells;
  const std::scoped_lock lock(mutex_);
  if (!children_) return cells;
  cells.reserve(children_->by_name.size());
  for (const auto& [name, child] : children_->by_name) cells.push_back(child.cell);
  return cells;
}

void Family::wait_for_stopping() {
  const std::scoped_lock lock(mutex_);
  if (!children_) return;
  for (auto& [name, child] : children_->by_name) {
    if (child.cell->told_to_stop() && !std::exchange(child.awaited, true)) ++children_->awaited;
  }
}

bool Family::waiting() const {
  const std::scoped_lock lock(mutex_);
  return children_ && children_->awaited > 0;
}

bool Family::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = !children_ || children_->by_name.empty();
  return closed_;
}

}  // namespace askbus::detail
