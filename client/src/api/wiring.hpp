#pragma once

#include "api/env_parts.hpp"
#include "api/ref_provider.hpp"
#include "files/file_transfers.hpp"
#include "remote/zmq/poll_loop.hpp"
#include "system/flushes.hpp"

namespace askbus::detail {

/// Builds an env's parts, plugs them into each other, and takes them down.
class Wiring {
 public:
  /// With no `parts`, it has real threads and sockets.
  Wiring(RpcEnv& env, EnvOptions options, const EnvParts* parts, std::shared_ptr<Executor> callbacks = nullptr);
  ~Wiring() { finish(); }
  Wiring(const Wiring&) = delete;
  Wiring& operator=(const Wiring&) = delete;

  /// Starts the poll loop, and `registered`, which waits for a broker if the options say so.
  void connect(const std::shared_ptr<Pending>& registered);
  void shutdown();

  /// Shuts down, and waits for the last endpoint and thread to end.
  void finish();

  std::shared_ptr<Runtime> runtime;
  std::string address;
  std::optional<Dispatcher> dispatcher;
  std::shared_ptr<RefProvider> refs;
  Outbound outbound;
  std::shared_ptr<Flushes> flushes = std::make_shared<Flushes>();
  std::optional<files::FileTransfers> files;
  std::shared_ptr<Pending> terminated;

 private:
  void start_system_endpoints(std::shared_ptr<Executor> callbacks);

  std::shared_ptr<const Interceptors> interceptors_;
  std::shared_ptr<Cell> dead_letters_;
  Future<void> ended_;
  std::unique_ptr<PollLoop> poll_loop_;
};

/// Not through the env's log, which may be locked, or be what the caller is in.
void print_to_stderr(const std::string& line);

}  // namespace askbus::detail
