// The way back to another env, for the mail that came in one session.
#pragma once

#include "remote/inbound/shared_bytes.hpp"
#include "remote/outbound/peer.hpp"

namespace askbus::detail {

class InboundAsk;

using ReplyChannels = std::vector<std::shared_ptr<ReplyChannel>, PoolAllocator<std::shared_ptr<ReplyChannel>>>;

/// Sends answers in the session that asked, and knows which asks are open. Any thread may call it.
class InboundAsks : public std::enable_shared_from_this<InboundAsks> {
 public:
  explicit InboundAsks(std::shared_ptr<Peer> peer);

  /// The caller of an ask or a watch.
  std::shared_ptr<ReplyChannel> open_ask(const wire::Envelope& envelope, FlowId of_answer, TimePoint now);

  /// Mail for the `count` envelopes of `run`. If they are asks, each has its reply channel.
  std::unique_ptr<Mail> make_mail(SharedBytes run, std::uint32_t count, ReplyChannels reply_channels, Streams streams);

  /// How much of that is still in inboxes.
  [[nodiscard]] std::size_t waiting_bytes() const { return waiting_bytes_; }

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

  void report_drained();

  const std::shared_ptr<Peer> peer_;
  const std::uint64_t session_;
  const std::size_t most_open_;
  std::atomic<std::size_t> waiting_bytes_ = 0;
  std::atomic<bool> has_drain_waiters_ = false;
  SpinLock mutex_;  // Guards the rest. An ask takes it as it is destroyed, so those in the table are whole.
  ById<InboundAsk*> open_;
  ReplyChannels drain_waiters_;
  RelaxedAtomic<std::size_t> open_count_;  // Not the table's size: a peer can use an id twice.
};

/// Gives `tell` the dead letters that return a run of sent envelopes to their sender: one for each stretch of one type.
/// With `has_receipts` their ids go back too, by which the sender finds its own copies.
void return_to_sender(std::string_view run, std::string_view target, const Error& why,
                      const std::function<void(wire::Envelope&)>& tell, bool has_receipts = false);

}  // namespace askbus::detail
