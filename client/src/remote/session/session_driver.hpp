#pragma once

#include "remote/inbound/inbound_dispatcher.hpp"
#include "remote/outbound/remote_transport.hpp"
#include "remote/session/session_sender.hpp"
#include "remote/shortcut/shortcut.hpp"

namespace askbus::detail {

/// Joins one Session to its peer's outbox, to the inboxes and to the links, and settles what is left when it ends.
/// It belongs to the poll loop.
class SessionDriver final : Session::Wire {
 public:
  /// What all of an env's sessions share.
  struct Surroundings {
    Links& links;
    const Mounts& mounts;
    const Listeners& listeners;
    PieceJoiner::Budget& unfinished;
    Shortcut::Shared& shortcuts;
  };

  SessionDriver(std::shared_ptr<Peer> peer, const Surroundings& around, std::uint64_t token, TimePoint now);

  [[nodiscard]] const std::shared_ptr<Peer>& peer() const { return peer_; }
  [[nodiscard]] const Session& session() const { return session_; }
  RoutePolicy& routing() { return routing_; }

  /// Null until the session has opened.
  Shortcut* shortcut() { return shortcut_ ? &*shortcut_ : nullptr; }
  SessionFlusher& flusher() { return sender_.flusher(); }

  /// Returns false if the frame is for a session after this one, which has ended.
  bool receive(LinkId route, const wire::SessionHeader& header, std::string_view envelopes, TimePoint now);

  /// Sends what there is to send.
  void pump(TimePoint now);

  /// Whether pump() left a frame open that senders are still filling, and must be called again without waiting.
  [[nodiscard]] bool filling() const { return sender_.filling(); }

  /// Returns when to call it next.
  TimePoint tick(TimePoint now);

  void count_against(UsageCount& sessions) { counted_ = sessions.add(); }
  void link_silent(LinkId link, TimePoint since) { session_.link_silent(link, since); }
  void abort(const Error& why) { session_.abort(why); }

  /// Once it has ended: fails the asks, makes dead letters of the rest, and tells the endpoints.
  void settle();

 private:
  [[nodiscard]] std::vector<LinkId> routes() const override { return routing_.routes(); }
  [[nodiscard]] bool vouches(LinkId route) const override;
  [[nodiscard]] bool is_ring(LinkId route) const override;
  void transmit(LinkId route, wire::SessionHeader header, std::string_view envelopes,
                const wire::SharedSpan& shared) override;

  void opened(const wire::SessionHeader& header);
  void tell_liveness();
  void tell_route();

  std::shared_ptr<Peer> peer_;
  Runtime& runtime_ = peer_->runtime();
  const Surroundings& around_;
  Session session_;
  RoutePolicy routing_{session_, *peer_, around_.links};
  SessionSender sender_{session_, *peer_, around_.links};
  std::optional<InboundDispatcher> inbound_;  // Once the session has opened.
  std::optional<Shortcut> shortcut_;          // Likewise.
  std::optional<LinkId> told_route_;
  UsageCount::Use counted_;

  std::optional<Error> too_large_;

  TimePoint now_;
  TimePoint next_report_;
};

/// Fills in the names of the two envs, and of this one's key as `link` knows it.
void sign(wire::SessionHeader& header, const EnvId& self, const Link& link, std::string_view to,
          std::uint64_t to_incarnation);

}  // namespace askbus::detail
