#pragma once

#include <askbus/rpc_endpoint_ref.hpp>

#include <map>
#include <set>

namespace askbus {

/// What an env's brokers know, at one moment.
struct Census {
  std::set<std::string> envs;
  std::map<std::string, std::set<RpcEndpointRef>> services;
  std::map<std::string, std::set<std::string>> topics;  ///< The envs that subscribe to each topic or pattern.
};

}  // namespace askbus
