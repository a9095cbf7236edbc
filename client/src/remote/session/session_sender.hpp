#pragma once

#include "remote/routing/links.hpp"
#include "remote/session/session_flusher.hpp"

namespace askbus::detail {

/// The most that Outbox can pack for a peer with this limit. A frame that is larger holds one oversized message.
inline std::size_t largest_batch(std::size_t max_message_size) {
  return wire::max_frame_size(max_message_size) - wire::full_frame;
}

/// Moves a peer's outbox into its Session as the window allows, in frames of a size that suits the path.
/// It belongs to the poll loop.
class SessionSender {
 public:
  SessionSender(Session& session, Peer& peer, const Links& links) : session_(session), peer_(peer), links_(links) {}

  SessionFlusher& flusher() { return flusher_; }

  /// Returns how many envelopes it has taken from the outbox.
  std::size_t pump(TimePoint now);

  /// Whether pump() left a frame open that senders are still filling, and must be called again without waiting.
  [[nodiscard]] bool filling() const { return filling_; }

  /// Control envelopes go ahead of the outbox, and past the window.
  void send_control(wire::Envelope envelope, TimePoint now);
  void flush_control(TimePoint now);

  void hold(std::uint64_t id, bool holds) { interleaver_.hold(id, holds); }

  /// Once the session has ended: fails the asks, and makes dead letters of the rest.
  void settle(const Error& why, std::optional<TimePoint> heard);

 private:
  std::size_t take_from_outbox(TimePoint now);
  [[nodiscard]] bool wants_more() const;
  void tell_peer();
  void send_now(Batch batch, TimePoint now, bool more_follows);
  bool refuse_if_oversized(Batch& batch, TimePoint now);
  [[nodiscard]] Batch end_in_place_of(const wire::Envelope& item, FlowId flow, const Error& why) const;
  void give_up(const Batch& batch, Outbox::Asks& asks, const Error& why) const;
  [[nodiscard]] std::size_t frame_size() const;
  [[nodiscard]] std::size_t largest_body() const;
  [[nodiscard]] std::size_t wanted_bytes() const;

  Session& session_;
  Peer& peer_;
  const Links& links_;
  Interleaver interleaver_{peer_.in_flight()};
  SessionFlusher flusher_{session_, peer_, interleaver_};
  Batch control_;
  std::uint64_t frames_taken_ = peer_.frames_taken_and_started().first;
  std::optional<std::uint64_t> told_acknowledged_;
  bool told_congestion_ = false;
  bool filling_ = false;
};

}  // namespace askbus::detail
