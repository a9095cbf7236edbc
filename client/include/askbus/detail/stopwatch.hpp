#pragma once

#include <askbus/time.hpp>

#include <cstdint>

namespace askbus::detail {

class Cell;
struct LatencySeries;

/// Times one handler: exactly if it was picked as a sample, and otherwise by the rough clock, which tells only if it is
/// slow. One thread at a time calls it.
struct Stopwatch {
  /// Two ticks of the rough clock, at its slowest. One can fall within the quickest handler.
  static constexpr Duration slow = std::chrono::milliseconds(11);

  [[nodiscard]] bool has_news(TimePoint about_now) const {
    return weight > 0 || (series != nullptr && about_now - began_roughly >= slow);
  }

  // These are for when it has news.
  void record_whole_time(const Cell& cell, TimePoint about_now) const;
  void record_own_time(const Cell& cell, TimePoint about_now) const;

  /// Around a wait for an ask, which is no part of its own time.
  void begin_wait(const Cell& cell);
  void end_wait(const Cell& cell);

  LatencySeries* series = nullptr;  ///< Null if nothing is measured.
  TimePoint began_roughly = {};
  TimePoint began = {};  ///< Of a sample.
  Duration waited = {};
  std::uint32_t weight = 0;  ///< How many it stands for, if it is a sample.
  bool is_waiting = false;
};

}  // namespace askbus::detail
