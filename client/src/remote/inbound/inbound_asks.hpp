// The way back to another env, for the mail that came in one session.
#pragma once

#include "remote/inbound/shared_bytes.hpp"
#include "remote/outbound/peer.hpp"

namespace askbus::detail {

class InboundAsk;

using ReplyChannels = std::vector<std::shared_ptr<ReplyChannel>, PoolAllocator<std::shared_ptr<ReplyChannel>>>;

/// Sends answers in the session that asked, and knows which asks are open. The poll loop calls it, and any thread
/// may end the asks and mail that it has made.
class InboundAsks : public std::enable_shared_from_this<InboundAsks> {
 public:
  explicit InboundAsks(std::shared_ptr<Peer> peer);

  /// The caller of an ask or a watch.
  std::shared_ptr<ReplyChannel> open_ask(const wire::Envelope& envelope, FlowId of_answer, TimePoint now);

  /// Mail for the `count` envelopes of `run`. If they are asks, each has its reply channel.
  std::unique_ptr<Mail> make_mail(SharedBytes run, std::uint32_t count, ReplyChannels reply_channels, Streams streams);

  /// Whether less than so much of that is still in inboxes.
  [[nodiscard]] bool has_less_waiting_than(std::size_t bytes);

  /// After the asks and mail of each frame have been made.
  void end_frame() { frames_hold_ = nullptr; }

  /// Whether one more ask may be opened.
  [[nodiscard]] bool has_room() const { return open_count_.get() < most_open_; }

  /// Why no more asks or watches are taken, if the peer has as many open as it may.
  [[nodiscard]] std::optional<Error> overload() const;

  /// Answers `reply_to` once all the mail of this session has left its inboxes.
  void when_drained(std::shared_ptr<ReplyChannel> reply_to);

  /// With no `id`, all of them.
  void withdraw(std::optional<std::uint64_t> id, bool cancelled);

 private:
  friend class InboundAsk;
  friend class InboundMail;

  std::shared_ptr<InboundAsks> hold();
  void report_drained();

  const std::shared_ptr<Peer> peer_;
  const std::uint64_t session_;
  const std::size_t most_open_;

  // The poll loop writes these, and workers the next, so each has a cache line.
  alignas(64) std::shared_ptr<std::shared_ptr<InboundAsks>> frames_hold_;
  RelaxedAtomic<std::size_t> posted_bytes_;
  std::size_t seen_left_bytes_ = 0;

  alignas(64) std::atomic<std::size_t> left_bytes_ = 0;
  std::atomic<bool> has_drain_waiters_ = false;

  alignas(64) SpinLock mutex_;  // Guards the rest. An ask takes it as it is destroyed, so those in the table are whole.
  ById<InboundAsk*> open_;
  ReplyChannels drain_waiters_;
  RelaxedAtomic<std::size_t> open_count_;  // Not the table's size: a peer can use an id twice.
};

/// Gives `tell` the dead letters that return a run of sent envelopes to their sender: one for each stretch of one type.
/// With `has_receipts` their ids go back too, by which the sender finds its own copies.
void return_to_sender(std::string_view run, std::string_view target, const Error& why,
                      const std::function<void(wire::Envelope&)>& tell, bool has_receipts = false);

}  // namespace askbus::detail
