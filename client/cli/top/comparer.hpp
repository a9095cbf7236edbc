#pragma once

#include "top/report.hpp"

namespace askbus::cli {

/// Turns the counts of each sighting into rates and percentiles, by those of the same env before it.
class Comparer {
 public:
  EnvReport next(const Sighting& sighting);

  /// After each round: forgets the envs that it has not been shown for many.
  void end_round();

 private:
  struct Past {
    std::optional<Inspection> last;
    std::vector<Inspection::Latency> older, newer;  ///< Recent percentiles count from the first.
    std::chrono::microseconds newer_at{};
    int rounds_missed = 0;
  };

  std::map<std::uint64_t, Past> by_incarnation_;
};

}  // namespace askbus::cli
