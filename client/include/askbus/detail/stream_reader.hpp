#pragma once

#include <askbus/detail/pending.hpp>

#include <functional>
#include <mutex>

namespace askbus::detail {

class StreamPipe;

/// The reading end of a stream, whatever its items' type. One thread at a time may call it.
class StreamReader {
 public:
  explicit StreamReader(std::shared_ptr<StreamHandle> handle);
  ~StreamReader();
  StreamReader(const StreamReader&) = delete;
  StreamReader& operator=(const StreamReader&) = delete;

  /// Blocks for the next item, which lasts until the next call. Returns false at the end, or throws the stream's error.
  bool wait(Payload& item);

  /// Throws invalid_argument if that endpoint runs its producer.
  void check_may_block_in(const LocalSender& endpoint) const;

  /// Starts `waiter`, which ends once take() will not have to wait, or after `limit`. Returns its number.
  std::uint64_t expect(const std::shared_ptr<Pending>& waiter, Duration limit);

  /// As wait(). Throws invalid_argument unless `number` is that of the latest expect().
  bool take(std::uint64_t number, Payload& item);

  /// Reads an item that is not of the reader's own type. One that does not fit ends the stream.
  void decode(Payload item, const std::function<void(const Payload&, Runtime*)>& read);

  /// Gives up all that it has not read, for a body. `items` can encode them.
  std::shared_ptr<StreamHandle> hand_over(const Type& items);

  void keep_until_end(std::shared_ptr<const Origin> origin);

  /// Its Stream is gone. Unlike the rest, it may overlap take().
  void abandon();

 private:
  bool find_item();
  bool give(Payload& item);
  void claim();
  void drop_given();

  std::shared_ptr<StreamHandle> handle_;
  const std::shared_ptr<StreamPipe> pipe_;
  std::shared_ptr<Runtime> runtime_;
  IntrusiveQueue<Mail> taken_;
  std::size_t unreported_ = 0;  // Bytes that it has read, and that the pipe still counts.
  std::size_t report_at_ = 0;
  std::uint64_t last_number_ = 0;
  std::unique_ptr<Error> failure_;
  bool has_given_ = false;  // The first of `taken_`.
  bool has_claimed_ = false;
  bool has_ended_ = false;
};

/// What StreamWriter's copies share. Any thread may call it.
class StreamFeed {
 public:
  StreamFeed();
  ~StreamFeed();
  StreamFeed(const StreamFeed&) = delete;
  StreamFeed& operator=(const StreamFeed&) = delete;

  /// Call it once.
  [[nodiscard]] std::shared_ptr<StreamHandle> make_handle() const;

  /// Returns false, and leaves the item alone, if it is not taken.
  bool write(const Payload& item, bool only_if_room);
  void end(const Error* failure);
  [[nodiscard]] bool cancelled() const;
  [[nodiscard]] std::shared_ptr<Outcome<void>> room() const;

 private:
  const std::shared_ptr<StreamPipe> pipe_;
  std::recursive_mutex mutex_;  // The pipe takes one writer at a time. A reader that it wakes may call back.
  bool has_room_ = true;
  bool has_ended_ = false;
};

}  // namespace askbus::detail
