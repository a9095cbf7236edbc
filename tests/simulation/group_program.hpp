#pragma once

#include <askbus/rpc_env.hpp>

#include "service_audit.hpp"
#include "topic_audit.hpp"

namespace askbus::simulation {

class Cluster;

/// The services whose members stay, and one whose members come and go. Callers first use each at a random time.
inline constexpr std::array<std::string_view, 3> services{"steady", "lasting", "shifting"};
inline constexpr std::string_view shifting = services[2];

/// The part of an env's program that subscribes, publishes, serves and calls services, and reports it all.
class GroupProgram {
 public:
  /// It has a reader and members from the start. Only an `upgraded` env's members take a NewJob.
  GroupProgram(Cluster& cluster, RpcEnv& env, bool upgraded);

  /// Whether its first subscription and joins have completed.
  [[nodiscard]] bool is_ready() const { return starting_ == 0; }

  /// Each does nothing if the target is full.
  void publish(const std::string& topic, std::size_t size = 0);
  void call_a_service();

  void change_subscriptions();
  void change_members();

  /// Reports what it sees of each service.
  void list_members();
  [[nodiscard]] std::size_t members_of(std::string_view service) const;

  /// Adds a member that fails at once to a service of its own, and checks that it does not draw the asks.
  void call_past_a_broken_member();

 private:
  class Reader;
  class Member;
  class UpgradedMember;

  void add_reader();
  RpcEndpointRef add_member(std::string_view service);
  void completed(TimePoint began, std::string_view what);

  Cluster& cluster_;
  World& world_;
  RpcEnv& env_;
  const bool upgraded_;
  int starting_ = 0;
  std::vector<RpcEndpointRef> readers_;
  std::deque<RpcEndpointRef> extra_members_;
  std::map<std::string, TimePoint> full_since_;
};

}  // namespace askbus::simulation
