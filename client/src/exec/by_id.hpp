#pragma once

#include <askbus/detail/block_pool.hpp>

#include <cstdint>
#include <unordered_map>

namespace askbus::detail {

/// For entries that come and go with each message.
template <class Value>
using ById = std::unordered_map<std::uint64_t, Value, std::hash<std::uint64_t>, std::equal_to<>,
                                PoolAllocator<std::pair<const std::uint64_t, Value>>>;

}  // namespace askbus::detail
