#include "wire/groups.hpp"

#include <askbus/address.hpp>

#include "names.hpp"
#include "text.hpp"
#include "wire/fields.hpp"

namespace askbus::wire {

std::string_view to_string(GroupKind kind) { return kind == GroupKind::service ? "service" : "topic"; }

void check_group_name(GroupKind kind, std::string_view name, bool joins) {
  if (kind == GroupKind::service) return check_service_name(name);
  if (kind == GroupKind::topic) return joins ? check_topic_pattern(name) : check_topic_name(name);
  throw Error(ErrorCode::invalid_argument, "a group is a service or a topic");
}

void check(const Member& member) {
  const Join& join = member.join;
  check_env_name(member.env);
  check_group_name(join.kind, join.name, true);
  if (!join.address.empty()) HostPort::parse(join.address);
  const bool names_one = join.kind == GroupKind::topic
                             ? join.path.empty()
                             : join.uid != 0 && !is_pattern(join.path) && Uri::parse(join.path).path == join.path;
  if (!names_one || member.incarnation == 0 || join.ticket_uid == 0) {
    throw Error(ErrorCode::invalid_argument, "a member needs a ticket, and in a service one endpoint");
  }
}

void write_member(detail::Buffer& payload, Member member) {
  detail::Writer out(payload);
  write_struct(out, member);
}

std::vector<Member> read_members(std::string_view payload) {
  std::vector<Member> members;
  for (detail::Reader in(payload); !in.at_end();) {
    Member& member = members.emplace_back();
    read_struct(in, in.array(), member);
    member.join.kind == GroupKind::envs ? check_env_name(member.env) : check(member);
  }
  return members;
}

}  // namespace askbus::wire
