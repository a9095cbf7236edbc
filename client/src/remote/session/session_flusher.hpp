#pragma once

#include <deque>

#include "exec/gate.hpp"
#include "remote/outbound/peer.hpp"
#include "remote/session/interleaver.hpp"
#include "remote/session/session.hpp"

namespace askbus::detail {

/// Finds out when all that was posted to a peer has been delivered, for flushes and for a goodbye. It belongs to the
/// poll loop.
class SessionFlusher {
 public:
  /// How long it waits for what matters to nobody. A peer that is well has it by then.
  static constexpr Duration courtesy = std::chrono::milliseconds(250);

  SessionFlusher(Session& session, const Peer& peer, const Interleaver& interleaver)
      : session_(session), peer_(peer), interleaver_(interleaver) {}

  /// Holds the gate until all that has been posted so far is in inboxes, or the session ends.
  void hold_until_delivered(Gate::Holder gate, TimePoint now) {
    flushes_.push_back({.gate = std::move(gate), .frames = peer_.frames_taken_and_started().second, .began = now});
  }

  /// Says goodbye once all is delivered.
  void leave(TimePoint now) { leaving_since_ = std::min(leaving_since_, now); }

  /// A frame from the outbox has been sent, or one in response to the peer's.
  void note_posted() { last_posted_ = session_.last_sent(); }
  void note_response() { last_response_ = session_.last_sent(); }

  [[nodiscard]] bool idle() const { return flushes_.empty() && leaving_since_ == never; }

  void review(TimePoint now) {
    if (idle()) return;
    const auto is_pointless_since = [&](TimePoint began) {
      return now - began >= courtesy &&
             !peer_.has_mail(std::max(session_.unacknowledged_importance(), interleaver_.importance()));
    };
    while (!flushes_.empty() && is_pointless_since(flushes_.front().began)) flushes_.pop_front();
    auto [taken, started] = peer_.frames_taken_and_started();
    if (const auto oldest = interleaver_.oldest_frame()) taken = *oldest - 1;
    if (leaving_since_ != never &&
        ((taken == started && session_.acknowledged() >= last_posted_) || is_pointless_since(leaving_since_))) {
      session_.stop_accepting();
      if (session_.acknowledged() >= last_response_) session_.leave(now);
    }
    bool urge = false;
    for (auto flush = flushes_.rbegin(); flush != flushes_.rend() && !flush->sequence; ++flush) {
      if (flush->frames > taken) continue;
      flush->sequence = session_.last_sent();
      urge = session_.acknowledged() < session_.last_sent();
    }
    if (urge) session_.urge(now);
    while (!flushes_.empty() && flushes_.front().sequence && *flushes_.front().sequence <= session_.acknowledged())
      flushes_.pop_front();
  }

 private:
  struct Flush {
    Gate::Holder gate;
    std::uint64_t frames;                   ///< Of the outbox.
    std::optional<std::uint64_t> sequence;  ///< Of the session, once those frames have gone.
    TimePoint began;
  };

  Session& session_;
  const Peer& peer_;
  const Interleaver& interleaver_;
  std::deque<Flush> flushes_;
  std::uint64_t last_posted_ = 0;
  std::uint64_t last_response_ = 0;
  TimePoint leaving_since_ = never;
};

}  // namespace askbus::detail
