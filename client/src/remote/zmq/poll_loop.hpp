#pragma once

#include "remote/outbound/remote_recipient.hpp"
#include "remote/zmq/poll_lease.hpp"

namespace askbus::detail {

/// The thread that serves an env's sockets and its SessionManager, unless another has the PollLease. It runs no user
/// code, so a blocked handler cannot look like a dead process. It closes the sockets and ends when the transport is
/// closed.
class PollLoop {
 public:
  /// Binds, and tells `runtime` the address to advertise. Throws an Error with the cause.
  static std::unique_ptr<PollLoop> make(const std::shared_ptr<Runtime>& runtime, std::shared_ptr<const Mounts> mounts,
                                        std::shared_ptr<PollLease> lease);
  virtual ~PollLoop() = default;

  [[nodiscard]] virtual std::shared_ptr<Transport> transport() const = 0;

  /// The bound `host:port`, or nothing. Only before start().
  [[nodiscard]] virtual std::string address() const = 0;

  /// Starts the thread. `registered`, if any, is answered once a broker has taken the env, or fails with the cause.
  virtual void start(std::shared_ptr<Pending> registered) = 0;
};

}  // namespace askbus::detail
