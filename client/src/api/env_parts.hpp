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

/// What an env needs to be a guest of an event loop, which must never wait for it.
struct Embedding {
  /// Runs the callbacks for dead letters, in place of the pool.
  std::shared_ptr<Executor> callbacks;
  /// Not yet started. It ends as the usual constructor would have.
  std::shared_ptr<Pending> registered;
};

}  // namespace askbus::detail
