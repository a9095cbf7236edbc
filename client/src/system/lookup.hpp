// Finding endpoints by URI. Other envs are asked through their `/system/lookup`.
#pragma once

#include <askbus/rpc_endpoint_ref.hpp>

#include <functional>

#include "actor/dispatcher.hpp"

namespace askbus::detail {

using Refs = std::vector<RpcEndpointRef>;

inline constexpr std::string_view identify_type = "askbus.Identify";
inline constexpr std::string_view lookup_path = "/system/lookup";

void start_lookup_endpoint(Dispatcher& dispatcher, std::shared_ptr<const Mounts> mounts);

/// What fits `pattern` in this env, and in the env of a lookup endpoint.
Refs identify_here(const Mounts& mounts, std::string_view pattern);
Future<Refs> identify_at(std::shared_ptr<Recipient> lookup, const std::string& pattern,
                         std::optional<Duration> timeout);

/// One way to find what is at a URI.
struct Query {
  Uri uri;
  std::function<Future<Refs>(std::optional<Duration> timeout)> identify;
  Error if_none;
};

/// Gives the first that is there now, or with a `limit` looks again and again.
Future<RpcEndpointRef> look_up(Runtime& runtime, Query query, std::optional<Duration> limit);

}  // namespace askbus::detail
