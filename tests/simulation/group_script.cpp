#include "group_script.hpp"

namespace askbus::simulation {
namespace {

constexpr std::array topics{"a.1", "a.2", "b"};

}  // namespace

void GroupScript::start() {
  if (!cluster_.has_groups()) return;
  world_.run_until(world_.now() + EnvOptions().reconnect_grace + 200ms);
  for (const Machine* env : cluster_.envs()) {
    const GroupProgram* const program = Cluster::application_on(*env).groups();
    if (program != nullptr && !program->is_ready())
      cluster_.audit().fail(Promise::liveness, env->name, " is slow to join");
  }
}

void GroupScript::plan_traffic(TimePoint start, Duration span) {
  if (!cluster_.has_groups()) return;
  for (const Machine* env : cluster_.envs()) {
    for (auto left = world_.below(4); left > 0; --left)
      at(start + world_.up_to(span), *env, [this](GroupProgram& program) { act(program); });
  }
}

void GroupScript::plan_flood(TimePoint start, TimePoint end) {
  if (!cluster_.has_groups() || !world_.one_in(8)) return;
  const std::string topic = topics.at(world_.below(topics.size()));
  for (TimePoint time = start; time < std::min(end, start + 4s); time += 100ms)
    at(time, *cluster_.envs().back(), [topic](GroupProgram& program) { program.publish(topic, 120 * kib); });
}

void GroupScript::settle() {
  if (!cluster_.has_groups()) return;
  world_.run_until(world_.now() + (cluster_.audit().keeps_envs() ? 3s : 25s));
  check_books();
}

void GroupScript::try_in_a_calm() {
  if (!cluster_.has_groups()) return;
  for (const Machine* env : cluster_.envs()) {
    at(world_.now(), *env, [](GroupProgram& program) {
      program.list_members();
      for (const char* topic : topics) program.publish(topic);
    });
  }
  if (world_.one_in(16)) at(world_.now(), *cluster_.envs().front(), &GroupProgram::call_past_a_broken_member);
  world_.run_until(world_.now() + 1s);
  check_books();
}

void GroupScript::at(TimePoint time, const Machine& env, std::function<void(GroupProgram&)> job) {
  world_.at(time, [&env, job = std::move(job)] {
    Cluster::in_env(env, [job](Application& application) {
      if (GroupProgram* const program = application.groups()) job(*program);
    });
  });
}

void GroupScript::act(GroupProgram& program) {
  if (world_.one_in(6)) program.change_subscriptions();
  if (world_.one_in(6)) program.change_members();
  for (int left = world_.one_of({1, 1, 2, 5}); left > 0; --left)
    world_.one_in(2) ? program.publish(topics.at(world_.below(topics.size()))) : program.call_a_service();
}

void GroupScript::check_books() {
  cluster_.topic_audit().check_books();
  cluster_.service_audit().check_books();
}

}  // namespace askbus::simulation
