#include "actor/watches.hpp"

namespace askbus::detail {

void Watches::watch(const RpcEndpointRef& target) {
  if (!target) throw Error(ErrorCode::invalid_argument, "cannot watch an empty ref");
  if (watched_.contains(target)) return;
  const auto watch = make_promise<std::string>(target.recipient(), {}, forever);
  watched_[target] = watch;
  // The report keeps its place behind the last mail from the target.
  watch->then_at_once(make_job([this, cell = cell_.share(), target, watch] {
    if (!watch->withdrawn()) cell->post_in_order(make_job([this, target, watch] { report(target, *watch); }));
  }));
  target.recipient()->signal(Signal::watch, watch);
}

void Watches::unwatch(const RpcEndpointRef& target) {
  if (const auto entry = watched_.extract(target)) entry.mapped()->cancel("unwatched");
}

void Watches::add_watcher(std::shared_ptr<ReplyChannel> watcher) {
  sweep_if_full(watchers_, [](const auto& each) { return each->withdrawn(); });
  watchers_.push_back(std::move(watcher));
}

void Watches::end(const std::string& stop_reason) {
  for (const auto& [target, watch] : std::exchange(watched_, {})) watch->cancel("the watcher has stopped");
  for (const auto& watcher : std::exchange(watchers_, {})) {
    if (!watcher->withdrawn()) fulfil(*watcher, stop_reason);
  }
}

void Watches::report(const RpcEndpointRef& target, Outcome<std::string>& watch) {
  const auto found = watched_.find(target);
  if (found == watched_.end() || found->second.get() != &watch) return;
  watched_.erase(found);
  Terminated terminated{.ref = target};
  if (Result<std::string> stop_reason = watch.result()) {
    terminated.text = std::move(stop_reason).value();
  } else {
    terminated.reason = ErrorCode::unreachable;
    terminated.text = stop_reason.error().what();
  }
  cell_.receive(std::move(terminated));
}

}  // namespace askbus::detail
