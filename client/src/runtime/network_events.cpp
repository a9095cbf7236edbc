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
  if (queued_.use_count() == 1) dropping_ = false;
  for (const auto& cell : listeners) {
    const Runtime& runtime = cell->runtime();
    if (runtime.shutting_down()) return;
    // Nobody can be told to wait with these, so an endpoint that is far behind misses some.
    if (cell->has_room() || std::cmp_less_equal(queued_.use_count(), runtime.options().hard_limit.messages)) {
      cell->post_notice(
          make_job([&life = cell->life(), name, hook, event, counted = queued_] { life.run_hook(name, hook, event); }));
    } else if (!dropping_.exchange(true)) {
      runtime.log().warning(cell->path(), " is too far behind, and misses network events (hard_limit)");
    }
  }
}

}  // namespace askbus::detail
