#include "storms.hpp"

namespace askbus::simulation {

TimePoint Storms::plan(TimePoint start, Weather weather) {
  if (weather == Weather::one_bad_env) return plan_for_one_env(start);
  const Rules rules = pick_rules(weather);
  if (cluster_.brokers().size() > 1) cluster_.audit().note_lost_broker();
  const TimePoint end = start + rules.length;
  for (int left = world_.one_of({1, 2, 4, 8, 16}); left > 0; --left) {
    const TimePoint from = world_.one_in(3) ? start : start + world_.up_to(rules.length);
    const TimePoint until = world_.one_in(3) ? end : from + world_.up_to(end - from);
    world_.at(from, [this, rules, until] { strike(rules, until); });
  }
  return end;
}

TimePoint Storms::plan_for_one_env(TimePoint start) {
  const auto length = world_.one_of<Duration>({3s, 8s, 14s});
  world_.at(start, [this, until = start + length] {
    strike_process({.length = {}, .freezes_envs = true, .ends_envs = true}, *cluster_.envs().front(), until);
  });
  return start + length;
}

// The bounds are the default reconnect_grace of 2 s and peer_timeout of 10 s, less the heartbeat that may have passed
// before the storm, and less the time that it takes to redial and to probe.
Storms::Rules Storms::pick_rules(Weather weather) {
  if (weather == Weather::wild) {
    const auto length = world_.one_of<Duration>({300ms, 3s, 12s, 18s});
    return {.length = length, .cuts = true, .unnoticed = true, .freezes_envs = true, .ends_envs = true};
  }
  if (weather == Weather::cut_off)
    return {.length = world_.one_of<Duration>({3s, 7500ms}), .cuts = true, .freezes_envs = true, .ends_brokers = false};
  const auto uses_brokers = [this](const Machine* env) { return cluster_.uses_brokers(*env); };
  if (std::ranges::all_of(cluster_.envs(), uses_brokers) && world_.one_in(3)) {
    const Machine* const spared = cluster_.brokers()[world_.below(cluster_.brokers().size())];
    return {.length = world_.one_of<Duration>({3s, 14s}), .cuts = true, .unnoticed = true, .spared = spared};
  }
  if (world_.one_in(2)) return {.length = 1200ms, .cuts = true, .freezes_envs = true};
  return {.length = world_.one_of<Duration>({3s, 7500ms}), .freezes_envs = true};
}

void Storms::strike(const Rules& rules, TimePoint until) {
  Machine& env = *cluster_.envs()[world_.below(cluster_.envs().size())];
  Machine* other = &env;
  while (other == &env) other = &pick_machine();
  if (other == rules.spared) return;
  if (world_.one_in(3)) return strike_process(rules, *other, until);
  world_.one_in(2) ? strike_path(rules, env, *other, until) : strike_path(rules, *other, env, until);
}

void Storms::strike_path(const Rules& rules, Machine& from, Machine& to, TimePoint until) {
  constexpr std::array faults{std::pair(&Path::stalled, "STALLED"), std::pair(&Path::muted, "MUTED"),
                              std::pair(&Path::erratic, "ERRATIC"), std::pair(&Path::refusing, "CUT")};
  const auto [fault, word] = faults.at(world_.below(faults.size() - (rules.cuts ? 0 : 1)));
  const bool both_ways = fault == &Path::refusing || world_.one_in(2);
  world_.trace(from.name, both_ways ? " <> " : " > ", to.name, " IS ", word, " until ", World::stamp(until));

  FakeNetwork& network = cluster_.network();
  const auto prolong = [fault, until](Path& path) { path.*fault = std::max(path.*fault, until); };
  prolong(network.path(from, to));
  if (both_ways) prolong(network.path(to, from));
  if (fault == &Path::refusing) network.cut(from, to, !rules.unnoticed || world_.one_in(2));
}

void Storms::strike_process(const Rules& rules, Machine& machine, TimePoint until) {
  using Exit = Process::Exit;
  if (!machine.process) return;
  const bool env = cluster_.is_env(machine);
  if (world_.one_in(3) || !(env ? rules.ends_envs : rules.ends_brokers)) {
    if (env && !rules.freezes_envs) return;
    world_.trace(machine.name, " IS FROZEN until ", World::stamp(until));
    return machine.process->freeze(until);
  }
  const Exit how = world_.one_of({Exit::bye, Exit::killed, Exit::power_cut});
  if (env && how == Exit::bye) {
    world_.trace(machine.name, " IS TOLD TO SHUT DOWN");
    Cluster::in_env(machine, [](Application& application) { application.env().shutdown(); });
  } else {
    if (!env && rules.length > EnvOptions().reconnect_grace && rules.spared == nullptr)
      cluster_.audit().note_late_restart();
    if (!env) cluster_.audit().note_broker_end();
    machine.process->exit(how);
  }
  world_.at(until, [this, &machine] { cluster_.start(machine); });
}

Machine& Storms::pick_machine() {
  const bool broker = !cluster_.brokers().empty() && !world_.one_in(3);
  const std::vector<Machine*>& machines = broker ? cluster_.brokers() : cluster_.envs();
  return *machines[world_.below(machines.size())];
}

}  // namespace askbus::simulation
