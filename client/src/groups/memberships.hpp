#pragma once

#include <set>

#include "groups/pools/pool_mount.hpp"
#include "groups/service.hpp"
#include "groups/topic_mount.hpp"

namespace askbus::detail {

/// The services that this env's endpoints have joined and the topics that they subscribe to. Each membership has a
/// ticket, an endpoint for other envs to watch; the subscribers to one pattern share one. Any thread may call it.
class Memberships : public std::enable_shared_from_this<Memberships> {
 public:
  /// The services of that name that this env posts to, in any cluster.
  using FindServices = std::function<std::vector<std::shared_ptr<Service>>(std::string_view name)>;

  struct Terms {
    std::size_t max_in_flight = 0;
    bool drops_oldest = false;

    bool operator==(const Terms&) const = default;
  };

  /// It uses these only while some endpoint has yet to end.
  Memberships(Registrar& registrar, Dispatcher& dispatcher, TopicMount& topics, PoolMount& pools,
              FindServices services_named)
      : registrar_(registrar),
        dispatcher_(dispatcher),
        topics_(topics),
        pools_(pools),
        services_named_(std::move(services_named)) {}

  /// It lasts until leave(), or until the endpoint has ended. Throws invalid_argument or overloaded.
  Future<void> join(Cell& endpoint, GroupKind kind, std::string_view name, Terms terms);
  void leave(std::uint64_t uid, GroupKind kind, std::string_view name);

  /// Adds the members that it has in this env.
  void introduce(Service& service);

  /// Other envs are to send no more. Within this one, the memberships last.
  void withdraw_all();

 private:
  class Ticket;

  using GroupName = std::pair<GroupKind, std::string>;
  using TicketKey =
      std::pair<GroupName, std::uint64_t>;  // With the member's uid, or for a topic whether they drop the oldest.

  struct Holder {
    std::map<GroupName, Terms> groups;
    std::map<bool, std::shared_ptr<Subscriber>> subscribers;  ///< By whether it drops the oldest.
  };

  static TicketKey key_of(const GroupName& group, std::uint64_t uid, Terms terms);
  std::shared_ptr<Ticket> issue(const Cell& endpoint, const GroupName& group, Terms terms);
  void leave_services(std::uint64_t uid);
  void leave_all(std::uint64_t uid);
  void revoke(const Ticket& ticket);

  Registrar& registrar_;
  Runtime& runtime_ = *registrar_.runtime;
  Dispatcher& dispatcher_;
  TopicMount& topics_;
  PoolMount& pools_;
  const FindServices services_named_;

  std::recursive_mutex mutex_;  // Guards the rest. Whoever hears of a change at once may call back.
  std::map<TicketKey, std::shared_ptr<Ticket>> tickets_;
  std::map<std::uint64_t, Holder> holders_;
  bool withdrawn_ = false;
};

}  // namespace askbus::detail
