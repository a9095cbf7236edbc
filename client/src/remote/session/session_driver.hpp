#pragma once

#include <set>

#include "exec/usage_count.hpp"
#include "remote/inbound/inbound_dispatcher.hpp"
#include "remote/outbound/remote_transport.hpp"
#include "remote/routing/route_policy.hpp"
#include "remote/session/session_flusher.hpp"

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
  };

  SessionDriver(std::shared_ptr<Peer> peer, const Surroundings& around, std::uint64_t token, TimePoint now);

  [[nodiscard]] const std::shared_ptr<Peer>& peer() const { return peer_; }
  [[nodiscard]] const Session& session() const { return session_; }
  RoutePolicy& routing() { return routing_; }
  SessionFlusher& flusher() { return flusher_; }

  /// Returns false if the frame is for a session after this one, which has ended.
  bool receive(LinkId route, const wire::SessionHeader& header, std::string_view envelopes, TimePoint now);

  /// Sends what there is to send.
  void pump(TimePoint now);

  /// Whether pump() left a frame open that senders are still filling, and must be called again without waiting.
  [[nodiscard]] bool filling() const { return filling_; }

  /// Returns when to call it next.
  TimePoint tick(TimePoint now);

  void count_against(UsageCount& sessions) { counted_ = sessions.add(); }
  void abort(const Error& why) { session_.abort(why); }

  /// Once it has ended: fails the asks, makes dead letters of the rest, and tells the endpoints.
  void settle();

 private:
  [[nodiscard]] std::vector<LinkId> routes() const override { return routing_.routes(); }
  void transmit(LinkId route, wire::SessionHeader header, std::string_view envelopes) override;

  void opened(const wire::SessionHeader& header);
  void send_control(wire::Envelope envelope);
  void flush_control();
  void send(Batch batch);
  void refuse_oversized(const Batch& batch, const Error& why);
  [[nodiscard]] std::size_t largest_body() const;

  void give_up(const Batch& batch, Outbox::Asks& asks, const Error& why) const;

  std::shared_ptr<Peer> peer_;
  Runtime& runtime_ = peer_->runtime();
  const Surroundings& around_;
  Session session_;
  RoutePolicy routing_{session_, *peer_, around_.links};
  SessionFlusher flusher_{session_, *peer_};
  std::optional<InboundDispatcher> inbound_;  // Once the session has opened.
  UsageCount::Use counted_;
  Batch control_;  // Goes ahead of the outbox.
  std::optional<Error> too_large_;
  std::uint64_t last_acknowledged_ = 0;
  TimePoint now_;
  TimePoint next_report_;
  bool filling_ = false;
};

/// Fills in the names of the two envs, and of this one's key as `link` knows it.
void sign(wire::SessionHeader& header, const EnvId& self, const Link& link, std::string_view to,
          std::uint64_t to_incarnation);

}  // namespace askbus::detail
