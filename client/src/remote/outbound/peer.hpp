#pragma once

#include "ask/transport.hpp"
#include "remote/outbound/command_queue.hpp"
#include "remote/outbound/exported_streams.hpp"
#include "remote/outbound/outbox_limit.hpp"
#include "remote/outbound/shared_outbox.hpp"
#include "string_map.hpp"

namespace askbus::detail {

class ResolveQueue;

/// What came of posting an envelope.
struct PostResult {
  std::optional<Error> refusal = {};
  bool crowded = false;
};

inline Error outbox_is_full() {
  return {ErrorCode::overloaded, "too much is waiting to go to the caller's env (hard_limit)"};
}

/// Answers and notices pass the hard limit, which may be low. This is what they are measured against.
inline std::size_t backlog_limit(const EnvOptions& options) {
  static const std::size_t usual = EnvOptions().hard_limit.bytes;
  return std::max(options.hard_limit.bytes, usual) + options.max_message_size;
}

/// One incarnation of another env, as senders see it: its outbox, and which of its endpoints are full. It lasts from
/// one session to the next. Any thread may call it; the part that is marked is the poll loop's.
class Peer final : public OutstandingAsks, public StreamOutlet, public std::enable_shared_from_this<Peer> {
 public:
  Peer(std::shared_ptr<Runtime> runtime, std::shared_ptr<CommandQueue> commands, std::shared_ptr<ResolveQueue> queue,
       std::shared_ptr<SharedOutbox> shared, std::string name, std::uint64_t incarnation);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::uint64_t incarnation() const { return incarnation_; }
  [[nodiscard]] Runtime& runtime() const { return *runtime_; }
  [[nodiscard]] ResolveQueue& queue() const { return *queue_; }

  [[nodiscard]] EnvId id() const;
  void learn_address(std::string_view address);

  /// With `pending`, it gives the envelope an id, and keeps the ask until it is answered.
  PostResult post(wire::Envelope& envelope, const std::shared_ptr<Pending>& pending, bool past_hard_limit,
                  const Streams* streams);

  /// Posts what means something only in that session, such as an answer, unless it has ended. Returns false if the
  /// outbox is too full for it.
  bool post_in_session(std::uint64_t session, wire::Envelope& envelope, Importance importance, bool past_hard_limit);

  /// For the SharedOutbox, which has woken the poll loop.
  void post_shared(std::uint64_t session, Batch batch, bool is_cut_short);
  static constexpr std::size_t no_place = -1;
  std::atomic<std::size_t> place_in_audience = no_place;

  /// As post_in_session(), for a reply that holds streams, which start at once. Throws why it cannot go.
  void reply_with_streams(std::uint64_t session, wire::Envelope& envelope, const Streams& streams);

  bool post_for_stream(std::uint64_t session, wire::Envelope& envelope) override;
  void tell_when_room_for(FlowId flow, const std::shared_ptr<Pending>& waiter, bool goes_first) override;
  [[nodiscard]] bool is_overfull() const override { return is_overfull_; }
  std::shared_ptr<StreamExport> take_export(std::uint64_t id) override;
  [[nodiscard]] std::shared_ptr<StreamExport> find_export(std::uint64_t id) const;

  /// Has `listener` told about the present session, or else the next. Returns that session.
  std::uint64_t listen(std::weak_ptr<Channel::Listener> listener);
  [[nodiscard]] TimePoint heard() const { return heard_.get(); }
  [[nodiscard]] TimePoint silent_since() const { return silent_since_.get(); }

  std::shared_ptr<OutstandingAsks> share() override { return shared_from_this(); }
  void give_up(std::uint64_t id, ErrorCode why) override;

  /// Has the poll loop look at this peer.
  void call_attention();

  [[nodiscard]] bool has_room_for_all() const { return !window_full_ && !any_paused_; }
  [[nodiscard]] bool has_room(std::string_view path) const;
  [[nodiscard]] Pressure pressure(std::string_view path) const;
  void tell_when_room(std::string_view path, const std::shared_ptr<Pending>& waiter);
  [[nodiscard]] std::string trouble() const;

  // For the poll loop.

  /// What was left when a session ended.
  struct Leftovers {
    std::vector<Batch> unsent;
    Outbox::Asks asks;
    ExportedStreams::Exports streams;
    std::shared_ptr<Channel::Listener> listener = {};
  };

  [[nodiscard]] std::uint64_t session() const;
  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> frames_taken_and_started() const;
  [[nodiscard]] bool has_frames() const;
  [[nodiscard]] std::size_t backlog() const;

  /// Whether anything that matters is undelivered, given the importance of what has been taken and not acknowledged.
  [[nodiscard]] bool has_mail(Importance in_flight) const;

  /// The session has opened with an env that has no streams.
  void refuse_streams();

  void set_near(bool is_near) { is_near_.set(is_near); }
  void set_heard(TimePoint time) { heard_.set(time); }
  void set_silent_since(TimePoint time) { silent_since_.set(time); }
  [[nodiscard]] bool any_paused() const { return any_paused_; }
  [[nodiscard]] std::shared_ptr<Channel::Listener> listener() const;

  /// The session is open, and these have been accepted. Tells whoever has not heard so.
  void report(const Receipts& accepted);

  /// Sets `filling`, and gives nothing, if the next frame should be left open until the next look.
  std::optional<Batch> take_frame(TimePoint now, bool& filling);

  std::shared_ptr<Pending> take_ask(std::uint64_t id);
  InFlight& in_flight() { return in_flight_; }

  /// Something has left the outbox, or the path has changed. `wanted` is how many bytes the session could use.
  void note_acknowledged(std::size_t wanted);
  void set_congestion(Congestion congestion);

  /// How many bytes may wait and be in flight.
  [[nodiscard]] std::size_t limit() const { return known_limit_.get(); }

  void set_trouble(std::string trouble);
  void pause(std::string_view path, const wire::Load& load);
  void resume(std::string_view path);
  Leftovers end_session();

 private:
  using Waiters = WeakList<Pending>;

  struct PausedTarget {
    wire::Load load;
    std::size_t count = 0;  ///< Posted since it began.
    std::size_t bytes = 0;
    Waiters waiters;
  };

  /// For posting, which comes behind what has been published.
  [[nodiscard]] std::unique_lock<SpinLock> lock_in_order() {
    if (place_in_audience != no_place && shared_->is_open()) shared_->hand_to(*this);
    return std::unique_lock(mutex_);
  }

  template <class Append>
  bool enqueue(std::unique_lock<SpinLock>& lock, const Append& append, bool is_loop_awake = false);
  [[nodiscard]] StreamExport::Way way_for(const wire::Envelope& envelope);
  void note_limit();
  std::vector<std::shared_ptr<Pending>> take_window_waiters();
  [[nodiscard]] bool is_full_for(std::string_view path) const { return window_full_ && limit_.is_full_for(path); }
  [[nodiscard]] bool at_hard_limit(const PausedTarget* pause, const wire::Envelope& envelope) const;
  [[nodiscard]] const PausedTarget* find_pause(std::string_view path) const;

  const std::shared_ptr<Runtime> runtime_;
  const std::shared_ptr<CommandQueue> commands_;
  const std::shared_ptr<ResolveQueue> queue_;
  const std::shared_ptr<SharedOutbox> shared_;
  const std::string name_;
  const std::uint64_t incarnation_;

  // Changed under the mutex, and read without it.
  std::atomic<bool> window_full_ = false;
  std::atomic<bool> is_overfull_ = false;
  std::atomic<bool> any_paused_ = false;
  std::atomic<bool> new_listener_ = false;

  RelaxedAtomic<std::size_t> known_limit_{OutboxLimit::least};

  // Only the poll loop writes these.
  RelaxedAtomic<TimePoint> heard_{TimePoint()};
  RelaxedAtomic<TimePoint> silent_since_{TimePoint()};
  RelaxedAtomic<bool> is_near_;  // Its route is a ring.
  InFlight in_flight_;

  mutable SpinLock mutex_;  // Guards the rest.
  Outbox outbox_{in_flight_};
  OutboxLimit limit_;
  ExportedStreams exports_;
  bool loop_knows_ = false;  // That the outbox has frames.
  std::uint64_t session_ = 0;
  std::uint64_t progress_ = 0;
  std::weak_ptr<Channel::Listener> listener_;
  Waiters window_waiters_;
  Waiters first_waiters_;  // For the same, and ahead of those.
  StringMap<PausedTarget> pauses_;
  std::size_t pause_bytes_ = 0;
  std::string address_;
  std::string trouble_;
};

}  // namespace askbus::detail
