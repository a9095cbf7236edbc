#pragma once

#include <unistd.h>

#include "text.hpp"

namespace askbus::test {

/// A free port on a loopback address that hardly another test uses, so that it stays free while its owner restarts.
/// The numbers have one digit each: libzmq keeps a longer address on the heap, and ThreadSanitizer cannot see how that
/// is handed to the I/O thread.
inline std::string own_address() {
  const pid_t id = getpid();
  return concat("127.", 1 + (id / 100 % 9), ".", id / 10 % 10, ".", id % 10, ":0");
}

}  // namespace askbus::test
