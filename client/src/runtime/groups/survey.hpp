#pragma once

#include <askbus/census.hpp>

#include "runtime/recipient.hpp"

namespace askbus::detail {

/// Asks the brokers for all that they know, and merges their answers.
Future<Census> survey(Runtime& runtime);

}  // namespace askbus::detail
