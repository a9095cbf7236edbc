#pragma once

#include <cstddef>
#include <string_view>

namespace askbus {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

inline constexpr std::string_view default_broker_address = "127.0.0.1:7450";
inline constexpr std::string_view default_cluster = "default";
inline constexpr std::size_t default_max_message_size = 16 * mib;

// Limits that no setting changes.
inline constexpr std::size_t largest_max_message_size = 1024 * mib;
inline constexpr std::size_t max_nesting = 64;       ///< Containers within containers, in a body.
inline constexpr std::size_t max_tree_depth = 64;    ///< Endpoints within endpoints, under /user.
inline constexpr std::size_t max_name_length = 255;  ///< Bytes in an env's, endpoint's or type's name.
inline constexpr std::size_t max_headers = 32;       ///< Of one message.
inline constexpr std::size_t max_header_name_length = 64;
inline constexpr std::size_t max_headers_size = 8 * kib;  ///< Of the names and values of one message's headers.
inline constexpr std::size_t max_streams_in_message = 64;
inline constexpr std::size_t max_path_length = (max_tree_depth + 1) * (max_name_length + 1);

/// Raises this process's soft limit on file descriptors to the hard one. A link that comes in takes one, a link that is
/// dialled takes four, and the usual soft limit is 1,024. The library itself never changes it.
void raise_descriptor_limit();

}  // namespace askbus
