// Each of these runs for about `stretch`, on a ref or a selection.
#pragma once

#include <askbus/askbus.hpp>

#include <algorithm>
#include <cmath>
#include <latch>

namespace askbus::bench {

using Clock = std::chrono::steady_clock;
inline constexpr Duration stretch = std::chrono::seconds(2);

inline double seconds_since(TimePoint start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

/// Asks again as each is answered, in whatever order.
template <class Target, class M>
double asks_a_second(const Target& target, const M& message, int in_flight) {
  struct Race : std::enable_shared_from_this<Race> {
    Race(Target target, M message, int lanes) : target(std::move(target)), message(std::move(message)), lanes(lanes) {}

    void ask() {
      target.ask(message).then([race = this->shared_from_this()](const auto& result) {
        ++race->answered;
        if (!result) race->failed = true;
        if (result && Clock::now() - race->start < stretch) return race->ask();
        race->lanes.count_down();
      });
    }

    Target target;
    M message;
    std::latch lanes;
    TimePoint start = Clock::now();
    std::atomic<std::uint64_t> answered = 0;
    std::atomic<bool> failed = false;
  };
  const auto race = std::make_shared<Race>(target, message, in_flight);
  for (int lane = 0; lane < in_flight; ++lane) race->ask();
  race->lanes.wait();
  if (race->failed) throw std::runtime_error("an ask failed");
  return static_cast<double>(race->answered) / seconds_since(race->start);
}

/// Until all are in the target's inbox.
template <class Target, class M>
double sends_a_second(RpcEnv& env, const Target& target, const M& message) {
  constexpr int batch = 100;
  std::uint64_t sent = 0;
  const TimePoint start = Clock::now();
  for (; Clock::now() - start < stretch; sent += batch) {
    for (int count = 0; count < batch; ++count) target.send(message);
  }
  if (env.flush().get() != 0) throw std::runtime_error("a send was a dead letter");
  return static_cast<double>(sent) / seconds_since(start);
}

template <class Target, class M>
double median_round_trip_us(const Target& target, const M& message) {
  std::vector<double> times;
  for (const TimePoint start = Clock::now(); Clock::now() - start < stretch;) {
    const TimePoint asked = Clock::now();
    target.ask(message).get();
    times.push_back(1e6 * seconds_since(asked));
  }
  return median(std::move(times));
}

}  // namespace askbus::bench
