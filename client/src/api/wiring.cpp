#include "api/wiring.hpp"

#include <cstdio>

#include "actor/endpoint_tree.hpp"
#include "cpu_budget.hpp"
#include "exec/threaded_engine.hpp"
#include "system/inspector.hpp"
#include "system/shutdown.hpp"

namespace askbus::detail {

void print_to_stderr(const std::string& line) { std::fputs(("askbus: " + line + "\n").c_str(), stderr); }

Wiring::Wiring(RpcEnv& env, EnvOptions options, const EnvParts* parts, std::shared_ptr<Executor> callbacks) {
  const auto mounts = std::make_shared<Mounts>();
  if (parts == nullptr) {
    const auto lease = std::make_shared<PollLease>();
    const CpuBudget cpu = CpuBudget::read();
    options.spin = options.spin && cpu.allows_spinning();
    const std::size_t workers = options.threads != 0 ? options.threads : std::max<std::size_t>(2, cpu.usable_cores());
    auto engine = make_threaded_engine(workers, options.spin ? lease : nullptr);
    runtime = std::make_shared<Runtime>(std::move(options), std::move(engine), 0);
    poll_loop_ = PollLoop::make(runtime, mounts, lease);
    outbound.transport = poll_loop_->transport();
    address = poll_loop_->address();
  } else {
    runtime = std::make_shared<Runtime>(std::move(options), parts->engine, parts->incarnation);
    if (parts->make_transport) outbound.transport = parts->make_transport(runtime, mounts);
    address = runtime->id().address;
  }

  interceptors_ = runtime->take_interceptors();
  dispatcher.emplace(runtime, env);
  mounts->add("", std::make_shared<EndpointTree>(dispatcher->user(), dispatcher->system()));
  if (outbound.transport) outbound.transport->add_listener(dispatcher->network_events());
  const auto groups = std::make_shared<Groups>(runtime, outbound.transport, *dispatcher, *mounts);
  outbound.extensions.push_back(groups.get());
  refs = std::make_shared<RefProvider>(runtime, mounts, outbound.transport, groups);
  refs->serve_binds();
  start_system_endpoints(std::move(callbacks));
}

void Wiring::start_system_endpoints(std::shared_ptr<Executor> callbacks) {
  for (const std::string_view type : {identify_type, Inspect::askbus_type_name(), drain_type, reserve_type,
                                      files::type_prefix, entities::type_prefix})
    runtime->dead_letters().exempt(type);
  dead_letters_ = dispatcher->spawn(*dispatcher->system(), {.name = "dead-letters"}, Dispatcher::plain_endpoint(),
                                    std::move(callbacks));
  runtime->dead_letters().run_callbacks_on(dead_letters_);
  start_lookup_endpoint(*dispatcher, refs->mounts);
  start_inspector(*dispatcher, [this](Inspection& seen) {
    seen.entities = refs->groups->entities()->describe();
    std::vector<Inspection::Flow> flows =
        outbound.transport ? outbound.transport->flows() : std::vector<Inspection::Flow>();
    refs->groups->add_flows(flows);
    flows.resize(std::min(flows.size(), Inspect::most_flows));
    seen.flows = std::move(flows);
  });
  files.emplace(dispatcher->system(),
                [this](std::string name, std::unique_ptr<Factory> factory, std::shared_ptr<Executor> executor) {
                  return RpcEndpointRef(dispatcher->spawn(*dispatcher->system(), {.name = std::move(name)},
                                                          std::move(factory), std::move(executor)));
                });
  terminated = make_promise(dispatcher->system(), {}, forever);
  ended_ = when_ended(dispatcher->system(), forever);
}

void Wiring::connect(const std::shared_ptr<Pending>& registered) {
  const bool waits = !runtime->options().brokers.empty() && !runtime->options().connect_in_background;
  Pending::start(registered, dispatcher->system(), concat("env ", quote(runtime->id().name)), forever);
  try {
    poll_loop_->start(waits ? registered : nullptr);
  } catch (...) {
    poll_loop_ = nullptr;  // Which closes the transport, so that the shutdown does not wait for that.
    throw;
  }
  if (!waits) registered->reply({});
}

void Wiring::shutdown() {
  if (runtime->begin_shutdown()) start_shutdown(*dispatcher, outbound, dead_letters_, terminated);
}

void Wiring::finish() {
  if (runtime->is_own_thread()) {
    print_to_stderr(
        "env " + quote(runtime->id().name) +
        " is being destroyed in one of its own handlers or callbacks, by its last owner or by exit(), and would wait "
        "for itself. Call shutdown() there, and destroy it on another thread");
    std::abort();
  }
  const Scoped blocking(this_thread().may_block, true);  // Another env's handler may own this one.
  shutdown();
  ended_.state()->wait(forever);
  poll_loop_ = nullptr;
  runtime->end();
}

}  // namespace askbus::detail
