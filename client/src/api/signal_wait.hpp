#pragma once

#include <askbus/detail/pending.hpp>

namespace askbus::detail {

/// Blocks until SIGINT or SIGTERM comes, to any thread, or until `other` ends. Returns whether it was a signal. The
/// two signals then have the actions that they had before. Several threads may wait at once, and all are woken.
bool wait_for_signal(Pending& other);

}  // namespace askbus::detail
