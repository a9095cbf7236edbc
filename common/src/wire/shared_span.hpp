#pragma once

#include <askbus/detail/buffer.hpp>

#include <memory>
#include <string_view>

namespace askbus::wire {

/// Envelopes that several sessions send, or part of them. Their block may grow behind them, but never moves.
struct SharedSpan {
  [[nodiscard]] bool empty() const { return bytes.empty(); }
  [[nodiscard]] std::size_t size() const { return bytes.size(); }
  [[nodiscard]] std::size_t offset() const { return static_cast<std::size_t>(bytes.data() - block.get()); }

  /// Returns false, and stays as it is, unless `more` comes next in its block.
  bool extend(const std::shared_ptr<const char>& its_block, std::string_view more) {
    if (empty() || block != its_block || bytes.data() + size() != more.data()) return false;
    bytes = {bytes.data(), size() + more.size()};
    return true;
  }

  [[nodiscard]] SharedSpan to_go_whole() const { return {block, bytes, true}; }

  std::shared_ptr<const char> block = {};  ///< Its first byte.
  std::string_view bytes = {};
  bool goes_whole = false;  ///< Whatever a broker has of the block.
};

inline detail::Buffer join(std::string_view start, std::string_view rest) {
  detail::Buffer whole;
  whole.reserve(start.size() + rest.size());
  whole.write(start);
  whole.write(rest);
  return whole;
}

}  // namespace askbus::wire
