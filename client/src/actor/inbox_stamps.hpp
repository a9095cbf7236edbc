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
    if (mail.count > 1 || Sampler::draw() <= UINT32_MAX >> halvings) [[unlikely]]
      put_stamp(mail, halvings, engine);
  }

  /// In its turn, as a handler begins that stands for `weight` others.
  void read(const Mail& mail, ClassLatencies::Handler& handler, std::uint32_t weight, const Engine& engine) {
    if (weight > 0 || (mail.stamp_rank != 0 && mail.stamp_rank != as_its_handler)) [[unlikely]]
      record(mail, handler, weight, engine);
  }

 private:
  [[gnu::noinline]] static void put_stamp(Mail& mail, unsigned halvings, const Engine& engine) {
    mail.stamp_rank = mail.count == 1 ? static_cast<std::uint8_t>(halvings + 1) : as_its_handler;
    mail.stamp = ticks(engine.now()) & mask;
  }

  [[gnu::noinline]] void record(const Mail& mail, ClassLatencies::Handler& handler, std::uint32_t weight,
                                const Engine& engine) {
    if (mail.stamp_rank != 0) {
      handler.series->inbox.add(Duration(((ticks(engine.now()) - mail.stamp) & mask) * tick),
                                mail.stamp_rank == as_its_handler ? weight : 1U << (mail.stamp_rank - 1U));
    }
    const auto halvings = static_cast<std::uint8_t>(std::min(handler.sampler.halvings(), most_halvings));
    if (halvings != halvings_.get()) halvings_.set(halvings);
  }

  static constexpr std::uint8_t as_its_handler = 255;
  static constexpr unsigned most_halvings = 9;
  static constexpr std::uint64_t tick = 64;  // Nanoseconds, so that a stamp comes round in 200 days.
  static constexpr std::uint64_t mask = (std::uint64_t{1} << 48U) - 1;

  static std::uint64_t ticks(TimePoint time) {
    return static_cast<std::uint64_t>(time.time_since_epoch().count()) / tick;
  }

  RelaxedAtomic<std::uint8_t> halvings_;
};

}  // namespace askbus::detail
