#pragma once

#include "exec/by_id.hpp"
#include "exec/pending_queue.hpp"
#include "remote/outbound/open_frame.hpp"
#include "remote/session/batch.hpp"

namespace askbus::detail {

/// What waits to go to one peer, packed into frames, and the asks that the peer has yet to answer. It has no thread
/// and no lock of its own: its Peer guards it.
class Outbox {
 public:
  using Asks = ById<std::shared_ptr<Pending>>;

  explicit Outbox(const InFlight& in_flight) : in_flight_(in_flight) {}

  /// Joins the open frame, or starts one. It sets `same_route`. A failure to allocate leaves the frames whole.
  /// `framed` is what frame_if_large() has given for it, if anything.
  void append(wire::Envelope& envelope, Importance importance, Batch* framed = nullptr);

  /// Envelopes that other outboxes have too. If they are `cut_short` by other mail, more of both is likely to follow.
  void append_shared(Batch batch, bool is_cut_short);

  /// A large envelope has a frame to itself, so that can be made without the Peer's lock.
  static std::optional<Batch> frame_if_large(wire::Envelope& envelope, Importance importance) {
    if (envelope.load() < wire::full_frame) return std::nullopt;
    return start_frame(envelope, importance, 0);
  }

  /// The oldest frame, open or not: an idle outbox sends at once, and a busy one has had time to fill it.
  std::optional<Batch> take();

  /// Whether the only frame is worth leaving open for now: senders are busy and have added to it since the last call.
  bool is_filling(TimePoint now) { return queue_.size() == 1 && fill_.is_filling(queued_count_, now); }

  /// How many frames have been started. Once as many have been taken, all that is here now has gone.
  [[nodiscard]] std::uint64_t frames_started() const { return frames_started_; }
  [[nodiscard]] std::uint64_t frames_taken() const { return frames_started_ - queue_.size(); }
  [[nodiscard]] bool empty() const { return queue_.empty(); }

  /// That of the most important envelope that has not been taken.
  [[nodiscard]] Importance importance() const;

  /// An ask, a watch, or the receipt of a send.
  void add_pending(std::uint64_t id, const std::shared_ptr<Pending>& pending);
  std::shared_ptr<Pending> take_pending(std::uint64_t id);
  Asks take_all_pending();

  /// Some of what was in flight no longer is.
  void note_acknowledged() { large_bytes_ = std::min(large_bytes_, bytes()); }

  /// With what is in flight.
  [[nodiscard]] std::size_t bytes() const { return queue_.bytes() + in_flight_.bytes.get(); }

  /// Those bytes, less what may be of large messages, whose senders give way. The rest nobody can be slowed for.
  [[nodiscard]] std::size_t backlog() const { return std::max(bytes(), large_bytes_) - large_bytes_; }

  [[nodiscard]] std::size_t count() const { return queued_count_ + in_flight_.count.get() + unanswered(); }

  /// Without what is in flight.
  [[nodiscard]] std::size_t queued_bytes() const { return queue_.bytes(); }

  /// Asks only. A watch may last for ever, and must not use up the room for messages.
  [[nodiscard]] std::size_t unanswered() const { return unanswered_; }

 private:
  static Batch start_frame(wire::Envelope& envelope, Importance importance, std::size_t room);
  [[nodiscard]] bool has_room_in_open_frame(std::size_t bytes) const;

  const InFlight& in_flight_;
  PendingQueue<Batch> queue_;
  Asks pending_;
  std::size_t unanswered_ = 0;

  std::uint64_t frames_started_ = 0;
  std::size_t queued_count_ = 0;
  std::size_t large_bytes_ = 0;

  FillWatch fill_;
  LastRoute last_route_;
};

}  // namespace askbus::detail
