#pragma once

#include "actor/dispatcher.hpp"

namespace askbus::detail {

/// Starts `/system/inspect`, which answers Inspect.
void start_inspector(Dispatcher& dispatcher);

}  // namespace askbus::detail
