// An event as one line, with no control character in it.
#pragma once

#include "tap/traffic.hpp"

namespace askbus::cli {

/// For programs: everything, as a JSON object.
std::string as_json(const Event& event);

/// For people: a long body is cut.
std::string as_text(const Event& event);

}  // namespace askbus::cli
