#pragma once

#include <mutex>
#include <vector>

#include "ask/transport.hpp"
#include "remote/outbound/command_queue.hpp"
#include "remote/outbound/open_frame.hpp"

namespace askbus::detail {

/// Writes what goes to many envs once, into a block, and hands their outboxes spans of that. A peer is handed what it
/// is owed before any other mail, which keeps the order. Any thread may call it; the part that is marked is the poll
/// loop's.
class SharedOutbox final : public Multicast {
 public:
  SharedOutbox(const Runtime& runtime, std::shared_ptr<CommandQueue> commands)
      : runtime_(runtime), commands_(std::move(commands)) {}

  void set_audience(std::span<const std::shared_ptr<Channel>> channels) override;
  bool send(std::uint64_t number, std::string_view path, const Payload& message, const SendContext& context) override;

  /// Whether any peer may be owed anything.
  [[nodiscard]] bool is_open() const { return is_open_; }

  /// Before other mail for it. Its lock must not be held.
  void hand_to(const Peer& peer);

  // For the poll loop.

  /// Hands all out, and returns false, unless senders are still filling the block.
  bool pump(TimePoint now);
  void hand_out();

  /// Lets go of the peers, which keep this.
  void close();

 private:
  /// How much of the block.
  struct Extent {
    std::size_t bytes = 0;
    std::size_t count = 0;
  };

  struct Member {
    std::shared_ptr<Peer> peer;
    std::uint64_t session;
    Extent handed = {};
  };

  void hand_to(Member& member, bool is_cut_short);
  void hand_to_all(bool is_cut_short);
  void end_block(bool is_cut_short);
  void dismiss_members();

  const Runtime& runtime_;
  const std::shared_ptr<CommandQueue> commands_;
  std::atomic<bool> is_open_ = false;  // Changed under the mutex.

  std::mutex mutex_;  // Guards the rest.
  std::vector<Member> members_;
  std::shared_ptr<wire::Buffer> block_;
  std::size_t capacity_ = 0;  // That block's, or with none the next one's.
  std::size_t count_ = 0;
  std::size_t handed_count_ = 0;  // To all.
  std::uint64_t last_number_ = 0;
  LastRoute last_route_;
  FillWatch fill_;
  bool closed_ = false;
};

}  // namespace askbus::detail
