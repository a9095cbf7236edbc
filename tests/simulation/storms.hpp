#pragma once

#include "cluster.hpp"

namespace askbus::simulation {

/// Plans faults. They come in storms: within one they overlap at random, and all have healed by its end.
class Storms {
 public:
  explicit Storms(Cluster& cluster) : cluster_(cluster), world_(cluster.world()) {}

  /// Plans a storm, and returns when it is over. The next must leave the envs `recovery` to find each other.
  TimePoint plan(TimePoint start, Weather weather);
  static constexpr Duration recovery = 1500ms;

 private:
  /// What one storm may do.
  struct Rules {
    Duration length;
    bool cuts = false;       ///< Connections close while both their ends live, which starts the reconnect grace.
    bool unnoticed = false;  ///< One end of such a connection may find out only when it next sends.
    bool freezes_envs = false;
    bool ends_envs = false;
    bool ends_brokers = true;
    const Machine* spared = nullptr;  ///< A broker that is left alone, with its links.
  };

  TimePoint plan_for_one_env(TimePoint start);
  Rules pick_rules(Weather weather);
  void strike(const Rules& rules, TimePoint until);
  void strike_path(const Rules& rules, Machine& from, Machine& to, TimePoint until);
  void strike_process(const Rules& rules, Machine& machine, TimePoint until);
  Machine& pick_machine();

  Cluster& cluster_;
  World& world_;
};

}  // namespace askbus::simulation
