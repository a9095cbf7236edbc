#pragma once

#include <set>

#include "top/report.hpp"

namespace askbus::cli {

/// The envs of each service, and those that subscribe to each topic or pattern.
struct Members {
  std::map<std::string, std::set<std::string>> services;
  std::map<std::string, std::set<std::string>> topics;
};

struct BusMap {
  struct Node {
    std::string kind;  ///< "env", "service" or "topic".
    std::string name;
    double rate = 0;
    double posted_rate = 0;
    double error_rate = 0;
    std::uint64_t queued = 0;
    std::size_t stuck = 0;
    double stall_us = 0;  ///< Of its slowest handler, if that is slow.
    std::optional<std::string> error = {};
    std::set<std::string> classes = {};
    ASKBUS_FIELDS(kind, name, rate, posted_rate, error_rate, queued, stuck, stall_us, error, classes);
  };

  struct Edge {
    std::size_t from = 0;  ///< Places in `nodes`.
    std::size_t to = 0;
    double rate = 0;
    double error_rate = 0;
    std::set<std::string> routes = {};
    ASKBUS_FIELDS(from, to, rate, error_rate, routes);
  };

  std::vector<Node> nodes;
  std::vector<Edge> edges;
  ASKBUS_FIELDS(nodes, edges);
};

/// A message through a service or a topic counts on the edge into that and on the one out of it, and on no other.
BusMap map_of(const std::map<std::string, EnvReport>& envs, const Members& members);

}  // namespace askbus::cli
