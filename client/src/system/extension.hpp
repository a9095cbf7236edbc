#pragma once

#include "ask/transport.hpp"
#include "exec/gate.hpp"

namespace askbus::detail {

/// A feature that keeps outgoing mail of its own, as a flush and a shutdown see it. Any thread may call it.
class Extension {
 public:
  virtual ~Extension() = default;

  /// Other envs are to send it no more.
  virtual void begin_shutdown() = 0;

  /// Holds the gate until all that has been posted so far is with the transport for good, or given up.
  virtual void flush(const Gate::Holder& gate) = 0;

  /// Gives up what still waits, and lets go of all that keeps the env's remains alive.
  virtual void close() = 0;
};

/// The ways by which mail leaves an env.
struct Outbound {
  std::vector<Extension*> extensions;
  std::shared_ptr<Transport> transport;  ///< Null if the env has no network.

  void flush_extensions(std::function<void()> then) const {
    Gate gate;
    for (Extension* const extension : extensions) extension->flush(gate.hold());
    gate.close(std::move(then));
  }
};

}  // namespace askbus::detail
