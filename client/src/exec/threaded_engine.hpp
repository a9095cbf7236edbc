#pragma once

#include "exec/engine.hpp"

namespace askbus::detail {

/// The steady clock and real threads. With no `idle_hook`, none of them spins.
std::shared_ptr<Engine> make_threaded_engine(std::size_t workers, std::shared_ptr<IdleHook> idle_hook);

}  // namespace askbus::detail
