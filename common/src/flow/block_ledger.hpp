#pragma once

#include <deque>
#include <map>
#include <optional>

#include "wire/frame.hpp"
#include "wire/shared_span.hpp"

namespace askbus {

/// What a broker keeps of the blocks that were sent to it on one link, so that each byte need travel only once.
/// Frames must leave in the order in which they are noted here. It belongs to one thread.
class BlockLedger {
 public:
  /// The header that stands for `span`, or nothing if that is to go as it is.
  std::optional<wire::Copy> plan(const wire::SharedSpan& span);

  /// The bytes that end that frame.
  static std::string_view fresh_bytes(const wire::Copy& copy, const wire::SharedSpan& span) {
    return {span.bytes.data() + span.size() - copy.fresh, copy.fresh};
  }

  /// The frame that was last planned has left.
  void note_sent(const wire::Copy& copy);

  /// What lets the broker forget the blocks that no session has any more, if there are such. It is called
  /// once a heartbeat.
  std::optional<wire::Copy> release();

  /// The broker has no room. All blocks are given up, and spans go as they are until some releases later.
  void back_off();

 private:
  struct Block {
    std::weak_ptr<const char> owner;
    std::size_t kept = 0;
  };

  void forget_oldest();
  void forget_unused();

  std::deque<Block> blocks_;
  std::map<std::weak_ptr<const char>, std::uint64_t, std::owner_less<>> numbers_;
  std::uint64_t oldest_ = 0;
  std::uint64_t told_oldest_ = 0;
  std::size_t weight_ = 0;
  int releases_to_wait_ = 0;
};

}  // namespace askbus
