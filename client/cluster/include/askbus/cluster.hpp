// Entities and singletons: link askbus::cluster. docs/entities.md is the guide.
#pragma once

#include <askbus/entity.hpp>
#include <askbus/rpc_env.hpp>

namespace askbus {

namespace cluster {
class Node;
}

struct ClusterOptions {
  /// The file of a SQLite database, for the processes of one machine, or `etcd://HOST:PORT,HOST:PORT[/PREFIX]`.
  std::string store = {};
  /// How long a host's shards stay its own after its last word with the store. At least 2 s.
  Duration lease = std::chrono::seconds(5);

  // For etcd.
  /// The authority that has signed etcd's certificates. With it, etcd is spoken to over TLS. Without, it must be on
  /// loopback, unless the env is `insecure`.
  std::string ca_file = {};
  /// This side's own certificate and key, if etcd asks for them.
  std::string cert_file = {};
  std::string key_file = {};
  std::string user = {};
  std::string password = {};
};

struct EntityOptions {
  /// After so long with no message, timer or callback an entity leaves memory. A singleton never does.
  Duration idle = std::chrono::minutes(2);
  /// It takes other mail while a coroutine handler is suspended.
  bool reentrant = false;
};

/// Makes an env one of the hosts that share entities and singletons through a store. Any thread that may block may
/// call it.
class Cluster {
 public:
  /// Opens the store, and sets it up if it is new. Throws an Error with the cause.
  Cluster(RpcEnv& env, const ClusterOptions& options);
  /// Hands its shards to the other hosts, as the env's shutdown does, and waits for that.
  ~Cluster();
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  /// Hosts a share of the entities at `cluster://CLUSTER/service`. The arguments are copied into each.
  template <class T, class... Arguments>
  void host(std::string_view service, const EntityOptions& options = {}, Arguments&&... arguments) {
    add(service, false, options, cluster::recipe_for<T>(std::forward<Arguments>(arguments)...));
  }

  /// Offers to run the one T at `cluster://CLUSTER/name`. It stays with a host for as long as that lasts.
  template <class T, class... Arguments>
  void singleton(std::string_view name, EntityOptions options, Arguments&&... arguments) {
    add(name, true, options, cluster::recipe_for<T>(std::forward<Arguments>(arguments)...));
  }
  template <class T, class... Arguments>
    requires(!(std::same_as<std::remove_cvref_t<Arguments>, EntityOptions> || ...))
  void singleton(std::string_view name, Arguments&&... arguments) {
    singleton<T>(name, EntityOptions(), std::forward<Arguments>(arguments)...);
  }

 private:
  void add(std::string_view service, bool is_singleton, const EntityOptions& options, cluster::Recipe recipe);

  std::unique_ptr<cluster::Node> node_;
};

}  // namespace askbus
