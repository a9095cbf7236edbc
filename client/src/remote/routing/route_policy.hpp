#pragma once

#include <set>

#include "remote/outbound/resolve_queue.hpp"
#include "remote/routing/links.hpp"
#include "remote/session/session.hpp"

namespace askbus::detail {

/// Tells one Session what links and brokers say of its peer, and while it has no route looks for one, or gives up.
/// It belongs to the poll loop.
class RoutePolicy {
 public:
  RoutePolicy(Session& session, Peer& peer, Links& links) : session_(session), peer_(peer), links_(links) {}

  /// The best first.
  [[nodiscard]] std::vector<LinkId> routes() const;

  void heard_on(LinkId route);
  void link_came_up(LinkId link, bool direct, TimePoint now);
  void link_went_down(LinkId link, bool direct, TimePoint now);

  /// The broker that has granted the shortcut, if any. The session goes back to that one, whose tap may be the cause.
  void set_way_back(std::optional<LinkId> broker) { way_back_ = broker; }
  void shortcut_closed(LinkId link, TimePoint now);

  void take_presence(LinkId broker, const wire::Presence& presence, TimePoint now);

  /// While the session has no route: dials the peer if that may help, and gives up on one that nobody has heard of.
  void look_for_peer(TimePoint now);

  /// The name means this peer until forget_names(), which comes with any doubt that the peer is there.
  void adopt(std::shared_ptr<UnresolvedEnv> unresolved, TimePoint now);
  void forget_names();

  /// Whether the peer's name with this address, which may be empty, is known to mean the peer.
  [[nodiscard]] bool answers_to(const std::string& address) const;

 private:
  [[nodiscard]] bool rests_on_a_broker() const;

  Session& session_;
  Peer& peer_;
  Links& links_;
  std::vector<std::shared_ptr<UnresolvedEnv>> unresolved_;
  std::set<std::string> found_at_;  // The addresses that have been resolved to the peer.
  std::vector<LinkId> heard_on_;
  std::optional<LinkId> way_back_;
  std::set<LinkId> denied_by_;  // Brokers that are sure that they do not have the peer.
  bool forbidden_ = false;      // By the rules of one of those.
  bool ever_heard_ = false;
  bool bounced_ = false;
  bool troubled_ = false;
};

}  // namespace askbus::detail
