#pragma once

#include <mutex>

#include "actor/actor_cell.hpp"
#include "ask/transport.hpp"

namespace askbus::detail {

/// Tells the endpoints that have network hooks, in order with their mail. Any thread may call it.
class NetworkEvents final : public TransportListener {
 public:
  void subscribe(const std::shared_ptr<ActorCell>& cell) {
    const std::scoped_lock lock(mutex_);
    listeners_.add(cell);
  }

  void on_session_opened(const EnvId& peer) override { tell("on_connected", &EndpointClass::on_connected, peer); }
  void on_network_error(const Error& why) override { tell("on_network_error", &EndpointClass::on_network_error, why); }
  void on_session_ended(const EnvId& peer, bool /*said_goodbye*/, TimePoint /*heard*/, TimePoint /*now*/) override {
    tell("on_disconnected", &EndpointClass::on_disconnected, peer);
  }

 private:
  template <class Event>
  void tell(std::string_view name, EndpointClass::Hook<Event> EndpointClass::* hook, const Event& event) {
    std::unique_lock lock(mutex_);
    const auto listeners = listeners_.living();
    lock.unlock();
    if (queued_.count() == 0) dropping_ = false;
    for (const auto& cell : listeners) {
      const Runtime& runtime = cell->runtime();
      if (runtime.shutting_down()) return;
      // Nobody can be told to wait with these, so an endpoint that is far behind misses some.
      if (cell->has_room() || queued_.count() < runtime.options().hard_limit.messages) {
        cell->post_in_order(make_job(
            [&life = cell->life, name, hook, event, counted = queued_.add()] { life.run_hook(name, hook, event); }));
      } else if (!dropping_.exchange(true)) {
        runtime.log().warning(cell->path(), " is too far behind, and misses network events (hard_limit)");
      }
    }
  }

  std::mutex mutex_;
  WeakList<ActorCell> listeners_;
  UsageCount queued_;
  std::atomic<bool> dropping_ = false;
};

}  // namespace askbus::detail
