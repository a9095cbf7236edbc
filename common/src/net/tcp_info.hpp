#pragma once

#include <askbus/time.hpp>

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace askbus::net {

/// When a TCP connection last received anything. libzmq tells nothing of a frame until all of it is there, which on a
/// slow link takes long.
inline Duration since_last_byte(int descriptor) {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return std::chrono::years(1);
  return std::chrono::milliseconds(info.tcpi_last_data_recv);
}

struct TcpCounts {
  std::uint64_t received = 0;  ///< Ever, whether or not they have been read.
  std::uint32_t unsent = 0;
};

inline std::optional<TcpCounts> tcp_counts(int descriptor) {
  // glibc's tcp_info ends before these fields, and the kernel's header cannot be included beside glibc's.
  struct {
    std::array<char, 128> earlier_fields;
    std::uint64_t bytes_received;
    std::uint32_t segs_out, segs_in, notsent_bytes, min_rtt;
  } info{};
  socklen_t size = sizeof info;
  if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 || size < sizeof info) return std::nullopt;
  return TcpCounts{.received = info.bytes_received, .unsent = info.notsent_bytes};
}

inline std::uint64_t bytes_unread(int descriptor) {
  int count = 0;
  return ioctl(descriptor, FIONREAD, &count) == 0 ? static_cast<std::uint64_t>(count) : 0;
}

/// The far end's IP address, for a log.
inline std::string peer_of(int descriptor) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  const bool known = getpeername(descriptor, address, &size) == 0 &&
                     getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) == 0;
  return known ? host.data() : "a peer";
}

}  // namespace askbus::net
