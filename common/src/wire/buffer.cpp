#include <askbus/detail/buffer.hpp>

#include <askbus/error.hpp>

#include <algorithm>

#include "text.hpp"

namespace askbus::detail {

void Buffer::grow(std::size_t needed) {
  if (needed > limit_) {
    throw Error(ErrorCode::too_large,
                concat("the body is over the limit of ", format_size(limit_), " (max_message_size)"));
  }
  constexpr std::size_t slack = 128;  // Room for the small fields that follow a large one.
  const std::size_t capacity = std::min(limit_, std::max(needed + slack, 2 * capacity_));
  decltype(heap_) larger(static_cast<char*>(allocate_frame(capacity)), {capacity});
  std::copy_n(data_, size_, larger.get());
  heap_ = std::move(larger);
  data_ = heap_.get();
  capacity_ = capacity;
}

}  // namespace askbus::detail
