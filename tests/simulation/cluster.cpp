#include "cluster.hpp"

#include "broker_process.hpp"

namespace askbus::simulation {

Cluster::Cluster(World& world, Tamper tamper, Traffic traffic, Shortcuts shortcuts)
    : world_(world),
      has_groups_(traffic == Traffic::groups),
      has_streams_(traffic == Traffic::streams),
      has_shortcuts_(shortcuts == Shortcuts::on),
      network_(world, std::move(tamper), traffic == Traffic::heavy || (has_streams_ && world.one_in(3))) {
  std::vector<std::string> addresses;
  for (int left = world.one_of({has_groups_ ? 1 : 0, 1, 1, 2, 2, 3}); left > 0; --left) {
    brokers_.push_back(&network_.add_machine(concat("broker", brokers_.size() + 1)));
    addresses.push_back(brokers_.back()->address());
  }
  const std::array names{"ada", "bob", "cyd", "dan"};
  for (const char* name : std::span(names).first(world.one_of<std::size_t>({2, 2, 2, 3, 3, 4}))) {
    Machine& machine = *envs_.emplace_back(&network_.add_machine(name));
    if (has_shortcuts_) machine.host = world.below(2);
    EnvOptions& options = options_[name] = {.name = name, .shortcuts = has_shortcuts_};
    const bool first = envs_.size() == 1;  // Anybody can reach it.
    if (first || !world.one_in(6)) options.brokers = addresses;
    if (first ? addresses.empty() || world.one_in(2) : world.one_in(2)) options.listen = machine.address();
    options.connect_in_background = true;
    if (options.brokers.empty()) options_.at(names[0]).listen = envs_.front()->address();
    options.inbox_limit = {.messages = world.one_of<std::size_t>({1, 4, 32, 10'000}), .bytes = 256 * kib};
  }
  for (Machine* machine : brokers_) start(*machine);
  for (Machine* machine : envs_) start(*machine);
}

Cluster::~Cluster() {
  for (const auto& machines : {envs_, brokers_}) {
    for (const Machine* machine : machines) {
      if (machine->process) machine->process->exit(Process::Exit::power_cut);
    }
  }
}

Machine& Cluster::env_named(std::string_view name) const { return **std::ranges::find(envs_, name, &Machine::name); }

std::size_t Cluster::members_of(std::string_view service) const {
  std::size_t count = 0;
  for (const Machine* env : envs_) {
    const GroupProgram* const groups = env->process ? application_on(*env).groups() : nullptr;
    count += groups != nullptr ? groups->members_of(service) : 0;
  }
  return count;
}

void Cluster::start(Machine& machine) {
  if (machine.process) return;
  if (is_env(machine)) {
    const EnvOptions& options = options_.at(machine.name);
    machine.process = std::make_shared<Application>(*this, machine, options);
    world_.trace(machine.name, " has ", options.brokers.size(), " brokers and an inbox limit of ",
                 options.inbox_limit.messages, options.listen.empty() ? "" : ", and listens");
  } else {
    machine.process = std::make_shared<BrokerProcess>(network_, machine, has_shortcuts_ && !world_.one_in(3));
  }
  machine.process->post([] {});
}

void Cluster::in_env(const Machine& env, std::function<void(Application&)> job) {
  if (env.process) env.process->post([&application = application_on(env), job = std::move(job)] { job(application); });
}

std::vector<Form> Cluster::forms(const Machine& from, const Machine& to) const {
  std::vector<Form> forms;
  if (&from == &to) return forms;
  if (uses_brokers(from) && uses_brokers(to)) forms.push_back(Form::by_name);
  if (!options_.at(to.name).listen.empty()) forms.push_back(Form::by_address);
  if (!forms.empty()) forms.push_back(Form::by_ref);
  return forms;
}

std::optional<Letter> Cluster::pick_target(const Machine& from, std::string_view endpoint) {
  const Machine* to = &from;
  while (to == &from) to = envs_[world_.below(envs_.size())];
  const std::vector<Form> ways = forms(from, *to);
  if (ways.empty()) return std::nullopt;
  return Letter{.stream = {.to = to->name, .endpoint = std::string(endpoint)}, .form = ways[world_.below(ways.size())]};
}

}  // namespace askbus::simulation
