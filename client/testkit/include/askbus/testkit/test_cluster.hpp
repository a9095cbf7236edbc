#pragma once

#include <askbus/rpc_env.hpp>

namespace askbus::testkit {

/// Several envs and a broker, with no threads and no sockets, on one fake clock. What passes between its envs is really
/// encoded and takes real sessions, so limits and errors are those of a network. It is stepped as a TestEnv is, also by
/// whatever would block.
class TestCluster {
 public:
  TestCluster();
  ~TestCluster();
  TestCluster(const TestCluster&) = delete;
  TestCluster& operator=(const TestCluster&) = delete;

  /// Starts an env that is registered with the broker, and lasts as long as the cluster. `listen` and `brokers` must be
  /// empty. Throws name_taken unless any earlier env of that name has crashed or shut down.
  RpcEnv& add(EnvOptions options);
  RpcEnv& add(const std::convertible_to<std::string_view> auto& name) {
    return add(EnvOptions{.name = std::string(std::string_view(name))});
  }

  /// Until heal(), whatever one sends to the other is lost without a sign. Both still reach the broker.
  void partition(const RpcEnv& one, const RpcEnv& other);

  /// Until heal(), its connection to the broker is broken, so that it reaches nobody.
  void partition(const RpcEnv& env);

  /// Ends all partitions, and starts a broker if the last has crashed.
  void heal();

  /// As `kill -9` would: nothing more of it runs, and it says no goodbye.
  void crash(const RpcEnv& env);
  void crash_broker();

  /// Runs all that is ready. The clock stands still.
  void run();

  /// Moves the clock on, running each timer at its time and all that follows from it.
  void advance(Duration time);

  [[nodiscard]] TimePoint now() const;

 private:
  class Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace askbus::testkit
