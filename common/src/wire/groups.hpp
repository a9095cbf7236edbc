// The frames by which envs and a broker keep the directory of groups; docs/protocol.md is the reference.
#pragma once

#include <askbus/detail/buffer.hpp>

#include <cstdint>
#include <string_view>
#include <tuple>
#include <vector>

namespace askbus::wire {

/// Joins and follows that a broker keeps for one link.
inline constexpr std::size_t max_listings = 65'536;

enum class GroupKind : std::uint8_t {
  service,
  topic,
  envs,  ///< To follow it is to list, once, every env and every member of every group.
};

/// "service" or "topic".
std::string_view to_string(GroupKind kind);

/// Throws invalid_argument. Only a subscription may be a pattern.
void check_group_name(GroupKind kind, std::string_view name, bool joins);

/// An endpoint joins a service, or an env's subscribers join the topics that fit a pattern. The broker only spreads
/// the news: the membership lasts as long as the endpoint `/system/member-ID`, its ticket, which followers watch.
struct Join {
  std::uint64_t id = 0;  ///< Of the listing. An env never reuses one.
  GroupKind kind = GroupKind::service;
  std::string_view name;
  std::uint64_t ticket_uid = 0;
  std::string_view address;  ///< That the env advertises.
  std::string_view path;     ///< Of a service's member.
  std::uint64_t uid = 0;

  auto fields() { return std::tie(id, kind, name, ticket_uid, address, path, uid); }
};

/// Asks for the members of a group, and for those that join later.
struct Follow {
  std::uint64_t id = 0;
  GroupKind kind = GroupKind::service;
  std::string_view name;
  std::string_view cluster;  ///< Of a service.

  auto fields() { return std::tie(id, kind, name, cluster); }
};

/// Ends a join or a follow.
struct Withdraw {
  std::uint64_t id = 0;

  auto fields() { return std::tie(id); }
};

/// News for a follow. Members come after it.
struct Members {
  std::uint64_t id = 0;
  std::uint64_t number = 0;    ///< To be echoed in a Heard.
  std::uint64_t expelled = 0;  ///< 1 if these have lost their right to be members.

  auto fields() { return std::tie(id, number, expelled); }
};

struct Heard {
  std::uint64_t id = 0;
  std::uint64_t number = 0;

  auto fields() { return std::tie(id, number); }
};

/// Every follower has heard of a join, or a follow has its first list. With a code, the listing is refused.
struct Settled {
  std::uint64_t id = 0;
  std::string_view code;
  std::string_view text;

  auto fields() { return std::tie(id, code, text); }
};

/// A Join, and the env that it came from.
struct Member {
  std::string_view env;
  std::uint64_t incarnation = 0;
  Join join;

  auto fields() { return std::tuple_cat(std::tie(env, incarnation), join.fields()); }
};

/// Throws an Error unless it is safe to show, dial and post to.
void check(const Member& member);

void write_member(detail::Buffer& payload, Member member);

/// Checks each. They point into `payload`.
std::vector<Member> read_members(std::string_view payload);

}  // namespace askbus::wire
