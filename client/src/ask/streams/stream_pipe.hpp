#pragma once

#include <askbus/detail/coroutine.hpp>
#include <askbus/detail/pending.hpp>

#include "ask/recipient.hpp"
#include "ask/streams/stream_window.hpp"

namespace askbus::detail {

/// Takes a stream's items to another env, in place of a reader. Only one thread at a time writes to it.
class StreamSink {
 public:
  virtual ~StreamSink() = default;

  /// Any thread may ask, also under its pipe's lock. When the answer turns to yes, the sink calls its pipe's pump().
  [[nodiscard]] virtual bool has_room() = 0;

  virtual void write(const Payload& item) = 0;
  virtual void end(const Error* failure) = 0;
};

/// A producer that the pipe must speak to. Any thread may call it, with no lock held.
class StreamSource {
 public:
  virtual ~StreamSource() = default;

  /// Items may begin up to there. Calls can overtake each other.
  virtual void allow(std::uint64_t limit) = 0;

  /// Nobody will read any more.
  virtual void drop() = 0;
};

/// One stream within one process: the items between its producer and its reader or sink, and its end. To the producer
/// it is a ReplyChannel, whose answer ends the stream. Any thread may call it, but each end only one at a time.
class StreamPipe final : public ReplyChannel, public std::enable_shared_from_this<StreamPipe> {
 public:
  /// `runtime` may be null until some env has to do with it.
  StreamPipe(std::shared_ptr<Runtime> runtime, std::size_t first_window);

  /// Before it is shared. If the source `waits`, it is allowed nothing until the stream is claimed.
  void set_source(std::shared_ptr<StreamSource> source, bool waits);
  void set_host(const LocalSender* endpoint, bool is_users) {
    host_ = endpoint;
    is_users_ = is_users;
  }

  /// A shutdown waits for no other.
  [[nodiscard]] bool is_users() const { return is_users_; }

  /// The endpoint that runs its producer, if any. Only for comparing.
  [[nodiscard]] const LocalSender* host() const { return host_; }

  void join_env(const std::shared_ptr<Runtime>& runtime);
  [[nodiscard]] std::shared_ptr<Runtime> runtime() const;
  void keep_until_end(std::shared_ptr<const Origin> origin);

  // For the producer.

  /// Never waits, and may move from the item. Returns whether there is room for another.
  bool write(const Payload& item);

  /// Items that have come in a session, whose last costs `last_cost`. Returns false if they are beyond its credit.
  bool write_encoded(std::string_view envelopes, std::uint32_t count, std::size_t cost, std::size_t last_cost);

  /// The source has used up its credit. The window may grow to `largest`.
  void note_blocked(std::size_t largest);

  [[nodiscard]] bool has_room() const;
  [[nodiscard]] std::uint64_t written() const;
  [[nodiscard]] std::uint64_t unread() const;

  /// Ends when it has room, or has been cancelled.
  std::shared_ptr<Outcome<void>> room();

  bool begin() override { return true; }
  void reply(const Payload& /*value*/) override { end(nullptr); }
  void fail(const Error& cause) override { end(&cause); }
  [[nodiscard]] bool passes_deadline_on() const override { return false; }

  // For the reader.

  /// With that of a handle. Returns false if somebody else is its reader, or has been.
  bool claim(std::uint32_t generation);

  /// The reader hands it on, with what it has taken and not read. Only the handle that it returns can claim the rest.
  std::shared_ptr<StreamHandle> unclaim(IntrusiveQueue<Mail>& unread, std::size_t bytes_read);

  /// `items` can encode those that are objects.
  void set_item_type(const Type& items) { item_type_ = &items; }

  /// The same item, with a type that can encode it if there is one.
  [[nodiscard]] Payload encodable(Payload item) const;

  struct Taken {
    bool has_ended = false;  ///< No item is left, and none will come.
    std::optional<Error> failure = {};
    std::size_t report_at = 0;  ///< How many bytes to read before the next call.
  };

  /// Reports what has been read. If `items` is empty, it gets all that there are.
  Taken take(IntrusiveQueue<Mail>& items, std::size_t bytes_read);

  /// Starts `waiter`, which ends after `limit`, or when there is an item or an end. It replaces any other.
  void tell_when_ready(const std::shared_ptr<Pending>& waiter, Duration limit, bool is_ready);

  /// After a claim: from now on the items go there.
  void pour_into(std::shared_ptr<StreamSink> sink);
  void pump();

  /// With a generation, only if that can still claim it.
  void cancel(std::optional<std::uint32_t> generation = {});

 private:
  void end(const Error* failure);
  void drain(std::unique_lock<SpinLock>& lock);
  void settle(std::unique_lock<SpinLock>& lock);
  [[nodiscard]] bool has_room_locked() const;
  std::shared_ptr<Recipient> anchor();

  const LocalSender* host_ = nullptr;
  bool is_users_ = true;
  std::atomic<const Type*> item_type_ = nullptr;
  std::atomic<bool> is_direct_ = false;  // It has a sink and no queue, so the producer writes to the sink itself.

  // The mutex guards the rest.
  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<Recipient> anchor_;  // What its waits are about.
  std::shared_ptr<StreamSource> source_;
  std::shared_ptr<StreamSink> sink_;  // Set once.
  std::shared_ptr<const Origin> origin_;
  IntrusiveQueue<Mail> items_;
  StreamWindow window_;
  std::weak_ptr<Pending> reader_;
  WeakList<Pending> producers_;
  std::unique_ptr<Error> failure_;
  std::uint32_t generation_ = 0;
  bool has_objects_ = false;  // Its items are users' objects, which only some threads may touch.
  bool has_ended_ = false;
  bool sink_has_ended_ = false;
  bool is_claimed_ = false;
  bool is_draining_ = false;
};

/// The right to become a stream's reader. Once nobody has it, the stream is cancelled.
class StreamHandle {
 public:
  explicit StreamHandle(std::shared_ptr<StreamPipe> its_pipe, std::uint32_t its_generation = 0)
      : pipe(std::move(its_pipe)), generation(its_generation) {}
  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
  ~StreamHandle() { pipe->cancel(generation); }
  StreamHandle(const StreamHandle&) = delete;
  StreamHandle& operator=(const StreamHandle&) = delete;

  const std::shared_ptr<StreamPipe> pipe;
  const std::uint32_t generation;
};

/// For those of a body that an env is about to keep, and may let go of on a thread that runs no user code.
inline void join_env(const Streams* streams, const std::shared_ptr<Runtime>& runtime) {
  if (streams == nullptr) return;
  for (const std::shared_ptr<StreamHandle>& stream : *streams) stream->pipe->join_env(runtime);
}

inline Error taken_by_another() {
  return {ErrorCode::invalid_argument, "a stream has one reader, and another has taken this one", true};
}

}  // namespace askbus::detail
