#pragma once

#include <string>

#include "link.hpp"

namespace askbus::remote {

/// What an env's Exchange needs from sockets, or from a simulation of them. None of these calls back at once.
class Network {
 public:
  virtual ~Network() = default;

  /// Starts a link that redials until hang_up(). The far end must have this role.
  virtual LinkId dial(const std::string& address, wire::Role role) = 0;
  virtual void hang_up(LinkId link) = 0;

  /// Never blocks. A frame that cannot go is dropped.
  virtual void send(LinkId link, const wire::Header& header, std::string_view payload) = 0;
};

}  // namespace askbus::remote
