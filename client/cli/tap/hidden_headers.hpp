#pragma once

#include <askbus/detail/buffer.hpp>

namespace askbus::cli {

/// The same map with nil for each value, since any may be a secret, but for those of tracing.
detail::Buffer without_values(std::string_view headers);

}  // namespace askbus::cli
