#pragma once

#include <askbus/link_stats.hpp>

#include "relaxed_atomic.hpp"

namespace askbus::net {

/// One loop's LinkStats. Its thread counts, and any thread may call read().
struct Meter {
  RelaxedAtomic<> up, taps, backlog_bytes;
  RelaxedAtomic<> opened, left, lost, refused;
  RelaxedAtomic<> frames_received, bytes_received, frames_sent, bytes_sent;
  RelaxedAtomic<> frames_dropped, frames_unroutable, tap_frames_missed;

  void link_opened() {
    ++opened;
    ++up;
  }

  void link_ended(RelaxedAtomic<>& how) {
    ++how;
    up -= 1;
  }

  void received(std::size_t bytes) {
    ++frames_received;
    bytes_received += bytes;
  }

  void sent(std::size_t bytes) {
    ++frames_sent;
    bytes_sent += bytes;
  }

  [[nodiscard]] LinkStats read() const {
    return {.up = up.get(),
            .taps = taps.get(),
            .backlog_bytes = backlog_bytes.get(),
            .opened = opened.get(),
            .left = left.get(),
            .lost = lost.get(),
            .refused = refused.get(),
            .frames_received = frames_received.get(),
            .bytes_received = bytes_received.get(),
            .frames_sent = frames_sent.get(),
            .bytes_sent = bytes_sent.get(),
            .frames_dropped = frames_dropped.get(),
            .frames_unroutable = frames_unroutable.get(),
            .tap_frames_missed = tap_frames_missed.get()};
  }
};

}  // namespace askbus::net
