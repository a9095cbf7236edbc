#pragma once

#include "runtime/dispatcher.hpp"

namespace askbus::detail {

/// Takes an env down in order, on the system thread. It answers `terminated` within shutdown_timeout, and ends the
/// `/system` guardian last of all, which a blocked handler can put off for longer.
void start_shutdown(const Dispatcher::Guardians& guardians, std::shared_ptr<Cell> dead_letter_office,
                    std::shared_ptr<Pending> terminated);

/// The messages that are queued under `root`: after a shutdown, those behind handlers that are blocked.
std::size_t count_stuck_mail(const std::shared_ptr<Cell>& root);

/// Ends when `cell` has, or after `limit`.
Future<void> when_ended(const std::shared_ptr<Cell>& cell, Duration limit);

}  // namespace askbus::detail
