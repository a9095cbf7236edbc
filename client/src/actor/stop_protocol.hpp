// How an endpoint is stopped and watched. Any thread may call these.
#pragma once

#include "actor/cell.hpp"

namespace askbus::detail {

/// Why it may not be stopped, if so.
std::optional<Error> denies_stop(const Cell& cell, bool from_another_env);

/// Asks no permission.
void stop(Cell& cell);

/// For a signal from this env, or one that denies_stop() has let through.
void obey(Cell& cell, Signal signal, const std::shared_ptr<ReplyChannel>& watcher);

/// From now on a stop in good order, of it or of an ancestor, waits for its Responders.
void drain_on_stop(Cell& cell);

}  // namespace askbus::detail
