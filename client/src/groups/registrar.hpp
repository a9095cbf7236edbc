#pragma once

#include "ask/runtime.hpp"
#include "groups/directory_client.hpp"

namespace askbus::detail {

/// Passes requests from any thread to the DirectoryClient. With no brokers it passes none.
class Registrar : public std::enable_shared_from_this<Registrar> {
 public:
  Registrar(std::shared_ptr<Runtime> runtime, std::shared_ptr<Transport> transport)
      : runtime(std::move(runtime)), transport(std::move(transport)) {
    if (!this->transport || this->runtime->options().brokers.empty()) return;
    this->transport->add_listener(
        client.emplace(this->transport->broker_links(), this->runtime->options(), this->runtime->now()));
  }

  std::uint64_t next_id() { return ++last_id_; }

  /// Has the brokers keep it for as long as it lives, or asks them again. Returns false if there are none.
  bool enlist(const std::shared_ptr<Registration>& registration) {
    const auto command = [id = registration->request().id, weak = std::weak_ptr(registration)](
                             DirectoryClient& client, TimePoint now) { client.enlist(id, weak, now); };
    if (client && !execute(command)) registration->settled(runtime->shutdown_error());
    return client.has_value();
  }

  void withdraw(std::uint64_t id) {
    execute([id](DirectoryClient& client, TimePoint now) { client.enlist(id, {}, now); });
  }
  void sync() {
    execute([](DirectoryClient& client, TimePoint now) { client.sync(now); });
  }
  void report(Gap gap) {
    execute([gap = std::move(gap)](DirectoryClient& client, TimePoint) { client.report(gap); });
  }

  const std::shared_ptr<Runtime> runtime;
  const std::shared_ptr<Transport> transport;
  std::optional<DirectoryClient> client;  ///< The poll loop's.

 private:
  template <class Command>
  bool execute(Command command) {
    return client && transport->execute([self = shared_from_this(), command = std::move(command)](TimePoint now) {
      command(*self->client, now);
    });
  }

  std::atomic<std::uint64_t> last_id_ = 0;
};

}  // namespace askbus::detail
