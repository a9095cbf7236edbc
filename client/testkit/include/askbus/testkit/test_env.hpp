#pragma once

#include <askbus/rpc_env.hpp>

namespace askbus::testkit {

class ManualEngine;

/// An RpcEnv with no threads and no network, on a fake clock. Nothing happens until it is stepped, so a test takes
/// the same course every time and never sleeps.
///
/// Whatever would block steps it too: Future::get(), await_termination(), a Probe's expect(). They run what is ready,
/// and when nothing is, move the clock to the next timer.
class TestEnv : public RpcEnv {
 public:
  explicit TestEnv(EnvOptions options = {});

  /// Gives one endpoint one turn. Returns false if there was nothing to do.
  bool step();

  /// Steps until there is nothing to do. The clock stands still. With endless mail, use step().
  void run();

  /// Moves the clock on, running each timer at its time and all that follows from it.
  void advance(Duration time);

  [[nodiscard]] TimePoint now() const;

 private:
  TestEnv(EnvOptions options, std::shared_ptr<ManualEngine> engine);

  std::shared_ptr<ManualEngine> engine_;
  std::shared_ptr<void> stepped_here_;
};

}  // namespace askbus::testkit
