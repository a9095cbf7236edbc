#pragma once

#include <askbus/time.hpp>

#include <netinet/in.h>
#include <netinet/tcp.h>

namespace askbus::net {

/// When a TCP connection last received anything. libzmq tells nothing of a frame until all of it is there, which on a
/// slow link takes long.
inline Duration since_last_byte(int descriptor) {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return std::chrono::years(1);
  return std::chrono::milliseconds(info.tcpi_last_data_recv);
}

}  // namespace askbus::net
