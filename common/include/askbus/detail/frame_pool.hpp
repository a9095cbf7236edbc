// Memory for frames and large bodies. glibc would give it back to the kernel after each burst, and take a page fault
// for every 4 KiB of the next. The process keeps up to 8 MiB. Any thread may call these.
#pragma once

#include <cstddef>

namespace askbus::detail {

/// Smaller blocks come straight from operator new, as do those over 4 MiB.
inline constexpr std::size_t smallest_pooled_frame = std::size_t{8} * 1024;

void* allocate_frame(std::size_t size);
void free_frame(void* frame, std::size_t size) noexcept;

}  // namespace askbus::detail
