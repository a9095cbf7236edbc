#pragma once

#include <askbus/detail/mail.hpp>

#include "ask/latency/latencies.hpp"
#include "exec/engine.hpp"

namespace askbus::detail {

/// Measures the time that an endpoint's mail waits. Posters cannot afford the clock for each message, and do not know
/// its handler, so its turn tells them how many to stamp.
class InboxStamps {
 public:
  /// Any thread may call it. A run is always stamped, and its messages are picked as their handlers are.
  void stamp(Mail& mail, const Engine& engine) const {
    const unsigned halvings = halvings_.get();
    if (mail.count == 1 && !Sampler::draw(halvings)) return;
    mail.stamp_weight = mail.count == 1 ? static_cast<std::uint8_t>(1U << halvings) : as_its_handler;
    mail.stamp = ticks(engine.now()) & mask;
  }

  /// In its turn, as a handler begins that stands for `weight` others.
  void read(const Mail& mail, ClassLatencies::Handler& handler, std::uint32_t weight, const Engine& engine) {
    const std::uint32_t its_weight = mail.stamp_weight == as_its_handler ? weight : mail.stamp_weight;
    if (its_weight == 0 && weight == 0) [[likely]]
      return;
    if (its_weight > 0)
      handler.series->inbox.add(Duration(((ticks(engine.now()) - mail.stamp) & mask) * tick), its_weight);
    const auto halvings = static_cast<std::uint8_t>(std::min(handler.sampler.halvings(), most_halvings));
    if (halvings != halvings_.get()) halvings_.set(halvings);
  }

 private:
  static constexpr std::uint8_t as_its_handler = 255;
  static constexpr unsigned most_halvings = 7;
  static constexpr std::uint64_t tick = 64;  // Nanoseconds, so that a stamp comes round in 200 days.
  static constexpr std::uint64_t mask = (std::uint64_t{1} << 48U) - 1;

  static std::uint64_t ticks(TimePoint time) {
    return static_cast<std::uint64_t>(time.time_since_epoch().count()) / tick;
  }

  RelaxedAtomic<std::uint8_t> halvings_;
};

}  // namespace askbus::detail
