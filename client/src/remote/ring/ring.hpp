#pragma once

#include <askbus/error.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

namespace askbus::detail {

/// The counters of one ring, in memory that both sides can write. Those that different sides change lie apart.
struct RingState {
  alignas(128) std::atomic<std::uint64_t> written;  ///< Bytes, ever.
  alignas(128) std::atomic<std::uint64_t> read;
  alignas(128) std::atomic<std::uint32_t> reader_sleeps;  ///< Whoever clears one of these two rings that side's bell.
  std::atomic<std::uint32_t> writer_waits;
  std::atomic<std::uint32_t> closed;  ///< By the writer, on purpose.
};

static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

/// A queue of frames between two processes. Each frame is a 32-bit size and the bytes, wrapping at the end. The other
/// side can change any of it at any time, so each side keeps its own position, and checks what it reads.
struct Ring {
  using Size = std::uint32_t;

  RingState& state;
  std::span<char> bytes;

  static Error rubbish() { return {ErrorCode::bad_message, "its env has written rubbish into their ring"}; }

  /// Clears the flag, and returns whether it was set. Reading alone leaves its cache line shared.
  static bool take(std::atomic<std::uint32_t>& flag) { return flag != 0 && flag.exchange(0) != 0; }
};

/// It belongs to one thread at a time.
class RingWriter {
 public:
  explicit RingWriter(const Ring& ring) : ring_(ring) {}

  /// Writes one frame of two parts, or returns false if there is no room. Throws bad_message.
  bool write(std::string_view head, std::string_view rest) {
    const auto size = static_cast<Ring::Size>(head.size() + rest.size());
    if (!has_room_for(sizeof size + size)) return false;
    const auto prefix = std::bit_cast<std::array<char, sizeof size>>(size);
    for (const std::string_view part : {std::string_view(prefix.data(), prefix.size()), head, rest}) put(part);
    ring_.state.written = written_;
    return true;
  }

  /// After writing.
  bool must_wake_reader() { return Ring::take(ring_.state.reader_sleeps); }

  /// Has the reader wake this side when it next makes room. Try once more after it.
  void wait_for_room() { ring_.state.writer_waits = 1; }

  void close() { ring_.state.closed = 1; }

 private:
  bool has_room_for(std::size_t bytes) {
    if (written_ - read_ + bytes <= ring_.bytes.size()) return true;
    const std::uint64_t read = ring_.state.read;
    if (read < read_ || read > written_) throw Ring::rubbish();
    read_ = read;
    return written_ - read_ + bytes <= ring_.bytes.size();
  }

  void put(std::string_view part) {
    const std::span<char> to_end = ring_.bytes.subspan(written_ % ring_.bytes.size());
    const std::size_t first = part.copy(to_end.data(), to_end.size());
    part.copy(ring_.bytes.data(), part.size(), first);
    written_ += part.size();
  }

  Ring ring_;
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;  // As last seen.
};

/// It belongs to one thread at a time.
class RingReader {
 public:
  explicit RingReader(const Ring& ring) : ring_(ring) {}

  [[nodiscard]] bool has_more() const { return ring_.state.written != read_; }

  /// Copies the next frame to `buffer`, where the writer cannot change it. Only if has_more(). Throws bad_message, also
  /// if it does not fit.
  std::string_view read(std::span<char> buffer) {
    const std::uint64_t unread = ring_.state.written - read_;
    std::array<char, sizeof(Ring::Size)> prefix{};
    if (unread < prefix.size() || unread > ring_.bytes.size()) throw Ring::rubbish();
    get(prefix);
    const auto size = std::bit_cast<Ring::Size>(prefix);
    if (size > unread - prefix.size() || size > buffer.size()) throw Ring::rubbish();
    get(buffer.first(size));
    return {buffer.data(), size};
  }

  /// Gives the room of what has been read back. Returns whether the writer must be woken.
  bool release() {
    ring_.state.read = read_;
    return Ring::take(ring_.state.writer_waits);
  }

  /// Has the writer wake this side with its next frame. Ask has_more() after it.
  void sleep() {
    if (ring_.state.reader_sleeps == 0) ring_.state.reader_sleeps = 1;
  }

  [[nodiscard]] bool is_closed() const { return ring_.state.closed != 0; }

 private:
  void get(std::span<char> part) {
    const std::string_view all(ring_.bytes.data(), ring_.bytes.size());
    const std::size_t first = all.copy(part.data(), part.size(), read_ % all.size());
    all.copy(part.subspan(first).data(), part.size() - first);
    read_ += part.size();
  }

  Ring ring_;
  std::uint64_t read_ = 0;
};

}  // namespace askbus::detail
