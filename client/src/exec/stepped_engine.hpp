// A wait that belongs to no env, as for a Promise or a stream that a test has made, must still step that test's envs.
#pragma once

#include <memory>
#include <vector>

#include "exec/engine.hpp"

namespace askbus::detail {

inline std::vector<std::weak_ptr<Engine>>& stepped_engines() {
  thread_local std::vector<std::weak_ptr<Engine>> engines;
  std::erase_if(engines, [](const std::weak_ptr<Engine>& engine) { return engine.expired(); });
  return engines;
}

/// Has such waits of this thread drive `engine`, while the result is kept and no later one is.
[[nodiscard]] inline std::shared_ptr<Engine> step_on_this_thread(const std::shared_ptr<Engine>& engine) {
  std::shared_ptr<Engine> lease(std::make_shared<std::shared_ptr<Engine>>(engine), engine.get());
  stepped_engines().push_back(lease);
  return lease;
}

/// Null outside tests.
inline std::shared_ptr<Engine> stepped_engine() {
  const std::vector<std::weak_ptr<Engine>>& engines = stepped_engines();
  return engines.empty() ? nullptr : engines.back().lock();
}

}  // namespace askbus::detail
