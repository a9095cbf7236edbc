#pragma once

#include <sys/epoll.h>
#include <sys/syscall.h>

#include <cstdint>

#include "net/descriptor.hpp"

namespace askbus::net {

/// Not libc's epoll_ctl, which ThreadSanitizer counts as a use of the descriptor. It does not see libzmq close its
/// own, so it would take the closing of the next file with that number for a race. Sets errno if it returns false.
inline bool epoll_control(const Descriptor& epoll, int operation, int descriptor, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.fd = descriptor}};
  return syscall(SYS_epoll_ctl, epoll.get(), operation, descriptor, &event) == 0;
}

}  // namespace askbus::net
