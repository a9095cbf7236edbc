// The processes of one fault test, and what can be measured of them.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <list>

#include "messages.hpp"
#include "support/figure.hpp"
#include "support/process.hpp"
#include "support/proxy.hpp"
#include "support/routes.hpp"

namespace askbus::test::faults {

inline TimePoint now() { return std::chrono::steady_clock::now(); }

/// For what gives no event to wait on, such as another process's descriptors. False if it is still not so after
/// `ample`.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

/// As figure(), for a share of something, which it prints as a percentage and holds between two bounds.
void figure_share(std::string_view what, double share, double least, double most = HUGE_VAL);

/// The processor time that a process has used, in all its threads.
Duration cpu_time(pid_t process);

/// Expects a tally of `count` numbers, with none lost, repeated or out of order.
void expect_exactly(const Tally& tally, std::uint64_t count);

/// A broker or a fault-peer, which can be started again at the address that it first had.
class Node {
 public:
  /// `command` gives the command line that listens at an address.
  Node(std::string name, std::string listen, std::function<std::vector<std::string>(const std::string&)> command);

  /// Expects it to end in good order, unless it has been ended.
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& address() const { return address_; }

  void start();
  void kill();
  void freeze() const;
  void thaw() const;

  /// Sends a broker SIGTERM, or has a peer return from main. Expects status 0.
  void finish();

  /// Gives a peer a command; the second waits for its answer. See peer_main.cpp.
  void begin(const std::string& command) { process_->write(command + "\n"); }
  std::uint64_t await() { return std::stoull(process_->next_line()); }
  std::uint64_t run(const std::string& command) { return begin(command), await(); }

  /// Waits until a broker has a link from the env of this name.
  void await_link(const std::string& env) const;

  [[nodiscard]] Duration cpu_time() const { return faults::cpu_time(process_->id()); }
  [[nodiscard]] double megabytes() const;
  [[nodiscard]] double peak_megabytes() const;
  [[nodiscard]] std::ptrdiff_t descriptors() const;

 private:
  [[nodiscard]] std::string status(std::string_view field) const;

  std::string name_;
  std::string address_;
  std::function<std::vector<std::string>(const std::string&)> command_;
  std::optional<Process> process_;
};

/// A fixture with brokers, peers, and an env in the test's own process. Peers listen if there is no broker.
class Cluster : public testing::Test {
 protected:
  Cluster();
  ~Cluster() override;

  Node& start_broker();
  Node& start_peer(const std::string& name, const std::string& advertise = {});

  /// It outlasts the envs and processes, so their goodbyes get through.
  Proxy& start_proxy(const Shape& shape) { return proxies_.emplace_back(shape); }

  /// It starts when it is first used, with `options`.
  RpcEnv& env();

  [[nodiscard]] std::string uri(const Node& peer, const std::string& endpoint = "counter") const;
  RpcEndpointRef find(const Node& peer, const std::string& endpoint = "counter");

  /// Holds each process to the bound that overload must not take it past.
  void check_peak_memory() const;

  Route route = Route::brokered;    ///< If it is a shortcut, the envs take it.
  EnvOptions options = settings();  ///< Its `brokers` are also those of the peers.

 private:
  std::list<Proxy> proxies_;
  std::list<Node> nodes_;
  std::optional<RpcEnv> env_;
};

/// A Cluster with one broker or with none.
class RoutedCluster : public Cluster, public testing::WithParamInterface<Route> {
 protected:
  RoutedCluster() {
    keep_to(route = GetParam(), options);
    if (route != Route::direct) start_broker();
  }
};

inline double ratio(Duration part, Duration whole) { return std::chrono::duration<double>(part) / whole; }

/// Waits until `streams` senders have each got `value` numbers to `counter`.
inline Tally tally_of(const RpcEndpointRef& counter, std::uint64_t streams = 0, std::uint64_t value = 0) {
  return counter.with_timeout(ample).ask<Report>(streams, value).get();
}

}  // namespace askbus::test::faults
