#pragma once

#include <askbus/options.hpp>

#include <map>
#include <unordered_map>

#include "remote/network.hpp"

namespace askbus::remote {

/// An env's links and how each stands: those to brokers, those that it dialled to other envs, and those that came
/// in. It belongs to the poll loop.
class Links {
 public:
  struct Link {
    std::string address;  ///< Empty for one that came in.
    bool to_broker = false;
    bool up = false;
    LinkInfo far_end = {};
    std::optional<Error> failure = {};  ///< The latest, if it is down.
    TimePoint failed_at = {};
    TimePoint up_since = {};
    TimePoint wanted_until = {};  ///< After which one to an env is not dialled again.
  };

  Links(Network& network, const EnvOptions& options);

  Network& network() { return network_; }
  [[nodiscard]] const Link* find(LinkId id) const;

  /// The link to the env at `address`, which is dialled if there is none. Asking keeps it redialling.
  const Link& dial(const std::string& address, TimePoint now);

  void came_up(LinkId id, const LinkInfo& far_end, TimePoint now);

  /// Returns the link as it was.
  Link went_down(LinkId id, const Error& why, bool on_purpose, TimePoint now);

  void hang_up_unwanted(TimePoint now);

  /// The links that are up and may lead to that incarnation. Direct ones come first, and then brokers, in an order
  /// that both envs of a pair work out alike.
  [[nodiscard]] std::vector<LinkId> routes(std::uint64_t self, std::string_view name, std::uint64_t incarnation) const;

  [[nodiscard]] const std::vector<LinkId>& brokers() const { return brokers_; }
  [[nodiscard]] std::vector<LinkId> brokers_up() const;

  /// The incarnation of the one env of that name with a direct link, if there is exactly one.
  [[nodiscard]] std::optional<std::uint64_t> only_neighbour_named(std::string_view name) const;

  /// Why no broker is up, or nothing if one is.
  [[nodiscard]] std::string broker_trouble() const;

  /// If every broker denies this env's key: what one of them said.
  [[nodiscard]] std::optional<Error> denial_by_brokers() const;

 private:
  Network& network_;
  const EnvOptions& options_;
  std::unordered_map<LinkId, Link> links_;
  std::vector<LinkId> brokers_;
  std::map<std::string, LinkId> dialled_;
  std::multimap<std::string, LinkId, std::less<>> neighbours_;  // Direct links that are up, by env name.
};

/// What a broker means by a Presence that forbids.
Error may_not_talk_to(std::string_view env);

}  // namespace askbus::remote
