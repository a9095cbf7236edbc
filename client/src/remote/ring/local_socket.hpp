// The Unix socket over which a ring is handed from one env to the other.
#pragma once

#include <cstdint>
#include <optional>

#include "net/descriptor.hpp"

namespace askbus::detail {

/// All of these never block, and throw std::system_error. The names are abstract, so none is left behind by a crash.
net::Descriptor listen_locally(std::uint64_t number);

/// Only to a process of the same user.
net::Descriptor connect_locally(std::uint64_t number);

/// Nothing if nobody is waiting, or if it was another user.
std::optional<net::Descriptor> accept_locally(const net::Descriptor& listener);

void send_file(const net::Descriptor& socket, std::uint64_t secret, const net::Descriptor& file);

/// Nothing if it has yet to come. Throws if it comes without the secret.
std::optional<net::Descriptor> receive_file(const net::Descriptor& socket, std::uint64_t secret);

}  // namespace askbus::detail
