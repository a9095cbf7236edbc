#pragma once

#include <askbus/broker.hpp>

namespace askbus::broker {

/// Reads a TOML file, in which paths start from the file's own directory. Throws invalid_argument, with the line.
BrokerOptions read_config(const std::string& path);

}  // namespace askbus::broker
