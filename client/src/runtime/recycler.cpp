// Each thread keeps a few blocks of each size, and trades them by the batch with a depot of bounded size.
#include <askbus/detail/recycler.hpp>

#include <askbus/detail/spin_lock.hpp>
#include <askbus/limits.hpp>

#include <algorithm>
#include <array>
#include <mutex>

namespace askbus::detail {
namespace {

constexpr std::size_t block_step = 32;
constexpr std::size_t block_batch = 32;

#ifndef __has_feature
#define __has_feature(name) 0  // NOLINT(*-reserved-identifier, *-macro-usage): g++ before 14
#endif

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
constexpr std::size_t largest_block = 0;  // Reuse would hide a use after free.
#else
constexpr std::size_t largest_block = 512;
#endif

constexpr std::size_t block_sizes = (largest_block / block_step) + 1;

struct Shelf {
  std::size_t count = 0;
  std::array<void*, 2 * block_batch> blocks{};
};

struct Shelves {
  std::size_t room = 0;  ///< On each. None before the thread first needs them, and once it is ending.
  bool closed = false;
  std::array<Shelf, block_sizes> by_size{};
};

struct alignas(64) Depot {
  static constexpr std::size_t most_bytes = 2 * mib;
  static constexpr std::size_t most_blocks = 16'384;

  SpinLock lock;
  std::size_t count = 0;
  std::array<void*, most_blocks> blocks{};
};

// Neither has a destructor, so an env that is itself a static can still use them.
thread_local constinit Shelves shelves;
constinit std::array<Depot, block_sizes> depots;

void unload(Shelf& shelf, std::size_t steps, std::size_t count) {
  shelf.count -= count;
  void** const first = shelf.blocks.data() + shelf.count;
  Depot& depot = depots[steps];
  if (const std::scoped_lock lock(depot.lock);
      depot.count + count <= Depot::most_blocks && depot.count * steps * block_step < Depot::most_bytes) {
    std::copy_n(first, count, depot.blocks.data() + depot.count);
    depot.count += count;
    return;
  }
  std::for_each_n(first, count, [](void* block) { ::operator delete(block); });
}

bool open_shelves() {
  struct Closer {
    ~Closer() {
      for (std::size_t steps = 0; steps < block_sizes; ++steps)
        unload(shelves.by_size[steps], steps, shelves.by_size[steps].count);
      shelves.room = 0;
      shelves.closed = true;
    }
  };
  if (shelves.closed) return false;
  thread_local const Closer closer;
  shelves.room = 2 * block_batch;
  return true;
}

[[gnu::noinline]] void* restock_and_take(Shelf& shelf, std::size_t steps) {
  if (Depot& depot = depots[steps]; open_shelves()) {
    const std::scoped_lock lock(depot.lock);
    shelf.count = std::min(depot.count, block_batch);
    depot.count -= shelf.count;
    std::copy_n(depot.blocks.data() + depot.count, shelf.count, shelf.blocks.data());
  }
  return shelf.count > 0 ? shelf.blocks[--shelf.count] : ::operator new(steps * block_step);
}

[[gnu::noinline]] void make_room_and_give(Shelf& shelf, std::size_t steps, void* block) {
  if (!open_shelves()) return ::operator delete(block);
  if (shelf.count == shelves.room) unload(shelf, steps, block_batch);
  shelf.blocks[shelf.count++] = block;
}

}  // namespace

void* take_block(std::size_t size) {
  if (size > largest_block) return ::operator new(size);
  const std::size_t steps = (size + block_step - 1) / block_step;
  Shelf& shelf = shelves.by_size[steps];
  if (shelf.count == 0) return restock_and_take(shelf, steps);
  if (shelf.count > 2) {  // Another core may have had it last.
    const char* const later = static_cast<const char*>(shelf.blocks[shelf.count - 3]);
    for (std::size_t at = 0; at < size; at += 64) __builtin_prefetch(later + at, 1);
  }
  return shelf.blocks[--shelf.count];
}

void give_block(void* block, std::size_t size) noexcept {
  if (size > largest_block) return ::operator delete(block);
  const std::size_t steps = (size + block_step - 1) / block_step;
  Shelf& shelf = shelves.by_size[steps];
  if (shelf.count >= shelves.room) return make_room_and_give(shelf, steps, block);
  shelf.blocks[shelf.count++] = block;
}

}  // namespace askbus::detail
