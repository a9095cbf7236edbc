#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <string>

namespace askbus {

/// How much CPU this process may use.
struct CpuBudget {
  /// Reads its affinity, and the quota of its control groups. `root` stands for `/`.
  static CpuBudget read(const std::string& root = {});

  /// The cores that it can keep busy, rounded up.
  [[nodiscard]] std::size_t usable_cores() const;

  /// A thread that spins yields its core to any other, but the quota that it has used is gone.
  [[nodiscard]] bool allows_spinning() const { return quota >= static_cast<double>(std::min<std::size_t>(cores, 4)); }

  std::size_t cores = 1;
  double quota = std::numeric_limits<double>::infinity();  ///< In cores.
};

}  // namespace askbus
