#include "runtime/wait_trace.hpp"

#include "runtime/cell.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {

// A selection by address does not know its env's name.
bool WaitTrace::Findings::includes(const Recipient& endpoint) const {
  return std::ranges::any_of(reached, [&](const auto& each) {
    return each.second == endpoint.path() && (each.first.empty() || each.first == endpoint.env().name);
  });
}

std::shared_ptr<WaitTrace> WaitTrace::start(const Recipient& origin, const Recipient& first) {
  auto trace = std::make_shared<WaitTrace>(origin);
  trace->follow(first);
  return trace;
}

WaitTrace::Findings WaitTrace::findings() const {
  const bool complete = weak_from_this().use_count() == 1;  // Each visit that is due has a share.
  const std::scoped_lock lock(mutex_);
  Findings found = findings_;
  found.complete = complete;
  return found;
}

// NOLINTBEGIN(misc-no-recursion): look_at() runs in another endpoint's turn, not from within follow()

void WaitTrace::follow(const Recipient& next) {
  constexpr std::size_t most_endpoints = 256;
  const bool is_endpoint = dynamic_cast<const Cell*>(&next) != nullptr;
  const std::shared_ptr<Cell> cell = is_endpoint ? next.runtime().dispatcher().find(next.path()) : nullptr;
  {
    const std::scoped_lock lock(mutex_);
    if (&next == origin_) findings_.returns = true;
    if (&next == origin_ || findings_.includes(next)) return;
    const bool too_many = findings_.reached.size() == most_endpoints;
    if (too_many || !is_endpoint) findings_.lost = true;
    if (too_many) return;
    findings_.reached.emplace_back(next.env().name, next.path());
  }
  if (cell.get() == &next) cell->control([self = shared_from_this()](Cell& each) { self->look_at(each); });
}

void WaitTrace::look_at(Cell& cell) {
  const auto awaited = cell.calls().awaited_answers();
  const auto is_ask = [](const auto& pending) { return pending->is_ask(); };
  for (const auto& pending : awaited) {
    if (is_ask(pending)) follow(pending->target());
  }
  for (const auto& target : cell.hold().targets()) follow(*target);

  const std::scoped_lock lock(mutex_);
  if (!awaited.empty()) findings_.awaits = true;
  if (!std::ranges::all_of(awaited, is_ask)) findings_.lost = true;
}

// NOLINTEND(misc-no-recursion)

}  // namespace askbus::detail
