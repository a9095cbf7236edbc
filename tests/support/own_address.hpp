#pragma once

#include <unistd.h>

#include "text.hpp"

namespace askbus::test {

/// A free port on a loopback address that no other test uses, so that the port stays free while its owner restarts.
inline std::string own_address() {
  const pid_t id = getpid();
  return concat("127.", 1 + (id / 65536), ".", id / 256 % 256, ".", id % 256, ":0");
}

}  // namespace askbus::test
