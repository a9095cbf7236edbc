#include <askbus/testkit/test_env.hpp>

#include "api/env_parts.hpp"
#include "exec/stepped_engine.hpp"
#include "manual_engine.hpp"
#include "settings.hpp"

namespace askbus::testkit {
namespace {

EnvOptions without_network(EnvOptions options) {
  check_setting(options.listen.empty() && options.brokers.empty(), "a TestEnv's listen and brokers", "empty");
  return options;
}

}  // namespace

TestEnv::TestEnv(EnvOptions options) : TestEnv(without_network(std::move(options)), std::make_shared<ManualEngine>()) {}

TestEnv::TestEnv(EnvOptions options, std::shared_ptr<ManualEngine> engine)
    : RpcEnv(std::move(options), {.engine = engine}),
      engine_(std::move(engine)),
      stepped_here_(detail::step_on_this_thread(engine_)) {
  run();  // The system's own endpoints start, so that the first step() is a user's.
}

bool TestEnv::step() { return engine_->step(); }
void TestEnv::run() { advance({}); }

void TestEnv::advance(Duration time) {
  engine_->drive([] { return false; }, time);
}

TimePoint TestEnv::now() const { return engine_->now(); }

}  // namespace askbus::testkit
