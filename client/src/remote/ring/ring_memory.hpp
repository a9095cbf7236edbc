#pragma once

#include <askbus/limits.hpp>

#include "net/descriptor.hpp"
#include "remote/ring/ring.hpp"

namespace askbus::detail {

/// The two rings of a pair of envs, mapped from a file that has no name and cannot change its size.
class RingMemory {
 public:
  static constexpr std::size_t ring_size = 512 * kib;

  /// Throws std::system_error, as the constructor does.
  static net::Descriptor make_file();

  /// The file may be the peer's, so it is refused unless it is as make_file() leaves it.
  explicit RingMemory(const net::Descriptor& file);
  ~RingMemory();
  RingMemory(const RingMemory&) = delete;
  RingMemory& operator=(const RingMemory&) = delete;

  /// The ring that the side which made the file writes, or the other.
  [[nodiscard]] Ring ring(bool of_maker) const;

 private:
  struct Layout;

  Layout* layout_;
};

}  // namespace askbus::detail
