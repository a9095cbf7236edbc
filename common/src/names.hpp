// The rules for names, and for the patterns that match them.
#pragma once

#include <cstdint>
#include <string_view>

namespace askbus {

/// Each throws invalid_argument unless `name` may be used.
void check_name(std::string_view what, std::string_view name, std::string_view reserved);
void check_endpoint_name(std::string_view name);
void check_env_name(std::string_view name);
void check_cluster_name(std::string_view name);
void check_name_pattern(std::string_view pattern);

/// A random number, never 0, that tells one run of an env or broker from every other.
std::uint64_t new_incarnation();

inline bool is_pattern(std::string_view path) { return path.find_first_of("*?") != std::string_view::npos; }

/// Whether the whole of `name` fits `pattern`, in which `*` is any run of characters and `?` is any one.
/// Both are at most max_name_length bytes. The time is linear in their lengths.
bool matches(std::string_view pattern, std::string_view name);

/// Removes the first segment from `path` ("/a/b" becomes "/b") and returns it.
std::string_view take_segment(std::string_view& path);

}  // namespace askbus
