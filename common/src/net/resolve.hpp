#pragma once

#include <askbus/address.hpp>

#include <future>
#include <vector>

namespace askbus::net {

/// One IP address and port.
struct IpAddress {
  HostPort numeric;
  bool ipv6 = false;
  bool loopback = false;
  bool wildcard = false;

  [[nodiscard]] std::string for_zmq() const { return "tcp://" + numeric.to_string(); }
};

/// The IP addresses that `address` stands for, IPv4 first. It can take seconds, unless is_literal(). Throws
/// unreachable if there is none, and denied for one beyond loopback unless `anywhere`. `verb` words the error.
std::vector<IpAddress> resolve(const HostPort& address, bool anywhere, std::string_view verb);

/// The same, with a future that nobody need wait for: dropping it leaves a name server that hangs behind.
std::future<std::vector<IpAddress>> resolve_in_background(const HostPort& address, bool anywhere,
                                                          std::string_view verb);

bool is_literal(const HostPort& address);

}  // namespace askbus::net
