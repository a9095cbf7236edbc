#pragma once

#include <askbus/rpc_endpoint_ref.hpp>

#include <unordered_map>

#include "actor/cell.hpp"

namespace askbus::detail {

/// Whom one endpoint watches, and who watches it. A watch is an ask with no deadline, which is answered when its
/// target has ended. Only the endpoint's turn calls this.
class Watches {
 public:
  explicit Watches(Cell& cell) : cell_(cell) {}

  void watch(const RpcEndpointRef& target);
  void unwatch(const RpcEndpointRef& target);

  void add_watcher(std::shared_ptr<ReplyChannel> watcher);

  /// The endpoint has ended, for the reason in `stop_reason`.
  void end(const std::string& stop_reason);

 private:
  void report(const RpcEndpointRef& target, Outcome<std::string>& watch);

  Cell& cell_;
  std::unordered_map<RpcEndpointRef, std::shared_ptr<Pending>> watched_;
  std::vector<std::shared_ptr<ReplyChannel>> watchers_;
};

}  // namespace askbus::detail
