#include <askbus/detail/frame_pool.hpp>
#include <askbus/limits.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "pooling.hpp"

namespace askbus::detail {
namespace {

constexpr std::size_t largest_pooled_frame = 4 * mib;
constexpr std::size_t most_pooled_bytes = 8 * mib;

/// It has no destructor, so an env that is itself a static can still use it. Whoever finds it busy goes to malloc, so
/// nobody ever waits, not even a child of fork().
struct FramePool {
  struct Frame {
    void* data;
    std::size_t size;
  };

  void* take(Frame* frame) {
    void* const data = frame->data;
    bytes -= frame->size;
    std::copy(frame + 1, frames.data() + count--, frame);
    return data;
  }

  std::atomic_flag busy;
  std::size_t bytes = 0;
  std::size_t count = 0;
  std::array<Frame, most_pooled_bytes / smallest_pooled_frame> frames{};  ///< The oldest is first.
};

constinit FramePool pool;

bool is_pooled(std::size_t size) {
  return pools_memory && size >= smallest_pooled_frame && size <= largest_pooled_frame;
}

/// To one of four sizes in each doubling.
std::size_t round_up(std::size_t size) {
  const std::size_t step = std::bit_floor(size) / 4;
  return (size + step - 1) & ~(step - 1);
}

}  // namespace

void* allocate_frame(std::size_t size) {
  if (!is_pooled(size)) return ::operator new(size);
  size = round_up(size);
  void* found = nullptr;
  if (!pool.busy.test_and_set()) {
    for (std::size_t left = pool.count; left > 0 && found == nullptr; --left) {
      if (pool.frames[left - 1].size == size) found = pool.take(&pool.frames[left - 1]);
    }
    pool.busy.clear();
  }
  return found != nullptr ? found : ::operator new(size);
}

void free_frame(void* frame, std::size_t size) noexcept {
  if (!is_pooled(size) || pool.busy.test_and_set()) return ::operator delete(frame);
  size = round_up(size);
  while (pool.bytes + size > most_pooled_bytes) ::operator delete(pool.take(pool.frames.data()));
  pool.frames[pool.count++] = {frame, size};
  pool.bytes += size;
  pool.busy.clear();
}

}  // namespace askbus::detail
