#pragma once

#include <cstdint>
#include <list>

#include "flow/window.hpp"

namespace askbus {

/// The window of one direction of a link. A numbered ping asks how far the far end has read, and its pong
/// acknowledges all before it. It belongs to one thread.
class LinkWindow {
 public:
  /// It tolerates more queueing than a session does, so that a session that is alone on a link never waits for it.
  static constexpr Window::Tuning tuning{
      .initial = 32 * kib, .usual = 4 * mib, .largest = 64 * mib, .queueing = std::chrono::milliseconds(200)};

  [[nodiscard]] bool has_room() const { return sent_ - acknowledged_ < window_.size(); }

  void note_sent(std::size_t bytes, TimePoint now) {
    if (sent_ == acknowledged_) oldest_sent_ = now;
    sent_ += bytes;
  }

  /// The first goes while the path is empty, to measure its length.
  [[nodiscard]] bool wants_ping() const {
    if (sent_ == pinged_) return false;
    const std::size_t size = window_.size();
    if (pinged_ == 0 || (!has_room() && pings_.empty())) return true;
    return sent_ - acknowledged_ >= size / 2 && sent_ - pinged_ >= size / 4 && pings_.size() < most_pings;
  }

  /// Returns the number for a ping that is sent now.
  std::uint64_t ping(TimePoint now) {
    pings_.push_back({sent_, {.sent = now, .bytes = sent_ - acknowledged_, .sending = now - oldest_sent_}});
    return pinged_ = sent_;
  }

  void take_pong(std::uint64_t number, TimePoint now) {
    for (; !pings_.empty() && pings_.front().number <= number; pings_.pop_front()) {
      acknowledged_ = pings_.front().number;
      oldest_sent_ = pings_.front().sample.sent;
      window_.observe(pings_.front().sample, now);
    }
  }

 private:
  /// Control frames pass a full window, and a far end may never answer.
  static constexpr std::size_t most_pings = 64;

  struct Ping {
    std::uint64_t number;
    Window::Sample sample;
  };

  Window window_{tuning};
  std::uint64_t sent_ = 0;
  std::uint64_t pinged_ = 0;
  std::uint64_t acknowledged_ = 0;
  TimePoint oldest_sent_;
  std::list<Ping> pings_;
};

}  // namespace askbus
