#include "actor/dispatcher.hpp"

#include <askbus/rpc_endpoint.hpp>

#include "names.hpp"

namespace askbus::detail {
namespace {

struct PlainEndpoint : RpcEndpoint {};

void check(const Cell& parent, const EndpointOptions& options, const Factory& factory) {
  check_endpoint_name(options.name);
  const auto refuse = [&](const auto&... why) {
    throw Error(ErrorCode::invalid_argument, concat("cannot set up ", quote(options.name), ": ", why...));
  };
  if (static_cast<std::size_t>(std::ranges::count(parent.path(), '/')) > max_tree_depth) {
    refuse("endpoints nest at most ", max_tree_depth, " deep");
  }
  if (!options.supervision) return;
  if (options.supervision->all_for_one && parent.is_guardian())
    refuse("all_for_one is for children, not the top level");
  if (may_restart(*options.supervision) && !factory.can_rebuild()) {
    refuse(
        "its supervision restarts it, but its constructor arguments cannot be copied. Pass them in a std::shared_ptr");
  }
}

}  // namespace

Dispatcher::Dispatcher(const std::shared_ptr<Runtime>& runtime, RpcEnv& env)
    : host_{env}, user_(make_guardian(runtime, "/user")), system_(make_guardian(runtime, "/system")) {}

std::unique_ptr<Factory> Dispatcher::plain_endpoint() { return make_factory<PlainEndpoint>(); }

std::shared_ptr<Cell> Dispatcher::make_guardian(const std::shared_ptr<Runtime>& runtime, std::string path) {
  auto cell = std::make_shared<ActorCell>(runtime, host_, nullptr, std::move(path), ++last_uid_, Cell::Settings(),
                                          plain_endpoint(), nullptr);
  cell->start(runtime->engine().system_thread());
  return cell;
}

std::shared_ptr<ActorCell> Dispatcher::spawn_system(std::string name, std::unique_ptr<Factory> factory) {
  return spawn(*system_, {.name = std::move(name)}, std::move(factory), system_->runtime().engine().system_thread());
}

std::shared_ptr<ActorCell> Dispatcher::spawn(Cell& parent, EndpointOptions options, std::unique_ptr<Factory> factory,
                                             std::shared_ptr<Executor> executor) {
  parent.children.expect(options.name);
  check(parent, options, *factory);
  const bool hears_network = factory->endpoint_class().hears_network;
  std::string path(parent.path().size() + 1 + options.name.size(), '/');
  std::ranges::copy(parent.path(), path.begin());
  std::ranges::copy_backward(options.name, path.end());

  // Any parent but a guardian is spawning in its own turn.
  auto supervision = parent.is_guardian() ? nullptr : ActorCell::of(parent).children_supervision();
  if (options.supervision) supervision = std::make_shared<const Supervision>(std::move(*options.supervision));
  const Cell::Settings settings{options.reentrant, options.own_thread, options.allow_remote_stop,
                                supervision && supervision->all_for_one};
  auto cell = std::make_shared<ActorCell>(parent.shared_runtime(), host_, parent.share(), std::move(path), ++last_uid_,
                                          settings, std::move(factory), std::move(supervision));
  Engine& engine = parent.runtime().engine();
  if (!executor) executor = settings.own_thread ? engine.lend_thread() : engine.pool();
  try {
    if (hears_network) network_events_.subscribe(cell);  // First: once it is a child, it must start.
    parent.children.add(*cell);
  } catch (const Error&) {
    if (settings.own_thread) engine.take_back(executor);
    throw;
  }
  cell->start(std::move(executor));
  return cell;
}

}  // namespace askbus::detail
