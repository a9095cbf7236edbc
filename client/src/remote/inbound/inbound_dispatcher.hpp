#pragma once

#include "ask/mount.hpp"
#include "exec/work_batch.hpp"
#include "remote/inbound/inbound_asks.hpp"
#include "remote/inbound/inbound_throttle.hpp"
#include "remote/inbound/piece_joiner.hpp"
#include "remote/inbound/stream_imports.hpp"

namespace askbus::detail {

/// Takes the envelopes of one session to where they belong: inboxes, pending asks, pauses. It decodes no body of a
/// user's and runs no user code. It belongs to the poll loop.
class InboundDispatcher {
 public:
  /// What it needs of the sending side of its session.
  struct WayBack {
    /// Sends an envelope ahead of the outbox, so that it gets there before the acknowledgement does.
    InboundThrottle::SendControl send_control;
    std::function<void(std::uint64_t id, bool holds)> hold;
    std::function<void(std::string_view body)> take_invitation;
  };

  InboundDispatcher(const std::shared_ptr<Peer>& peer, EnvId env, std::string_view principal, const Mounts& mounts,
                    PieceJoiner::Budget& budget, const WayBack& way_back);
  ~InboundDispatcher();
  InboundDispatcher(const InboundDispatcher&) = delete;
  InboundDispatcher& operator=(const InboundDispatcher&) = delete;

  /// Throws bad_message if the envelopes are malformed, or what PieceJoiner does.
  void take(std::string_view envelopes, TimePoint now) {
    const WorkBatch batch(*pool_);
    take(envelopes, nullptr, now);
    asks_->end_frame();
  }

  /// The session has ended.
  void end_streams(const Error& why) { streams_->end_all(why); }

  /// The most that the peer may have in flight.
  void set_window(std::size_t bytes) { window_ = bytes; }

  /// Tells the peer what it may send again.
  void review() {
    throttle_.review(false);
    joiner_.review();
  }

  /// What has been sent bounds the work that the peer can cause by reporting dead letters.
  void count_sent(std::size_t envelopes);

  InboundThrottle& throttle() { return throttle_; }
  [[nodiscard]] const EnvId& env() const { return env_; }
  [[nodiscard]] std::string_view principal() const { return origin_ ? origin_->principal : std::string_view(); }

 private:
  class Run;

  void take(std::string_view envelopes, const SharedBytes* joined, TimePoint now);
  [[nodiscard]] Mount* offer_to_mount(const wire::Envelope& envelope) const;
  [[nodiscard]] bool continues(const Run& run, const wire::EnvelopeReader& next) const;
  [[nodiscard]] std::shared_ptr<const Headers> headers_of(const wire::Envelope& envelope) const;
  void extend(Run& run, const wire::EnvelopeReader& reader, TimePoint now);
  void take_from_reader(const wire::Envelope& envelope);
  void deliver(Run& run);
  [[nodiscard]] std::optional<Error> refusal_of(const Run& run) const;
  std::unique_ptr<Mail> make_mail(Run& run);
  void take_other(const wire::Envelope& envelope, TimePoint now);
  void take_answer(const wire::Envelope& envelope);
  void take_dead_letter(const wire::Envelope& envelope);
  void take_signal(const wire::Envelope& envelope, TimePoint now);
  [[nodiscard]] std::optional<Error> too_large(const wire::Envelope& envelope) const;

  std::shared_ptr<Peer> peer_;
  Runtime& runtime_;
  const std::shared_ptr<Executor> pool_;
  EnvId env_;
  std::shared_ptr<const Origin> origin_;  // Null without keys.
  std::size_t window_ = wire::usual_window;
  InboundThrottle::SendControl send_control_;
  std::function<void(std::uint64_t, bool)> hold_;
  std::function<void(std::string_view)> take_invitation_;
  std::shared_ptr<InboundAsks> asks_;
  std::shared_ptr<StreamImports> streams_;
  InboundThrottle throttle_;
  PieceJoiner joiner_;
  const Mounts& mounts_;
  std::uint64_t plausible_letters_ = 0;
  ById<std::shared_ptr<Recipient>> senders_;  // The latest, by uid.
};

}  // namespace askbus::detail
