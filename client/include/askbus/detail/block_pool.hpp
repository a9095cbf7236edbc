// Memory for the small objects that each message needs. They are made and freed in bursts, often by different threads,
// and that takes malloc off its fast path.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace askbus::detail {

void* allocate_block(std::size_t size);
void free_block(void* block, std::size_t size) noexcept;

/// A base for classes whose `new` is to use those.
struct Pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): its match is the sized delete
  static void* operator new(std::size_t size) { return allocate_block(size); }
  static void operator delete(void* block, std::size_t size) { free_block(block, size); }
  static void* operator new(std::size_t size, std::align_val_t alignment) { return ::operator new(size, alignment); }
  static void operator delete(void* block, std::align_val_t alignment) { ::operator delete(block, alignment); }
};

/// The same as an allocator.
template <class T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <class Other>
  PoolAllocator(const PoolAllocator<Other>& /*other*/) {}

  // NOLINTBEGIN(bugprone-sizeof-expression): T is a pointer in a table of buckets
  T* allocate(std::size_t count) {
    if constexpr (alignof(T) > alignof(std::max_align_t)) return std::allocator<T>().allocate(count);
    return static_cast<T*>(allocate_block(count * sizeof(T)));
  }

  void deallocate(T* block, std::size_t count) noexcept {
    if constexpr (alignof(T) > alignof(std::max_align_t)) return std::allocator<T>().deallocate(block, count);
    free_block(static_cast<void*>(block), count * sizeof(T));
  }
  // NOLINTEND(bugprone-sizeof-expression)

  bool operator==(const PoolAllocator&) const = default;
};

}  // namespace askbus::detail
