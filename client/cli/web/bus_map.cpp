#include "web/bus_map.hpp"

#include "names.hpp"

namespace askbus::cli {
namespace {

class MapMaker {
 public:
  explicit MapMaker(const Members& members) : members_(members) {
    for (const auto& [name, envs] : members.topics) {
      if (is_pattern(name) && name.size() <= max_name_length) patterns_.push_back(name);
    }
  }

  void add_env(const EnvReport& env) {
    BusMap::Node& node = map.nodes[place_of("env", env.name)];
    node.rate = env.handled_rate.value_or(0);
    node.error_rate = env.error_rate.value_or(0);
    node.queued = env.queued;
    node.error = env.error;
    for (const EndpointReport& each : env.endpoints) {
      node.stuck += each.stuck.size();
      if (each.endpoint_class) node.classes.insert(*each.endpoint_class);
    }
    for (const LatencyReport& each : env.latencies) {
      if (each.is_slow && each.slowest) node.stall_us = std::max(node.stall_us, each.slowest->own_us);
    }
  }

  /// After all envs. One that has left is not brought back by the counts of what was once posted to it.
  void add_flows(const EnvReport& env) {
    std::map<std::string_view, std::string_view> routes;
    for (const auto& [peer, route] : env.sessions) routes[peer] = route;
    const auto route_to = [&](const std::string& peer) { return peer == env.name ? "local" : routes[peer]; };
    const std::size_t from = place_of("env", env.name);
    for (const FlowReport& flow : env.flows) {
      map.nodes[from].posted_rate += flow.rate.value_or(0);
      if (!flow.topic.empty()) {
        const std::size_t topic = into(from, "topic", flow.topic, flow);
        for (const std::string& each : subscribers_of(flow.topic)) out_of(from, topic, each, flow, route_to(each));
      } else if (!flow.service.empty()) {
        const std::size_t service = into(from, "service", flow.service, flow);
        if (!flow.env.empty()) out_of(from, service, flow.env, flow, route_to(flow.env));
      } else if (places_.contains({"env", flow.env}) || flow.failure_rate.value_or(0) > 0) {
        if (!places_.contains({"env", flow.env})) map.nodes[place_of("env", flow.env)].error = "it is not on the bus";
        add_to(edge(from, place_of("env", flow.env)), flow, route_to(flow.env));
      }
    }
  }

  /// Last: what is there, and has had no traffic.
  void add_idle_members() {
    for (const auto& [name, envs] : members_.services) {
      for (const std::string& each : envs) edge(place_of("service", name), place_of("env", each));
    }
    for (const auto& [pattern, envs] : members_.topics) {
      if (matched_.contains(pattern)) continue;
      for (const std::string& each : envs) edge(place_of("topic", pattern), place_of("env", each));
    }
  }

  BusMap map;

 private:
  std::size_t place_of(const std::string& kind, const std::string& name) {
    const auto [entry, is_new] = places_.try_emplace({kind, name}, map.nodes.size());
    if (is_new) map.nodes.push_back({kind, name});
    return entry->second;
  }

  BusMap::Edge& edge(std::size_t from, std::size_t to) {
    const auto [entry, is_new] = edges_.try_emplace({from, to}, map.edges.size());
    return is_new ? map.edges.emplace_back(BusMap::Edge{from, to}) : map.edges[entry->second];
  }

  static void add_to(BusMap::Edge& edge, const FlowReport& flow, std::string_view route) {
    edge.rate += flow.rate.value_or(0);
    edge.error_rate += flow.failure_rate.value_or(0);
    if (!route.empty()) edge.routes.emplace(route);
  }

  std::size_t into(std::size_t from, const std::string& kind, const std::string& name, const FlowReport& flow) {
    const std::size_t group = place_of(kind, name);
    map.nodes[group].rate += flow.rate.value_or(0);
    map.nodes[group].error_rate += flow.failure_rate.value_or(0);
    add_to(edge(from, group), flow, {});
    return group;
  }

  void out_of(std::size_t from, std::size_t group, const std::string& env, const FlowReport& flow,
              std::string_view route) {
    add_to(edge(group, place_of("env", env)), {.rate = flow.rate}, route);
    add_to(edge(from, group), {}, route);
  }

  const std::set<std::string>& subscribers_of(const std::string& topic) {
    const auto [entry, is_new] = subscribers_.try_emplace(topic);
    if (!is_new || topic.size() > max_name_length) return entry->second;
    const auto add = [this, &envs = entry->second](const std::string& name) {
      envs.insert(members_.topics.at(name).begin(), members_.topics.at(name).end());
      matched_.insert(name);
    };
    if (members_.topics.contains(topic)) add(topic);
    for (const std::string& pattern : patterns_) {
      if (matches(pattern, topic)) add(pattern);
    }
    return entry->second;
  }

  const Members& members_;
  std::vector<std::string> patterns_;
  std::map<std::pair<std::string, std::string>, std::size_t> places_;
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> edges_;
  std::map<std::string, std::set<std::string>> subscribers_;
  std::set<std::string> matched_;
};

}  // namespace

BusMap map_of(const std::map<std::string, EnvReport>& envs, const Members& members) {
  MapMaker maker(members);
  for (const auto& [name, env] : envs) maker.add_env(env);
  for (const auto& [name, env] : envs) maker.add_flows(env);
  maker.add_idle_members();
  return std::move(maker.map);
}

}  // namespace askbus::cli
