#include "runtime/dispatcher.hpp"

#include <askbus/rpc_endpoint.hpp>

#include "names.hpp"
#include "runtime/cell.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {
namespace {

struct Plain : RpcEndpoint {};

bool fits(std::string_view segment, std::string_view name) {
  return is_pattern(segment) ? matches(segment, name) : segment == name;
}

/// A path from the wire has not been through Uri::parse, so it may still have a final slash.
bool has_segment(std::string_view rest) { return !rest.empty() && rest != "/"; }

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

Error no_match() { return {ErrorCode::not_found, "there is no such endpoint"}; }

Error several_matches(std::size_t count) {
  return {ErrorCode::invalid_argument,
          concat(count, " endpoints match, and an ask or a move-only message can go only to one. Use identify()")};
}

Error has_stopped(std::string_view epitaph) {
  return {ErrorCode::stopped, concat("the endpoint has stopped", epitaph.empty() ? "" : ": ", epitaph)};
}

std::unique_ptr<Factory> make_plain_endpoint() { return make_factory<Plain>(); }

Dispatcher::Guardians Dispatcher::make_guardians(const std::shared_ptr<Runtime>& runtime) {
  const auto make = [&](std::string path) {
    auto cell = std::make_shared<Cell>(runtime, nullptr, std::move(path), ++last_uid_, EndpointOptions(),
                                       make_plain_endpoint());
    cell->start(runtime->engine().system_thread());
    return cell;
  };
  Guardians guardians{.user = make("/user"), .system = make("/system")};
  user_ = guardians.user;
  system_ = guardians.system;
  return guardians;
}

std::shared_ptr<Cell> Dispatcher::spawn(Cell& parent, EndpointOptions options, std::unique_ptr<Factory> factory,
                                        std::shared_ptr<Executor> executor) {
  parent.family().expect(options.name);
  check(parent, options, *factory);
  Runtime& runtime = parent.runtime();
  const bool own_thread = options.own_thread;
  const bool hears_network = factory->endpoint_class().hears_network;
  std::string path(parent.path().size() + 1 + options.name.size(), '/');
  std::ranges::copy(parent.path(), path.begin());
  std::ranges::copy_backward(options.name, path.end());
  auto cell = std::make_shared<Cell>(parent.shared_runtime(), parent.shared_from_this(), std::move(path), ++last_uid_,
                                     std::move(options), std::move(factory));
  if (!executor) executor = own_thread ? runtime.engine().lend_thread() : runtime.engine().pool();
  try {
    if (hears_network) runtime.network_events().subscribe(cell);  // First: once it is a child, it must start.
    parent.family().add(cell);
  } catch (const Error&) {
    if (own_thread) runtime.engine().take_back(executor);
    throw;
  }
  cell->start(std::move(executor));
  return cell;
}

std::shared_ptr<Cell> Dispatcher::find(std::string_view path) const {
  const std::string_view top = take_segment(path);
  std::shared_ptr<Cell> cell;
  if (top == "user") cell = user_.lock();
  if (top == "system") cell = system_.lock();
  while (cell && has_segment(path)) cell = cell->family().find(take_segment(path));
  return cell;
}

std::vector<std::shared_ptr<Cell>> Dispatcher::match(std::string_view pattern) const {
  std::vector<std::shared_ptr<Cell>> found;
  const std::string_view top = take_segment(pattern);
  for (auto& guardian : {user_.lock(), system_.lock()}) {
    if (guardian && fits(top, guardian->name())) found.push_back(guardian);
  }
  while (!found.empty() && has_segment(pattern)) {
    const std::string_view segment = take_segment(pattern);
    for (const auto& parent : std::exchange(found, {})) {
      if (is_pattern(segment)) {
        std::ranges::copy_if(parent->family().all(), std::back_inserter(found),
                             [&](const auto& child) { return matches(segment, child->name()); });
      } else if (auto child = parent->family().find(segment)) {
        found.push_back(std::move(child));
      }
    }
  }
  std::ranges::sort(found, {}, &Cell::uid);
  return found;
}

}  // namespace askbus::detail
