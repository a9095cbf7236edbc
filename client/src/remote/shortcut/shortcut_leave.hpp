#pragma once

#include <set>

#include "remote/outbound/peer.hpp"
#include "remote/routing/links.hpp"

namespace askbus::detail {

/// The brokers' leave for one shortcut. The broker that the session came from grants it, any that has both envs can
/// take it back, and one that is away takes nothing back. It belongs to the poll loop.
class ShortcutLeave {
 public:
  enum class Verdict : std::uint8_t { unchanged, granted, confirmed, withdrawn };

  /// Asks every broker that knows of shortcuts.
  ShortcutLeave(const Links& links, LinkId sponsor, const Peer& peer, std::string_view principal, std::uint64_t id)
      : links_(links), sponsor_(sponsor), wish_{id, peer.name(), peer.incarnation(), principal} {
    tell_all(Status::wanted);
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
  ~ShortcutLeave() { tell_all(Status::closed); }
  ShortcutLeave(const ShortcutLeave&) = delete;
  ShortcutLeave& operator=(const ShortcutLeave&) = delete;

  [[nodiscard]] LinkId sponsor() const { return sponsor_; }

  void ask_again() { tell_all(Status::wanted); }

  Verdict take(LinkId broker, const wire::Grant& answer) {
    if (answer.id != wish_.id) return Verdict::unchanged;
    if (answer.status == Status::granted) {
      return granted_by_.insert(broker).second && broker == sponsor_ ? Verdict::granted : Verdict::confirmed;
    }
    const bool has_lost_peer = answer.status == Status::absent && counts(broker);
    return answer.status == Status::refused || has_lost_peer ? Verdict::withdrawn : Verdict::unchanged;
  }

  /// A new link to a broker knows nothing of what was said on the last.
  Verdict on_broker_up(LinkId broker) {
    return tell(broker, Status::wanted) || !counts(broker) ? Verdict::unchanged : Verdict::withdrawn;
  }

  /// Whether it rests on that broker's word.
  [[nodiscard]] bool counts(LinkId broker) const { return broker == sponsor_ || granted_by_.contains(broker); }

 private:
  using Status = wire::Grant::Status;

  void tell_all(Status status) {
    for (const LinkId broker : links_.brokers_up()) tell(broker, status);
  }

  bool tell(LinkId broker, Status status) {
    if (!links_.find(broker)->far_end.has(wire::shortcuts)) return false;
    wish_.status = status;
    links_.send(broker, wish_);
    return true;
  }

  const Links& links_;
  const LinkId sponsor_;
  wire::Grant wish_;
  std::set<LinkId> granted_by_;
};

}  // namespace askbus::detail
