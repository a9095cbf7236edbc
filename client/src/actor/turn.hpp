#pragma once

#include "actor/lifecycle.hpp"

namespace askbus::detail {

/// Runs one bounded turn of an endpoint's signals, callbacks and mail.
void run_turn(Cell& cell, Lifecycle& life);

}  // namespace askbus::detail
