#include "runtime/network_events.hpp"

#include "runtime/cell.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {

void NetworkEvents::subscribe(const std::shared_ptr<Cell>& cell) {
  const std::scoped_lock lock(mutex_);
  listeners_.add(cell);
}

void NetworkEvents::connected(const EnvId& peer) { tell("on_connected", &EndpointClass::on_connected, peer); }
void NetworkEvents::disconnected(const EnvId& peer) { tell("on_disconnected", &EndpointClass::on_disconnected, peer); }
void NetworkEvents::error(const Error& error) { tell("on_network_error", &EndpointClass::on_network_error, error); }

template <class Event>
void NetworkEvents::tell(std::string_view name, EndpointClass::Hook<Event> EndpointClass::* hook, const Event& event) {
  std::unique_lock lock(mutex_);
  const auto listeners = listeners_.living();
  lock.unlock();
  for (const auto& cell : listeners) {
    if (cell->runtime().shutting_down()) return;
    cell->post_notice(make_job([&life = cell->life(), name, hook, event] { life.run_hook(name, hook, event); }));
  }
}

}  // namespace askbus::detail
