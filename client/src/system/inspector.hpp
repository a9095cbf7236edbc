#pragma once

#include "actor/dispatcher.hpp"

namespace askbus::detail {

/// Starts `/system/inspect`, which answers Inspect.
/// `add_more` fills in what features know.
void start_inspector(Dispatcher& dispatcher, std::function<void(Inspection&)> add_more);

}  // namespace askbus::detail
