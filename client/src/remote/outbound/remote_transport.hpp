#pragma once

#include "remote/outbound/resolve_queue.hpp"

namespace askbus::detail {

using Listeners = std::vector<TransportListener*>;

/// Finds the Peer or UnresolvedEnv for a ref or URI, and passes requests to the poll loop. It keeps none of
/// them alive. Any thread may call it.
class RemoteTransport final : public Transport {
 public:
  RemoteTransport(std::shared_ptr<Runtime> runtime, std::shared_ptr<CommandQueue> commands, BrokerLinks& links)
      : runtime_(std::move(runtime)), commands_(std::move(commands)), links_(links) {}

  void add_listener(TransportListener& listener) override { listeners_.push_back(&listener); }
  [[nodiscard]] const Listeners& listeners() const { return listeners_; }
  BrokerLinks& broker_links() override { return links_; }
  SharedOutbox& multicast() override { return *shared_; }

  std::shared_ptr<Peer> peer(std::string_view name, std::uint64_t incarnation);

  std::shared_ptr<Recipient> bind(const EnvId& env, std::string path, std::uint64_t uid) override;
  std::shared_ptr<Recipient> select(const Uri& uri) override;
  std::shared_ptr<Channel> open_channel(const EnvId& env, std::weak_ptr<Channel::Listener> listener) override;
  [[nodiscard]] std::vector<Inspection::Flow> flows() override;
  bool execute(std::function<void(TimePoint now)> command) override;
  void flush(std::shared_ptr<Pending> done) override;
  void close(TimePoint deadline, std::shared_ptr<Pending> done) override;

 private:
  /// Finds an object for as long as somebody keeps it.
  template <class T, class Make>
  static std::shared_ptr<T> find_or_make(StringMap<std::weak_ptr<T>>& table, std::string key, const Make& make) {
    sweep_if_full(table, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<T>& entry = table[std::move(key)];
    std::shared_ptr<T> object = entry.lock();
    if (!object) entry = object = make();
    return object;
  }

  std::shared_ptr<ResolveQueue> queue(std::string_view name);

  const std::shared_ptr<Runtime> runtime_;
  const std::shared_ptr<CommandQueue> commands_;
  const std::shared_ptr<SharedOutbox> shared_ = std::make_shared<SharedOutbox>(*runtime_, commands_);
  BrokerLinks& links_;
  Listeners listeners_;
  std::mutex mutex_;
  StringMap<std::weak_ptr<Peer>> peers_;
  StringMap<std::weak_ptr<UnresolvedEnv>> unresolved_;
  StringMap<std::weak_ptr<ResolveQueue>> queues_;
};

}  // namespace askbus::detail
