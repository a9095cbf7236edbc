#pragma once

#include <askbus/detail/endpoint_class.hpp>

namespace askbus::detail {

/// Tells the endpoints that have network hooks, in order with their mail. Any thread may call it.
class NetworkEvents {
 public:
  void subscribe(const std::shared_ptr<Cell>& cell);

  void connected(const EnvId& peer);
  void disconnected(const EnvId& peer);
  void error(const Error& error);

 private:
  template <class Event>
  void tell(std::string_view name, EndpointClass::Hook<Event> EndpointClass::* hook, const Event& event);

  std::mutex mutex_;
  WeakList<Cell> listeners_;
  const std::shared_ptr<void> queued_ = std::make_shared<int>();  // Each event has a copy until it is handled.
  std::atomic<bool> dropping_ = false;
};

}  // namespace askbus::detail
