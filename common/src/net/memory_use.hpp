#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace askbus::net {

/// What the process's memory and its traffic have come to at one moment, in bytes.
struct MemoryUse {
  /// `io_thread` is 0 while it is not known.
  static MemoryUse measure(pid_t io_thread, std::uint64_t explained);

  /// The growth that libzmq has caused since `before`, beyond what honest traffic would take.
  [[nodiscard]] std::uint64_t unexplained_since(const MemoryUse& before) const;

  std::uint64_t resident = 0;
  std::optional<std::uint64_t> touched;  ///< The pages that the I/O thread has ever faulted in.
  std::uint64_t explained = 0;           ///< What all traffic so far would take, if none of it had been freed.
};

/// Gives the allocator's free memory back to the system, where the allocator has a call for that.
void release_free_memory();

}  // namespace askbus::net
