#pragma once

#include <optional>

#include "link.hpp"

namespace askbus::detail {

/// What one session knows of whether its peer lives. Frames show that, and so does a witness: the link of its route,
/// if that is the peer's own or leads to a broker that will say when the peer falls silent. Two sides that both have
/// one need no heartbeats, and no queue can make either look dead.
class Liveness {
 public:
  explicit Liveness(TimePoint now) : heard_(now) {}

  /// When the last frame came.
  [[nodiscard]] TimePoint heard() const { return heard_; }

  /// Without a witness, the silence began then.
  [[nodiscard]] TimePoint last_known_alive() const { return std::max(heard_, vouched_); }
  [[nodiscard]] const std::optional<LinkId>& witness() const { return witness_; }

  void restart(TimePoint now) { heard_ = now; }

  void note_heard(bool peer_is_quiet, TimePoint now) {
    heard_ = now;
    peer_is_quiet_ = peer_is_quiet;
    if (claim_ == Claim::sent) claim_ = Claim::answered;
  }

  void gain_witness(LinkId link) {
    if (std::exchange(witness_, link) != link) claim_ = Claim::unsent;
  }

  /// If that is the witness, it vouches only up to `since`.
  void lose_witness(LinkId link, TimePoint since) {
    if (witness_ != link) return;
    witness_.reset();
    vouched_ = std::max(vouched_, since);
    claim_ = Claim::unsent;
  }

  /// For a side that must notice a frozen peer sooner than a witness would. Returns whether that is new.
  bool want_heartbeats(bool wants) {
    if (wants) claim_ = Claim::unsent;
    return std::exchange(wants_heartbeats_, wants) != wants;
  }

  /// Whether this side's frames have the flag `quiet`.
  [[nodiscard]] bool is_quiet() const { return witness_ && !wants_heartbeats_; }
  void note_sent(LinkId route) {
    if (is_quiet() && route == witness_ && claim_ == Claim::unsent) claim_ = Claim::sent;
  }

  /// The frame that gave it a witness may have been an old one, so it is sure only once it has spoken and been
  /// answered.
  [[nodiscard]] bool expects_heartbeats() const { return claim_ != Claim::answered; }
  [[nodiscard]] bool peer_is_quiet() const { return peer_is_quiet_; }

 private:
  enum class Claim : std::uint8_t { unsent, sent, answered };

  TimePoint heard_;
  TimePoint vouched_;
  std::optional<LinkId> witness_;
  Claim claim_ = Claim::unsent;
  bool wants_heartbeats_ = false;
  bool peer_is_quiet_ = false;
};

}  // namespace askbus::detail
