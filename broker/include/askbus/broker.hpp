#pragma once

#include <askbus/keys.hpp>
#include <askbus/limits.hpp>
#include <askbus/link_stats.hpp>
#include <askbus/logging.hpp>
#include <askbus/time.hpp>

#include <memory>
#include <string>

namespace askbus {

struct BrokerOptions {
  /// `host:port`. Port 0 picks a free one.
  std::string listen{default_broker_address};

  /// The CLUSTER in `cluster://CLUSTER/SERVICE`.
  std::string cluster{default_cluster};

  /// The file of the broker's secret key. With it, links are encrypted, and only the keys in `permits` may connect.
  std::string key = {};
  std::vector<Permit> permits = {};

  /// Allows an address beyond loopback without a key, where anyone who can connect can read and send anything.
  bool insecure = false;

  std::size_t max_message_size = default_max_message_size;

  /// How long after the broker starts, or a link breaks, an env may be on its way back. Until then the broker does
  /// not call a name that it does not know `not_found`.
  Duration reconnect_grace = std::chrono::seconds(2);

  /// By default, warnings and errors go to standard error.
  LogSink log = {};

  /// As EnvOptions::spin.
  bool spin = true;

  /// False keeps the traffic of its envs on the broker, whatever their own option says.
  bool shortcuts = true;
};

/// A broker on a thread of its own. It serves from its construction, which throws an Error if it cannot listen, to
/// its destruction, which tells its envs to move. Any thread may call it.
class Broker {
 public:
  explicit Broker(const BrokerOptions& options = {});
  ~Broker();
  Broker(const Broker&) = delete;
  Broker& operator=(const Broker&) = delete;

  /// Throws what the constructor would, short of binding the port.
  static void check(const BrokerOptions& options);

  /// The bound `host:port`.
  [[nodiscard]] const std::string& address() const { return address_; }

  [[nodiscard]] LinkStats stats() const;

  /// Whether its thread has gone round in the last 5 s. It does so several times a second, even when idle.
  [[nodiscard]] bool responsive() const;

  /// Returns once they are in force, for the links that are open too. If it throws, the old ones stay.
  void set_permits(const std::vector<Permit>& permits);

 private:
  class Server;
  std::unique_ptr<Server> server_;
  std::string address_;
};

}  // namespace askbus
