// Each thread keeps a few blocks of each size, and trades them by the batch with a depot of bounded size.
#include <askbus/detail/block_pool.hpp>
#include <askbus/detail/frame_pool.hpp>
#include <askbus/detail/spin_lock.hpp>
#include <askbus/limits.hpp>

#include <algorithm>
#include <array>
#include <mutex>

#include "pooling.hpp"

namespace askbus::detail {
namespace {

constexpr std::size_t block_step = 32;
constexpr std::size_t block_batch = 32;

constexpr std::size_t largest_block = pools_memory ? 512 : 0;
constexpr std::size_t block_sizes = (largest_block / block_step) + 1;

struct FreeList {
  std::size_t count = 0;
  std::array<void*, 2 * block_batch> blocks{};
};

struct ThreadCache {
  std::size_t room = 0;  ///< On each. None before the thread first needs them, and once it is ending.
  bool closed = false;
  std::array<FreeList, block_sizes> by_size{};
};

struct alignas(64) Depot {
  static constexpr std::size_t most_bytes = 2 * mib;
  static constexpr std::size_t most_blocks = 16'384;

  SpinLock lock;
  std::size_t count = 0;
  std::array<void*, most_blocks> blocks{};
};

// Neither has a destructor, so an env that is itself a static can still use them.
thread_local constinit ThreadCache cache;
constinit std::array<Depot, block_sizes> depots;

void return_to_depot(FreeList& list, std::size_t steps, std::size_t count) {
  list.count -= count;
  void** const first = list.blocks.data() + list.count;
  Depot& depot = depots[steps];
  if (const std::scoped_lock lock(depot.lock);
      depot.count + count <= Depot::most_blocks && depot.count * steps * block_step < Depot::most_bytes) {
    std::copy_n(first, count, depot.blocks.data() + depot.count);
    depot.count += count;
    return;
  }
  std::for_each_n(first, count, [](void* block) { ::operator delete(block); });
}

bool open_cache() {
  struct Closer {
    ~Closer() {
      for (std::size_t steps = 0; steps < block_sizes; ++steps)
        return_to_depot(cache.by_size[steps], steps, cache.by_size[steps].count);
      cache.room = 0;
      cache.closed = true;
    }
  };
  if (cache.closed) return false;
  thread_local const Closer closer;
  cache.room = 2 * block_batch;
  return true;
}

[[gnu::noinline]] void* refill_and_take(FreeList& list, std::size_t steps) {
  if (Depot& depot = depots[steps]; open_cache()) {
    const std::scoped_lock lock(depot.lock);
    list.count = std::min(depot.count, block_batch);
    depot.count -= list.count;
    std::copy_n(depot.blocks.data() + depot.count, list.count, list.blocks.data());
  }
  return list.count > 0 ? list.blocks[--list.count] : ::operator new(steps * block_step);
}

[[gnu::noinline]] void make_room_and_give(FreeList& list, std::size_t steps, void* block) {
  if (!open_cache()) return ::operator delete(block);
  if (list.count == cache.room) return_to_depot(list, steps, block_batch);
  list.blocks[list.count++] = block;
}

}  // namespace

void* allocate_block(std::size_t size) {
  if (size > largest_block) return allocate_frame(size);
  const std::size_t steps = (size + block_step - 1) / block_step;
  FreeList& list = cache.by_size[steps];
  if (list.count == 0) return refill_and_take(list, steps);
  if (list.count > 2) {  // Another core may have had it last.
    const char* const later = static_cast<const char*>(list.blocks[list.count - 3]);
    for (std::size_t at = 0; at < size; at += 64) __builtin_prefetch(later + at, 1);
  }
  return list.blocks[--list.count];
}

void free_block(void* block, std::size_t size) noexcept {
  if (size > largest_block) return free_frame(block, size);
  const std::size_t steps = (size + block_step - 1) / block_step;
  FreeList& list = cache.by_size[steps];
  if (list.count >= cache.room) return make_room_and_give(list, steps, block);
  list.blocks[list.count++] = block;
}

}  // namespace askbus::detail
