#pragma once

#include <askbus/options.hpp>

#include <deque>
#include <optional>
#include <vector>

#include "remote/session/batch.hpp"
#include "remote/session/liveness.hpp"

namespace askbus::detail {

/// One session between two env incarnations: tokens, numbering, acknowledgement, resending, heartbeats and the
/// choice of route. It has no socket and no clock. docs/protocol.md gives its rules.
class Session {
 public:
  /// How soon a frame is acknowledged, if no other frame has carried the news by then.
  static constexpr Duration ack_delay = std::chrono::milliseconds(10);

  static constexpr Window::Tuning tuning{.initial = 4 * kib,
                                         .usual = wire::usual_window,
                                         .largest = wire::largest_window,
                                         .queueing = std::chrono::milliseconds(100)};

  class Wire {
   public:
    virtual ~Wire() = default;

    /// The links that may lead to the peer, the best first.
    [[nodiscard]] virtual std::vector<LinkId> routes() const = 0;

    /// Whether link_silent() will be called if the peer falls silent on that route.
    [[nodiscard]] virtual bool vouches(LinkId /*route*/) const { return false; }

    /// Whether it fails only with the peer, so that the witness of the route before it is as good.
    [[nodiscard]] virtual bool is_ring(LinkId /*route*/) const { return false; }

    /// `header` lacks the names of the two envs. `shared` comes after `envelopes`.
    virtual void transmit(LinkId route, wire::SessionHeader header, std::string_view envelopes,
                          const wire::SharedSpan& shared) = 0;
  };

  enum class Heard : std::uint8_t {
    nothing_new,
    envelopes,    ///< The next in order: put them in inboxes, send what that gives rise to, and then acknowledge().
    new_session,  ///< The peer has forgotten this session, which has ended. The frame opens another.
  };

  /// `token` must be greater than that of every earlier session of this env.
  Session(Wire& wire, const EnvOptions& options, InFlight& in_flight, std::uint64_t token, TimePoint now);

  /// This side has something to say, so it opens the session rather than wait for the peer.
  void open(TimePoint now);

  Heard receive(LinkId route, const wire::SessionHeader& header, std::size_t payload_size, TimePoint now);

  /// Only while is_open(). Past the window too: keeping to that is up to the caller. With `more_follows`, the last
  /// frame that was received is not yet acknowledged, because not all that it gave rise to has been sent.
  void send(Batch batch, TimePoint now, bool more_follows = false);
  [[nodiscard]] bool may_send() const { return is_open() && route_ && !leaving_; }
  [[nodiscard]] bool has_room() const { return may_send() && unacknowledged_bytes_ < window(); }

  [[nodiscard]] std::size_t window() const { return std::min(window_.size(), ceiling_); }
  [[nodiscard]] const Window& path() const { return window_; }
  void set_ceiling(std::size_t bytes) { ceiling_ = bytes; }

  /// Sends an acknowledgement, if one is due.
  void acknowledge(TimePoint now);

  /// Asks the peer for one.
  void urge(TimePoint now);

  /// Returns when to call it next.
  TimePoint tick(TimePoint now);

  void route_lost(LinkId route, TimePoint now);

  /// On purpose, so the next best is likely to work.
  void route_closed(LinkId route, TimePoint now);
  void route_gained(LinkId route, TimePoint now);

  /// That link no longer shows that the peer lives, and last did at `since`.
  void link_silent(LinkId route, TimePoint since) { liveness_.lose_witness(route, since); }
  void want_heartbeats(bool wants, TimePoint now);

  /// The peer's own connection on `route` has closed. It has the reconnect grace to be heard from, on any route.
  void peer_closed(LinkId route, TimePoint now);
  void start_grace(TimePoint now);

  /// Accepts no more envelopes, so that there comes an end to what must be answered.
  void stop_accepting() { accepting_ = false; }

  /// Says goodbye, and accepts nothing more.
  void leave(TimePoint now);

  /// Ends it from this side, and tells the peer if that can be done at once.
  void abort(const Error& why);

  [[nodiscard]] bool is_open() const { return peer_token_ != 0 && !ending_; }
  [[nodiscard]] bool has_ended() const { return ending_.has_value(); }
  [[nodiscard]] bool has_opened() const { return peer_token_ != 0; }
  [[nodiscard]] std::optional<LinkId> route() const { return route_; }
  [[nodiscard]] bool in_contact() const { return is_open() && route_ && grace_ends_ == never; }
  /// Whether it has opened, or the peer has just asked for that.
  [[nodiscard]] bool peer_is_opening(TimePoint now) const { return has_opened() || now < invitation_ends_; }

  [[nodiscard]] bool searching() const { return next_probe_ != never; }
  [[nodiscard]] TimePoint searching_since() const { return searching_since_; }
  [[nodiscard]] std::size_t peer_max_message_size() const { return peer_max_message_size_; }

  [[nodiscard]] std::uint64_t last_sent() const { return acknowledged_ + unacknowledged_.size(); }
  [[nodiscard]] std::uint64_t frames() const { return last_sent() + received_; }
  [[nodiscard]] std::size_t unacknowledged_bytes() const { return unacknowledged_bytes_; }

  /// The frames up to this one are acknowledged, and whatever the peer said on accepting them has been heard.
  [[nodiscard]] std::uint64_t acknowledged() const { return acknowledged_; }

  /// Of the frames that have been acknowledged since the last call.
  Receipts take_receipts() { return std::exchange(accepted_, {}); }
  [[nodiscard]] Importance unacknowledged_importance() const;
  [[nodiscard]] bool peer_has_left() const { return peer_has_left_; }
  [[nodiscard]] bool peer_has(wire::Feature feature) const { return wire::has(peer_features_, feature); }
  /// The largest that it has had.
  [[nodiscard]] std::size_t peer_window() const { return peer_window_; }
  [[nodiscard]] const Liveness& liveness() const { return liveness_; }

  /// Nothing is due until something happens, or for a long time.
  [[nodiscard]] bool rests() const { return !awaits_frames() && liveness_.peer_is_quiet() && ack_due_ == never; }

  /// Why it has ended, or null. Its may_have_run() is about the frames that are left.
  [[nodiscard]] const Error* ending() const { return ending_ ? &*ending_ : nullptr; }
  std::vector<Batch> take_unacknowledged();

  /// What answers a frame of a session that is not there.
  static wire::SessionHeader reset_for(const wire::SessionHeader& stale);

 private:
  using Header = wire::SessionHeader;

  struct Sent {
    Batch batch;
    std::uint64_t ack;  ///< As first sent. A later one could overtake what the peer must hear before it.
    std::optional<Window::Sample> sample;  ///< None once it has been resent: either copy may be acknowledged.
  };

  Heard receive_open(LinkId route, const Header& header, TimePoint now);
  bool belongs(LinkId route, const Header& header);
  void take_ack(const Header& header, bool in_order, TimePoint now);
  void take_extras(const Header& header);
  void take_route(LinkId route, TimePoint now);
  [[nodiscard]] bool may_be_witness(LinkId route) const;
  bool take_sequence(const Header& header, std::size_t payload_size, TimePoint now);
  void take_flags(LinkId route, const Header& header, TimePoint now);

  [[nodiscard]] bool awaits_frames() const;
  [[nodiscard]] TimePoint doubt() const;
  [[nodiscard]] TimePoint next_beat() const;
  [[nodiscard]] bool wants_prompt_ack() const;
  void check_expiry(TimePoint now);
  void search(TimePoint now, bool everywhere);
  void resend(TimePoint now);
  void transmit(LinkId route, const Header& header, std::string_view envelopes, const wire::SharedSpan& shared);
  void signal(LinkId route, std::uint64_t flags);
  void signal_on_route(std::uint64_t flags, TimePoint now);
  [[nodiscard]] Header header(std::uint64_t flags) const;
  [[nodiscard]] Duration probe_interval() const;

  Wire& wire_;
  const EnvOptions& options_;
  InFlight& in_flight_;
  const std::uint64_t token_;
  std::uint64_t peer_token_ = 0;
  std::size_t peer_max_message_size_ = 0;
  std::uint64_t peer_features_ = 0;
  std::size_t peer_window_ = wire::usual_window;
  Duration peer_heartbeat_ = forever;
  bool opening_ = false;
  bool accepting_ = true;
  bool leaving_ = false;
  bool peer_has_left_ = false;
  std::optional<Error> ending_;

  std::optional<LinkId> route_;  // None while a search is on.
  bool probed_everywhere_ = false;
  TimePoint searching_since_;
  TimePoint next_probe_ = never;

  Window window_{tuning};
  std::optional<LinkId> measured_;  // The route that the window is for.
  std::size_t ceiling_ = wire::largest_window;
  std::deque<Sent> unacknowledged_;
  std::size_t unacknowledged_bytes_ = 0;
  std::size_t bytes_since_urge_ = 0;

  std::uint64_t acknowledged_ = 0;
  Receipts accepted_;

  std::uint64_t received_ = 0;
  std::size_t bytes_to_acknowledge_ = 0;
  TimePoint next_gap_report_;
  TimePoint ack_due_ = never;

  TimePoint invitation_ends_;
  Liveness liveness_;
  TimePoint awaiting_since_;
  TimePoint spoke_;
  TimePoint grace_ends_ = never;
  TimePoint leave_by_ = never;
};

}  // namespace askbus::detail
