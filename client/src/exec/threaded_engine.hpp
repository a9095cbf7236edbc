#pragma once

#include "exec/engine.hpp"

namespace askbus::detail {

/// The steady clock and real threads. `workers` of 0 means the cores available, and at least 2.
std::shared_ptr<Engine> make_threaded_engine(std::size_t workers, std::shared_ptr<IdleHook> idle_hook);

}  // namespace askbus::detail
