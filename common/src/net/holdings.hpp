#pragma once

#include <askbus/limits.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "net/memory_use.hpp"

namespace askbus::net {

/// What connections hold inside libzmq, and the rules for which of them to cut when that is too much. It has no I/O.
class Holdings {
 public:
  using Id = std::uint64_t;

  /// For all connections but the one that has held longest, so that one legal frame always gets through.
  static constexpr std::uint64_t max_bytes = 128 * mib;

  /// For the memory that parts take beyond their bytes.
  static constexpr std::uint64_t max_overhead = 64 * mib;

  void set(Id id, std::uint64_t bytes);

  /// Returns the overhead that it was last suspected of.
  std::uint64_t erase(Id id);

  /// Those to cut so that the rest are within `max_bytes`: the largest.
  [[nodiscard]] std::vector<Id> past_max_bytes() const;

  /// Whether they could have an overhead that is worth measuring. If not, it forgets the last measurement.
  bool need_measuring();

  /// Those to cut so that the rest are well within `max_overhead`: the ones that were sending while memory grew.
  std::vector<Id> past_max_overhead(const MemoryUse& now);

 private:
  struct Holding {
    std::uint64_t began = 0;  // Its place in the order in which they did.
    std::uint64_t bytes = 0;
    std::uint64_t bytes_when_measured = 0;
    std::optional<MemoryUse> baseline;
    std::uint64_t possible_overhead = 0;
    std::uint64_t likely_overhead = 0;
  };

  std::map<Id, Holding> holdings_;
  std::uint64_t begun_ = 0;
  std::uint64_t bytes_ = 0;
  std::optional<MemoryUse> last_measured_;
};

}  // namespace askbus::net
