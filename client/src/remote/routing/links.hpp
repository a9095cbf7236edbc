#pragma once

#include <askbus/options.hpp>

#include <map>
#include <unordered_map>

#include "ask/transport.hpp"

namespace askbus::detail {

/// An env's links and how each stands: those to brokers, those that it dialled to other envs, and those that came
/// in. It belongs to the poll loop.
class Links final : public BrokerLinks {
 public:
  /// Addresses are dialled with `dialler`.
  Links(DiallingDriver& dialler, const EnvOptions& options);

  [[nodiscard]] const Link* find(LinkId id) const override;

  /// The link to the env at `address`, which is dialled if there is none. Asking keeps it redialling.
  const Link& dial(const std::string& address, TimePoint now);

  void add_broker(LinkId id, const std::string& address);

  /// For the ticket's env. It is not yet up.
  void add_shortcut(LinkDriver& driver, LinkId id, ShortcutKind kind, const Ticket& ticket);

  /// Hangs up, and forgets it.
  void remove_shortcut(LinkId id);

  void came_up(LinkDriver& driver, LinkId id, const LinkInfo& far_end, TimePoint now);

  /// Returns the link as it was.
  Link went_down(LinkId id, const Error& why, bool on_purpose, TimePoint now);

  void hang_up_unwanted(TimePoint now);

  /// The links that are up and may lead to that incarnation. A shortcut comes first, then direct ones, and then
  /// brokers, in an order that both envs of a pair work out alike.
  [[nodiscard]] std::vector<LinkId> routes(std::uint64_t self, std::string_view name, std::uint64_t incarnation) const;

  [[nodiscard]] const std::vector<LinkId>& brokers() const override { return brokers_; }
  [[nodiscard]] std::vector<LinkId> brokers_up() const override;

  /// The incarnation of the one env of that name with a direct link, if there is exactly one.
  [[nodiscard]] std::optional<std::uint64_t> only_neighbour_named(std::string_view name) const;

  [[nodiscard]] std::string broker_trouble() const override;

  /// If every broker denies this env's key: what one of them said.
  [[nodiscard]] std::optional<Error> denial_by_brokers() const;

 private:
  void remove_neighbour(LinkId id, const Link& link);

  DiallingDriver& dialler_;
  const EnvOptions& options_;
  std::unordered_map<LinkId, Link> links_;
  std::vector<LinkId> brokers_;
  std::map<std::string, LinkId> dialled_;
  std::multimap<std::string, LinkId, std::less<>> neighbours_;  // Direct links that are up, by env name.
};

/// What a broker means by a Presence that forbids.
Error may_not_talk_to(std::string_view env);

}  // namespace askbus::detail
