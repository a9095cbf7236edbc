#pragma once

#include <deque>
#include <mutex>

#include "top/comparer.hpp"
#include "web/bus_map.hpp"

namespace askbus::cli {

/// What the page shows of the envs, with their last minutes. Any thread may call it.
class Board {
 public:
  /// `source` names the brokers, or the capture.
  Board(std::string source, bool is_capture) : source_(std::move(source)), is_capture_(is_capture) {}

  void add(const Sighting& sighting, std::uint64_t time_us);
  /// Replaces that env's report, and leaves its charts.
  void set(EnvReport report);

  /// Forgets the envs that are not among these.
  void end_round(const std::set<std::string>& envs, Members members, std::string trouble);

  // These give JSON.
  [[nodiscard]] std::string overview() const;
  [[nodiscard]] std::optional<std::string> detail(const std::string& env) const;

  [[nodiscard]] std::string metrics() const;

 private:
  struct Point {
    std::uint64_t time_us = 0;
    Times times;
    ASKBUS_FIELDS(time_us, times);
  };
  struct Chart {
    std::string endpoint_class;
    std::string type;
    std::deque<Point> points;
    ASKBUS_FIELDS(endpoint_class, type, points);
  };
  struct Past {
    std::map<std::pair<std::string, std::string>, Chart> charts;
    std::optional<Inspection> counts;  ///< For metrics.
  };

  const std::string source_;
  const bool is_capture_;
  mutable std::mutex mutex_;  // Guards the rest.
  Comparer comparer_;
  std::map<std::string, EnvReport> reports_;
  std::map<std::string, Past> pasts_;
  Members members_;
  std::string trouble_;
  std::uint64_t first_us_ = 0;
  std::uint64_t last_us_ = 0;
};

}  // namespace askbus::cli
