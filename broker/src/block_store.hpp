#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "link.hpp"

namespace askbus::broker {

/// The blocks of publications that envs have sent once, for the frames of many sessions. Whatever it lacks or has no
/// room for can cost a frame, which its session sends again whole. It has no socket and no clock.
class BlockStore {
 public:
  /// For all links.
  static constexpr std::size_t most_kept = 4 * wire::Copy::most_kept;

  struct Expansion {
    std::optional<wire::Buffer> frame;  ///< The session frame that the copy frame stands for.
    bool falls_short = false;           ///< It has less of the block than the env believes.
  };

  /// Throws bad_message.
  Expansion expand(LinkId link, const wire::Copy& copy, std::string_view payload);

  void forget(LinkId link);

  [[nodiscard]] std::size_t weight() const { return weight_; }

 private:
  struct Blocks {
    std::map<std::uint64_t, wire::Buffer> by_number;
    std::size_t weight = 0;
  };

  bool keep(Blocks& blocks, const wire::Copy& copy, std::string_view fresh);

  std::unordered_map<LinkId, Blocks> links_;
  std::size_t weight_ = 0;
};

}  // namespace askbus::broker
