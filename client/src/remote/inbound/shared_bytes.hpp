#pragma once

#include <askbus/detail/block_pool.hpp>

#include <memory>

#include "wire/frame.hpp"

namespace askbus::detail {

/// One copy of some bytes, however many inboxes they wait in.
class SharedBytes {
 public:
  explicit SharedBytes(std::string_view bytes)
      : data_(std::allocate_shared_for_overwrite<Array>(PoolAllocator<char>(), bytes.size())),
        size_(bytes.copy(data_.get(), bytes.size())) {}

  explicit SharedBytes(wire::Buffer&& bytes) : size_(bytes.size()) {
    const auto owner = std::make_shared<wire::Buffer>(std::move(bytes));
    data_ = {owner, owner->extend(0) - size_};
  }

  [[nodiscard]] std::string_view view() const { return {data_.get(), size_}; }

 private:
  using Array = char[];  // NOLINT(*-avoid-c-arrays): so that the bytes and their count take one allocation

  std::shared_ptr<Array> data_;
  std::size_t size_;
};

}  // namespace askbus::detail
