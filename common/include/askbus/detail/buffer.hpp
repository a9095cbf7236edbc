#pragma once

#include <askbus/detail/frame_pool.hpp>

#include <cstring>
#include <limits>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace askbus::detail {

/// Bytes that grow at the end: the stream that msgpack's packer writes to. Unlike a string's, its append is inlined.
class Buffer {
 public:
  Buffer() = default;

  /// Uses `storage` until that is full. Growing past `limit` throws too_large.
  Buffer(std::span<char> storage, std::size_t limit)
      : data_(storage.data()), capacity_(storage.size() < limit ? storage.size() : limit), limit_(limit) {}

  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    heap_ = std::move(other.heap_);
    data_ = std::exchange(other.data_, nullptr);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, 0);
    limit_ = other.limit_;
    return *this;
  }

  void write(const char* bytes, std::size_t count) {
    if (count > 0) std::memcpy(extend(count), bytes, count);
  }
  void write(std::string_view bytes) { write(bytes.data(), bytes.size()); }

  /// Adds `count` bytes, for the caller to fill in.
  char* extend(std::size_t count) {
    const std::size_t before = size_;
    reserve(before + count);
    size_ = before + count;
    return data_ + before;
  }

  void reserve(std::size_t capacity) {
    if (capacity > capacity_) [[unlikely]] {
      grow(capacity);
    }
  }

  /// Takes back what was written after the first `size` bytes.
  void truncate(std::size_t size) { size_ = size; }

  [[nodiscard]] std::string_view view() const { return {data_, size_}; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

 private:
  struct Free {
    void operator()(char* bytes) const { free_frame(bytes, size); }
    std::size_t size;
  };

  void grow(std::size_t needed);

  std::unique_ptr<char, Free> heap_;
  char* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
  std::size_t limit_ = std::numeric_limits<std::size_t>::max();
};

}  // namespace askbus::detail
