#include <askbus/rpc_env.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "json/json.hpp"

namespace askbus::cli {
namespace {

struct Names {
  std::set<std::string> envs;
  std::map<std::string, std::set<std::string>> services;
  std::map<std::string, std::set<std::string>> topics;
  ASKBUS_FIELDS(envs, services, topics);
};

void print_groups(const std::string& kind, const std::map<std::string, std::set<std::string>>& groups) {
  for (const auto& [name, members] : groups) {
    print_line(kind + printable(name));
    for (const std::string& member : members) print_line("  " + printable(member));
  }
}

}  // namespace

void run(const Ls& command) {
  RpcEnv env(command.env);
  const Census census = env.list().get();
  Names names{.envs = census.envs, .topics = census.topics};
  names.envs.erase(env.name());
  for (const auto& [service, members] : census.services) {
    for (const RpcEndpointRef& member : members) names.services[service].insert(member.uri());
  }

  if (command.json) return print_line(to_json(RawMessage::from(names).bytes));
  for (const std::string& name : names.envs) print_line("env " + printable(name));
  print_groups("service ", names.services);
  print_groups("topic ", names.topics);
}

}  // namespace askbus::cli
