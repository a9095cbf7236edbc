#include "net/cutter.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

namespace askbus::net {

Cutter::Cutter() : placeholder_(eventfd(0, EFD_CLOEXEC), "eventfd"), copy_(eventfd(0, EFD_CLOEXEC), "eventfd") {}

// The number may have been reused. But libzmq reports a disconnection before it closes, so a copy that was made while
// no report had come is a copy of the right connection.
bool Cutter::cut(int descriptor, How how, const std::function<bool()>& still_there) {
  if (!still_there()) return false;
  const bool copied = dup3(descriptor, copy_.get(), O_CLOEXEC) >= 0;
  const bool is_there = still_there();
  if (copied && is_there) {
    const sockaddr nowhere{.sa_family = AF_UNSPEC, .sa_data = {}};  // Connecting to it resets a TCP connection.
    const bool was_reset = how == How::reset && connect(copy_.get(), &nowhere, sizeof nowhere) == 0;
    if (!was_reset) shutdown(copy_.get(), SHUT_RDWR);
  }
  dup3(placeholder_.get(), copy_.get(), O_CLOEXEC);
  return is_there;
}

}  // namespace askbus::net
