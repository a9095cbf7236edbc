#include <askbus/rpc_env.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "interrupts.hpp"
#include "json/json.hpp"
#include "style.hpp"

namespace askbus::cli {
namespace {

struct Pong {
  std::string target;
  std::optional<std::uint64_t> latency_us;
  std::optional<std::string> error;
  std::optional<std::string> route;
  ASKBUS_FIELDS(target, latency_us, error, route);
};

/// Something to try, which returns how long it took.
struct Trial {
  std::string target;
  std::string verb;
  std::function<Duration()> attempt;
  std::function<std::optional<std::string>()> route = [] { return std::nullopt; };
};

Duration time_of(const std::function<void()>& work) {
  const TimePoint start = std::chrono::steady_clock::now();
  work();
  return std::chrono::steady_clock::now() - start;
}

Trial joining(EnvOptions options, const std::string& broker) {
  options.brokers = {broker};
  return {"broker " + broker, "joined", [options] {
            std::optional<RpcEnv> env;
            return time_of([&] { env.emplace(options); });
          }};
}

/// An env's own thread answers a lookup, so a busy endpoint does not slow it, and no handler runs.
Trial looking_up(const RpcEnv& env, Uri uri) {
  const std::string target = uri.to_string();
  if (uri.path.empty()) uri.path = "/system/lookup";
  const auto answerer = std::make_shared<std::uint64_t>();
  const auto look = [answerer, selection = env.select(uri.to_string())] {
    const std::vector<RpcEndpointRef> found = selection.identify().get();
    if (found.empty()) throw Error(ErrorCode::not_found, "there is no such endpoint");
    *answerer = found.front().env_id().incarnation;
  };
  const auto route = [&env, answerer]() -> std::optional<std::string> {
    const std::vector<SessionInfo> sessions = env.sessions();
    const auto found = std::ranges::find(sessions, *answerer, &SessionInfo::incarnation);
    return found != sessions.end() ? std::optional(std::string(to_string(found->route))) : std::nullopt;
  };
  return {target, "answered",
          [look, in_touch = false]() mutable {
            if (!std::exchange(in_touch, false)) look();  // The first opens a session, which takes longer.
            const Duration time = time_of(look);
            return in_touch = true, time;
          },
          route};
}

std::vector<Trial> trials_for(const Ping& command, std::optional<RpcEnv>& env) {
  std::vector<Trial> trials;
  if (!command.target) {
    for (const std::string& broker : command.env.brokers) trials.push_back(joining(command.env, broker));
    return trials;
  }
  env.emplace(command.env);
  if (command.target->cluster.empty()) return {looking_up(*env, *command.target)};
  for (const RpcEndpointRef& member : env->select(command.target->to_string()).identify().get())
    trials.push_back(looking_up(*env, {.env = member.env_id().name, .path = member.path()}));
  if (trials.empty()) throw Error(ErrorCode::not_found, command.target->to_string() + " has no member");
  return trials;
}

bool try_once(const Trial& trial, bool json) {
  Pong pong{.target = trial.target};
  std::string words;
  try {
    const Duration time = trial.attempt();
    pong.latency_us = time / std::chrono::microseconds(1);
    pong.route = trial.route();
    words = trial.verb + " in " + brief(time) + (pong.route ? " (" + *pong.route + ")" : "");
  } catch (const Error& why) {
    pong.error = words = describe(why);
  }
  print_line(json ? to_json(RawMessage::from(pong).bytes) : printable(trial.target + ": " + words));
  flush_output();
  return !pong.error;
}

}  // namespace

void run(const Ping& command) {
  Interrupts interrupts;
  std::optional<RpcEnv> env;
  const std::vector<Trial> trials = trials_for(command, env);
  interrupts.defer();
  std::uint64_t tried = 0;
  std::uint64_t failed = 0;
  for (std::uint64_t round = 1;; ++round) {
    const TimePoint next = after(std::chrono::steady_clock::now(), command.interval);
    for (const Trial& trial : trials) failed += try_once(trial, command.json) ? 0 : 1;
    tried += trials.size();
    if (round == command.count || !interrupts.sleep_until(next)) break;
  }
  if (failed > 0) throw std::runtime_error(std::to_string(failed) + " of " + std::to_string(tried) + " pings failed");
}

}  // namespace askbus::cli
