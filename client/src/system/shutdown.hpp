#pragma once

#include "actor/dispatcher.hpp"
#include "system/extension.hpp"

namespace askbus::detail {

/// Takes an env down in order, on the system thread. It answers `terminated` within shutdown_timeout, and ends the
/// `/system` guardian last of all, which a blocked handler can put off for longer.
void start_shutdown(Dispatcher& dispatcher, const Outbound& outbound, std::shared_ptr<Cell> dead_letters,
                    std::shared_ptr<Pending> terminated);

/// Ends when `cell` has, or after `limit`.
Future<void> when_ended(const std::shared_ptr<Cell>& cell, Duration limit);

}  // namespace askbus::detail
