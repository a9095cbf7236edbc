#pragma once

#include <askbus/address.hpp>
#include <askbus/error.hpp>

#include <vector>

#include "wire/groups.hpp"

namespace askbus::detail {

using wire::GroupKind;

/// A member of a service, or an env with subscribers to a topic.
struct GroupMember {
  EnvId env;
  std::uint64_t id = 0;  ///< Of its listing.
  std::uint64_t ticket_uid = 0;
  std::string path = {};
  std::uint64_t uid = 0;
  GroupKind kind = GroupKind::service;
  std::string name = {};  ///< Of its group.

  using Key = std::tuple<std::uint64_t, std::uint64_t, std::string>;
  [[nodiscard]] Key key() const { return {env.incarnation, id, env.name}; }
};

/// The path of the endpoint whose life is that of a membership.
inline std::string ticket_name(std::uint64_t id) { return "member-" + std::to_string(id); }

/// What an env has its brokers keep: that it has joined a group, or follows one. The poll loop calls it.
class Listing {
 public:
  struct Request {
    std::uint64_t id = 0;
    GroupKind kind = GroupKind::service;
    std::string name;
    std::string cluster = {};
    std::optional<GroupMember> member = {};  ///< Without one, it follows.
  };

  explicit Listing(Request request) : request_(std::move(request)) {}
  virtual ~Listing() = default;
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;

  [[nodiscard]] const Request& request() const { return request_; }

  /// Some may have been listed before, and some may be gone.
  virtual void listed(const std::vector<GroupMember>& /*members*/) {}

  /// A broker's rules no longer let them be members.
  virtual void expelled(const std::vector<GroupMember>& /*members*/) {}

  /// The brokers have done what was asked, or have all refused. It comes again if they change their answer.
  virtual void settled(const std::optional<Error>& refusal) = 0;

  /// After each connect_timeout in which it has not been settled.
  virtual void unanswered(const Error& why) = 0;

 private:
  const Request request_;
};

}  // namespace askbus::detail
