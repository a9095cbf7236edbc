#pragma once

#include "cluster.hpp"

namespace askbus::simulation {

/// What one run does with topics and services. In a run without groups it does nothing.
class GroupScript {
 public:
  explicit GroupScript(Cluster& cluster) : cluster_(cluster), world_(cluster.world()) {}

  /// Runs until the first subscriptions and joins have completed.
  void start();

  void plan_traffic(TimePoint start, Duration span);

  /// Now and then: publications so large and so many that an env which takes none holds their publisher up.
  void plan_flood(TimePoint start, TimePoint end);

  /// Runs until every timeout has had its say, and checks the books.
  void settle();

  /// All must now see the same members, and get all that is published.
  void try_in_a_calm();

 private:
  void at(TimePoint time, const Machine& env, std::function<void(GroupProgram&)> job);
  void act(GroupProgram& program);
  void check_books();

  Cluster& cluster_;
  World& world_;
};

}  // namespace askbus::simulation
