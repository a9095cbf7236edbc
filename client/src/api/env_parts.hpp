#pragma once

#include "ask/mount.hpp"
#include "ask/transport.hpp"
#include "exec/engine.hpp"

namespace askbus::detail {

/// What an RpcEnv is put together from, in place of threads and sockets.
struct EnvParts {
  std::shared_ptr<Engine> engine;

  /// Without it the env can reach no other.
  std::function<std::shared_ptr<Transport>(const std::shared_ptr<Runtime>&, std::shared_ptr<const Mounts>)>
      make_transport = {};

  /// Given, so that a simulation can be replayed. 0 means a random one.
  std::uint64_t incarnation = 0;
};

}  // namespace askbus::detail
