#pragma once

#include <askbus/address.hpp>
#include <askbus/error.hpp>
#include <askbus/options.hpp>

#include <algorithm>
#include <vector>

#include "wire/groups.hpp"

namespace askbus::detail {

using wire::GroupKind;

/// A member of a service, or an env with subscribers to a topic.
struct GroupMember {
  EnvId env;
  std::uint64_t id = 0;  ///< Of its registration.
  std::uint64_t ticket_uid = 0;
  std::string path = {};
  std::uint64_t uid = 0;
  GroupKind kind = GroupKind::service;
  std::string name = {};  ///< Of its group.
  std::uint64_t features = 0;
  std::uint64_t joined_us = 0;
  std::uint64_t max_in_flight = 0;

  /// Its join may have completed as long ago as this, without this env having heard of it.
  TimePoint owed_since = never;

  using Key = std::tuple<std::uint64_t, std::uint64_t, std::string>;
  [[nodiscard]] Key key() const { return {env.incarnation, id, env.name}; }
};

/// Of the groups that an env follows, and of its memberships.
inline constexpr std::size_t most_registrations = wire::max_listings / 2;

/// The path of the endpoint whose life is that of a membership.
inline std::string ticket_name(std::uint64_t id) { return "member-" + std::to_string(id); }

/// How long an env trusts its lists of subscribers after a broker has confirmed them, and so how long a join waits for
/// an env that does not answer. It leaves the join time to complete within stall_timeout.
inline Duration lease_of(const EnvOptions& options) {
  using namespace std::chrono_literals;
  return std::clamp<Duration>(options.stall_timeout / 4 * 3, 100ms, 1500ms);
}

/// Publications that this env has given up, for the brokers to report to their subscriber.
struct Gap {
  EnvId env;  ///< With no name, all that subscribe to the topic.
  std::string topic;
  std::uint64_t count = 0;  ///< 0 if it is not known.
  std::uint64_t last_number = 0;
};

/// What an env has its brokers keep: that it has joined a group, or follows one. The poll loop calls it.
class Registration {
 public:
  struct Request {
    std::uint64_t id = 0;
    GroupKind kind = GroupKind::service;
    std::string name;
    std::string cluster = {};
    std::optional<GroupMember> member = {};  ///< Without one, it follows.
  };

  explicit Registration(Request request) : request_(std::move(request)) {}
  virtual ~Registration() = default;
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;

  [[nodiscard]] const Request& request() const { return request_; }

  /// Some may have been listed before, and some may be gone.
  virtual void listed(const std::vector<GroupMember>& /*members*/) {}

  /// A broker's rules no longer let them be members.
  virtual void expelled(const std::vector<GroupMember>& /*members*/) {}

  /// The brokers have done what was asked, or have all refused. It comes again if they change their answer.
  virtual void settled(const std::optional<Error>& refusal) = 0;

  /// A publisher may have had a list that lacked this join, since it completed.
  virtual void left_out() {}

  /// After each connect_timeout in which it has not been settled.
  virtual void unanswered(const Error& why) = 0;

 private:
  const Request request_;
};

}  // namespace askbus::detail
