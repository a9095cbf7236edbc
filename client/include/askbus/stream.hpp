#pragma once

#include <askbus/detail/producer.hpp>
#include <askbus/detail/signature.hpp>
#include <askbus/detail/stream_reader.hpp>
#include <askbus/future.hpp>

#include <iterator>

namespace askbus {

/// For `co_yield askbus::moved(item)`, which moves an item that has a name on every compiler.
template <class T>
struct Moved {
  T* item;
};

template <class T>
Moved<T> moved(T& item) {
  return {std::addressof(item)};
}

/// Items of type T, which come once and in order, and then one end: complete, or an Error. It can be a reply or a
/// field. Dropping it cancels its producer. One thread at a time may read it.
///
/// A function that returns one may be a coroutine, which can `co_yield` items and `co_await` as a Task can.
template <class T>
class Stream {
 public:
  using value_type = T;

  struct promise_type : detail::Producer {
    Stream get_return_object() { return Stream(start(std::coroutine_handle<promise_type>::from_promise(*this))); }

    Yield yield_value(Moved<T> moved) { return yield(detail::payload_of(*moved.item, detail::message_type<T>)); }

    Yield yield_value(const T& item) {
      T copy(item);
      return yield_value(moved(copy));
    }

    Yield yield_value(T&& item) {
      static_assert(!detail::UnsafeTemporary<T>,
                    "askbus: g++ before 13 miscompiles `co_yield Item{...}`. Name it first: "
                    "`Item item{...}; co_yield askbus::moved(item);`");
      return yield_value(moved(item));
    }
  };

  /// For a range-based `for`, on a thread that may block.
  class Iterator {
   public:
    using value_type = T;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Stream& stream) : stream_(&stream) { ++*this; }

    T& operator*() const { return *item_; }
    T* operator->() const { return std::addressof(*item_); }
    bool operator==(std::default_sentinel_t /*end*/) const { return !item_; }
    void operator++(int) { ++*this; }

    Iterator& operator++() {
      item_.reset();
      if (detail::Payload item; stream_->reader().wait(item)) open(*stream_->reader_, stream_->decode_, item, item_);
      return *this;
    }

   private:
    Stream* stream_;
    mutable std::optional<T> item_;
  };

  /// No stream at all. Reading it throws invalid_argument.
  Stream() = default;
  Stream(Stream&&) noexcept = default;

  Stream& operator=(Stream&& other) noexcept {
    Stream last(std::move(other));
    std::swap(reader_, last.reader_);
    std::swap(decode_, last.decode_);
    return *this;
  }

  ~Stream() {
    if (reader_) reader_->abandon();
  }

  /// The next item, nothing at the end, or the stream's Error. After `limit` it fails with `timeout`. Neither that nor
  /// cancelling it loses an item.
  [[nodiscard]] Future<std::optional<T>> next(Duration limit = forever) {
    detail::StreamReader& its_reader = reader();
    auto next = std::allocate_shared<Next>(detail::PoolAllocator<char>(), reader_, decode_);
    next->number = its_reader.expect(next, limit);
    return Future<std::optional<T>>(std::move(next));
  }

  /// These block, and throw the stream's Error behind its last item.
  [[nodiscard]] Iterator begin() {
    detail::check_may_block();
    return Iterator(*this);
  }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

  explicit operator bool() const noexcept { return reader_ != nullptr; }

  // For the library.

  explicit Stream(std::shared_ptr<detail::StreamHandle> handle)
      : reader_(std::make_shared<detail::StreamReader>(std::move(handle))) {}

  void keep_until_end(std::shared_ptr<const detail::Origin> origin) {
    if (reader_) reader_->keep_until_end(std::move(origin));
  }

 private:
  friend struct detail::Codec<Stream>;

  /// Only a stream that has been in a body has one, so that the items of any other may be of any type.
  using Decode = T (*)(const detail::Payload&, detail::Runtime*);

  class Next final : public detail::Outcome<std::optional<T>> {
   public:
    Next(std::shared_ptr<detail::StreamReader> reader, Decode decode) : reader_(std::move(reader)), decode_(decode) {
      this->may_skip_inbox_ = true;
    }

    std::optional<T> take() override {
      this->claim_value();
      std::optional<T> value;
      if (detail::Payload item; reader_->take(number, item)) open(*reader_, decode_, item, value);
      return value;
    }

    std::uint64_t number = 0;

   private:
    void block(detail::LocalSender& endpoint) override {
      reader_->check_may_block_in(endpoint);
      detail::Pending::block(endpoint);
    }

    std::shared_ptr<detail::StreamReader> reader_;
    Decode decode_;
  };

  static void open(detail::StreamReader& reader, Decode decode, const detail::Payload& item, std::optional<T>& value) {
    if (detail::describes(item.type, detail::message_type<T>)) {
      value.emplace(std::move(*static_cast<T*>(item.object)));
      return;
    }
    if constexpr (std::same_as<T, RawMessage>)
      decode = [](const detail::Payload& raw, detail::Runtime*) { return detail::to_raw(raw); };
    reader.decode(item, [&value, decode](const detail::Payload& encoded, detail::Runtime* runtime) {
      if (decode == nullptr) detail::throw_local_only(detail::message_type<T>.name);
      value.emplace(decode(encoded, runtime));
    });
  }

  detail::StreamReader& reader() {
    if (!reader_) throw Error(ErrorCode::invalid_argument, "this Stream is empty, or has been moved from");
    return *reader_;
  }

  mutable std::shared_ptr<detail::StreamReader> reader_;  // Encoding takes it, as a move would.
  Decode decode_ = nullptr;
};

/// The writing end of make_stream(). Any thread may use it. If its last copy is dropped before close() or fail(), the
/// reader gets `handler_failed`.
template <class T>
class StreamWriter {
 public:
  StreamWriter() = default;
  explicit StreamWriter(std::shared_ptr<detail::StreamFeed> feed) : feed_(std::move(feed)) {}

  /// Returns false if the stream has ended, or its reader has gone. A thread waits here while the reader is behind. An
  /// endpoint cannot, so if it gets 16 MiB ahead the stream ends with `overloaded`.
  bool write(T item) const {  // NOLINT(*-use-nodiscard): the next one fails too
    return feed().write(detail::payload_of(item, detail::message_type<T>), false);
  }

  /// Also returns false if the reader is behind. The item then stays with the caller.
  [[nodiscard]] bool try_write(T&& item) const {
    return feed().write(detail::payload_of(item, detail::message_type<T>), true);
  }

  [[nodiscard]] bool try_write(const T& item) const { return try_write(T(item)); }

  /// Completes when the reader is no longer behind, or has gone.
  [[nodiscard]] Future<void> room() const { return Future<void>(feed().room()); }

  /// Whether the reader has gone.
  [[nodiscard]] bool cancelled() const { return feed().cancelled(); }

  /// Each ends the stream behind its last item. The first counts.
  void close() const { feed().end(nullptr); }
  void fail(const Error& error) const { feed().end(&error); }
  void fail(std::string_view text) const { fail(Error(ErrorCode::handler_failed, std::string(text))); }

 private:
  [[nodiscard]] detail::StreamFeed& feed() const {
    if (!feed_) throw Error(ErrorCode::invalid_argument, "this StreamWriter is empty, or has been moved from");
    return *feed_;
  }

  std::shared_ptr<detail::StreamFeed> feed_;
};

/// `auto [writer, stream] = askbus::make_stream<Frame>();`
template <class T>
std::pair<StreamWriter<T>, Stream<T>> make_stream() {
  const auto feed = std::make_shared<detail::StreamFeed>();
  return {StreamWriter<T>(feed), Stream<T>(feed->make_handle())};
}

template <class T>
struct detail::Codec<Stream<T>> {
  static constexpr Shape shape() { return {.name = "stream", .of = shape_of<T>().name}; }
  static std::size_t heap_size(const Stream<T>& /*stream*/) { return 0; }

  static void write(Encoder& encoder, const Stream<T>& stream) {
    if (!stream) return encoder.out().nil();
    encoder.write_stream(std::exchange(stream.reader_, nullptr)->hand_over(reply_type<T, true>));
  }

  static void read(Decoder& decoder, Stream<T>& stream) {
    stream = decoder.in().skip_nil() ? Stream<T>() : Stream<T>(decoder.read_stream());
    if constexpr (!std::same_as<T, RawMessage>) stream.decode_ = &decoded<T>;
  }
};

}  // namespace askbus
