#include "actor/wait_trace.hpp"

namespace askbus::detail {

// A selection by address does not know its env's name.
bool WaitTrace::Findings::includes(const Recipient& endpoint) const {
  return std::ranges::any_of(reached, [&](const auto& each) {
    return each.second == endpoint.path() && (each.first.empty() || each.first == endpoint.env().name);
  });
}

std::shared_ptr<WaitTrace> WaitTrace::start(const Recipient& origin, Recipient& first) {
  auto trace = std::make_shared<WaitTrace>(origin);
  trace->follow(first);
  return trace;
}

WaitTrace::Findings WaitTrace::findings() const {
  const bool complete = visits_due_.count() == 0;
  const std::scoped_lock lock(mutex_);
  Findings found = findings_;
  found.complete = complete;
  return found;
}

// NOLINTBEGIN(misc-no-recursion): look_at() runs in another endpoint's turn, not from within follow()

void WaitTrace::follow(Recipient& next) {
  constexpr std::size_t most_endpoints = 256;
  auto* const cell = dynamic_cast<Cell*>(&next);
  {
    const std::scoped_lock lock(mutex_);
    if (&next == origin_) findings_.returns = true;
    if (&next == origin_ || findings_.includes(next)) return;
    const bool too_many = findings_.reached.size() == most_endpoints;
    if (too_many || cell == nullptr) findings_.lost = true;
    if (too_many) return;
    findings_.reached.emplace_back(next.env().name, next.path());
  }
  if (cell == nullptr) return;
  // A pair destroys its second first, so the count outlasts its use.
  cell->control([visit = std::pair(shared_from_this(), visits_due_.add())](Cell& each) { visit.first->look_at(each); });
}

void WaitTrace::look_at(Cell& cell) {
  const auto [awaited, full_targets] = cell.waits();
  const auto is_ask = [](const auto& pending) { return pending->is_ask(); };
  for (const auto& pending : awaited) {
    if (is_ask(pending)) follow(*pending->target());
  }
  for (const auto& target : full_targets) follow(*target);

  const std::scoped_lock lock(mutex_);
  if (!awaited.empty()) findings_.awaits = true;
  if (!std::ranges::all_of(awaited, is_ask)) findings_.lost = true;
}

// NOLINTEND(misc-no-recursion)

}  // namespace askbus::detail
