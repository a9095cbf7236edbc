// What callers and hosts of entities say to each other; docs/protocol.md is the reference.
#pragma once

#include <askbus/detail/block_pool.hpp>
#include <askbus/fields.hpp>

#include <optional>
#include <vector>

#include "hash.hpp"
#include "text.hpp"
#include "wire/envelope.hpp"

namespace askbus::detail::entities {

inline constexpr std::string_view mount_path = "/entities/";
/// A member of a service whose path begins so is a host of entities.
inline constexpr std::string_view host_path = "/system/entities-";
inline constexpr std::string_view type_prefix = "askbus.entities.";
inline constexpr std::size_t max_key_length = 255;
inline constexpr std::size_t most_shards = 4096;

/// Added to the token of a shard that has closed, it lets in the mail of the host's own entities. Never on the wire.
inline constexpr std::uint64_t draining = std::uint64_t{1} << 62U;

inline std::size_t shard_of(std::uint64_t key_hash, std::size_t shards) { return key_hash % shards; }

/// What one host serves.
struct Shards {
  std::uint64_t version = 0;
  std::vector<std::uint64_t> tokens;  ///< For each shard the fencing token that it is held under, or 0.
  std::string trouble;                ///< With its store.
  ASKBUS_FIELDS(version, tokens, trouble);
};

/// Answered once the host's version is another.
struct AskShards {
  std::uint64_t known = 0;
  using Reply = Shards;
  ASKBUS_MESSAGE("askbus.entities.AskShards", known);
};

/// Another host serves one of its shards. A host that cannot prove its lease then stops hoping for it.
struct Superseded {
  ASKBUS_MESSAGE("askbus.entities.Superseded");
};

using Path = std::basic_string<char, std::char_traits<char>, PoolAllocator<char>>;

/// Where a message for an entity goes. A host takes it only while it serves the shard under that token, and never
/// again once it has stopped. So what it turns away is always the end of what a caller has posted.
struct Route {
  static Route of(const wire::Route& route) {
    const std::string_view rest = route.target.substr(mount_path.size());
    const std::size_t slash = rest.find('/');
    return {
        .service = rest.substr(0, slash),
        .key = slash != std::string_view::npos ? std::optional(percent_decode(rest.substr(slash + 1))) : std::nullopt,
        .token = route.target_uid / 2,
        .is_send = route.target_uid % 2 == 1};
  }
  static Path path_of(std::string_view service, const std::optional<std::string>& key) {
    Path path;
    path.reserve(mount_path.size() + service.size() + (key ? key->size() + 1 : 0));
    path.append(mount_path).append(service);
    if (key) path.append("/").append(percent_encode(*key));
    return path;
  }
  static std::uint64_t uid_of(std::uint64_t token, bool is_send) { return (2 * token) + (is_send ? 1 : 0); }

  std::string_view service;
  std::optional<std::string> key;
  std::uint64_t token;
  bool is_send;  ///< It comes as an ask all the same, which is answered once its effect is stored.
};

/// With this code and `may_have_run` false, a caller tries again.
inline Error not_served_here() { return {ErrorCode::unreachable, "its key's shard is not served there any more"}; }

}  // namespace askbus::detail::entities
