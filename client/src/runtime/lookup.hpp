// Finding endpoints by URI. Other envs are asked through their `/system/lookup`.
#pragma once

#include <askbus/rpc_endpoint_ref.hpp>

namespace askbus::detail {

using Refs = std::vector<RpcEndpointRef>;

/// Something for a promise about `uri` to hold on to. Nothing is posted to it.
std::shared_ptr<Recipient> about(Runtime& runtime, const Uri& uri);

/// Ends without an error if that run of another env answers.
std::shared_ptr<Pending> reach(Runtime& runtime, const EnvId& env);

void start_lookup_endpoint(Cell& system);

Future<Refs> identify(Runtime& runtime, const Uri& uri, std::optional<Duration> timeout);

/// Fails with not_found unless the endpoint is there now.
Future<RpcEndpointRef> look_up(Runtime& runtime, const Uri& uri);

/// Looks again and again, for `timeout`.
Future<RpcEndpointRef> wait_for(Runtime& runtime, const Uri& uri, Duration timeout);

}  // namespace askbus::detail
