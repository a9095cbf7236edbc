#include "commands.hpp"
#include "console.hpp"
#include "json/json.hpp"
#include "sightings.hpp"

namespace askbus::cli {
namespace {

struct EndpointEntry {
  std::string path;
  std::vector<Inspection::Handled> handles;
  ASKBUS_FIELDS(path, handles);
};

struct EnvEntry {
  std::string name;
  std::optional<std::string> error;
  std::uint64_t endpoint_count = 0;
  std::vector<EndpointEntry> endpoints;
  std::vector<PeerRoute> sessions;
  std::vector<Inspection::Entities> entities;
  ASKBUS_FIELDS(name, error, endpoint_count, endpoints, sessions, entities);
};

using Groups = std::map<std::string, std::set<std::string>>;

struct Listing {
  std::vector<EnvEntry> envs;
  Groups services;
  Groups topics;
  ASKBUS_FIELDS(envs, services, topics);
};

EnvEntry entry_for(const Sighting& sighting) {
  if (!sighting.inspection) return {.name = sighting.name, .error = sighting.error};
  Inspection seen = *sighting.inspection;
  thin_out_entities(seen);
  EnvEntry entry{.name = sighting.name, .endpoint_count = seen.endpoint_count, .sessions = routes_in(seen)};
  if (seen.entities) entry.entities = *seen.entities;
  for (const Inspection::Endpoint& each : seen.endpoints)
    entry.endpoints.push_back({each.path, seen.interfaces[each.interface]});
  return entry;
}

std::string signature_of(const Inspection::Handled& handled) {
  std::string text = handled.reply ? (handled.sent ? "both " : "ask  ") : "send ";
  text += handled.type;
  for (const auto& [name, shape] : handled.fields)
    text.append(&name == &handled.fields.front().name ? " {" : ", ").append(name).append(": ").append(shape);
  if (!handled.fields.empty()) text += '}';
  if (handled.local) return text + " (within its env only)";
  return handled.reply ? text + " -> " + *handled.reply : text;
}

void print(const EnvEntry& env) {
  print_line("env " + printable(env.name));
  if (env.error) print_line("  (" + printable(*env.error) + ")");
  for (const auto& [path, handles] : env.endpoints) {
    const auto depth = std::clamp<std::ptrdiff_t>(std::ranges::count(path, '/') - 1, 1, max_tree_depth);
    const std::string indent(2 * static_cast<std::size_t>(depth), ' ');
    print_line(indent + printable(path));
    for (const Inspection::Handled& each : handles) print_line(indent + "  " + printable(signature_of(each)));
  }
  if (env.endpoint_count > env.endpoints.size())
    print_line("  (and " + std::to_string(env.endpoint_count - env.endpoints.size()) + " more endpoints)");
  for (const Inspection::Entities& each : env.entities)
    print_line(printable("  hosts " + each.service + ": " + in_words(each)));
  for (const auto& [peer, route] : env.sessions) print_line("  session with " + printable(peer) + ": " + route);
}

void print(const std::string& kind, const Groups& groups) {
  for (const auto& [name, members] : groups) {
    print_line(kind + printable(name));
    for (const std::string& member : members) print_line("  " + printable(member));
  }
}

}  // namespace

void run(const Ls& command) {
  RpcEnv env(command.env);
  const Census census = command.envs.empty() ? env.list().get() : Census();
  Listing listing{.topics = census.topics};
  for (const auto& [service, members] : census.services) {
    for (const RpcEndpointRef& member : members) listing.services[service].insert(member.uri());
  }
  for (const Sighting& each :
       inspect(env, command.envs.empty() ? others_in(census, env) : command.envs, {command.limit})) {
    if (!each.inspection && !command.envs.empty()) throw std::runtime_error(each.error);
    listing.envs.push_back(entry_for(each));
  }

  if (command.json) return print_line(to_json(RawMessage::from(listing).bytes));
  for (const EnvEntry& each : listing.envs) print(each);
  print("service ", listing.services);
  print("topic ", listing.topics);
}

}  // namespace askbus::cli
