#pragma once

#include <askbus/limits.hpp>

#include <atomic>

#include "wire/streams.hpp"

namespace askbus::detail {

/// How far a stream's producer may be ahead of its reader. It starts small, so that a stream that is never read costs
/// little, grows while each of the two has to wait for the other, and shrinks while only the producer does.
/// It has no lock of its own: its pipe guards it.
class StreamWindow {
 public:
  /// What the windows of all of an env's streams may grow by.
  static constexpr std::size_t budget = 64 * mib;

  explicit StreamWindow(std::size_t first) : size_(first), first_(first), limit_(first) {}
  ~StreamWindow() { resize(first_); }
  StreamWindow(const StreamWindow&) = delete;
  StreamWindow& operator=(const StreamWindow&) = delete;

  /// Without one, it grows only to a small size. It must outlast this.
  void share_budget(std::atomic<std::size_t>& used) {
    used_ = &used;
    used += size_ - first_;
  }

  void set_largest(std::size_t bytes) { largest_ = bytes; }

  /// Takes back the first credit, for a producer that waits to be asked.
  void close() { limit_ = 0; }

  [[nodiscard]] bool has_room() const { return written_ < limit_; }
  [[nodiscard]] std::uint64_t limit() const { return limit_; }
  [[nodiscard]] std::uint64_t written() const { return written_; }
  [[nodiscard]] std::uint64_t unread() const { return written_ - read_; }
  [[nodiscard]] std::size_t size() const { return size_; }

  void note_written(std::size_t bytes) {
    written_ += bytes;
    reader_waits_ = false;
  }

  void note_read(std::size_t bytes) { read_ += bytes; }
  void note_blocked() { blocked_at_ = written_; }

  void note_starved() {
    reader_waits_ = true;
    grants_in_plenty_ = 0;
  }

  /// Returns whether the limit has moved.
  bool review() {
    if (reader_waits_ && blocked_at_ != 0) grow();
    if (limit_ > read_ + (size_ / 2)) return false;
    if (++grants_in_plenty_ % 8 == 0) resize(std::max(first_, size_ / 4 * 3));
    limit_ = read_ + size_;
    return true;
  }

 private:
  /// The last quarter of the budget is for windows up to this, so that a few large ones cannot take it all.
  static constexpr std::size_t small = 32 * kib;

  void grow() {
    // One item may be far larger than the window.
    const std::size_t overshoot = blocked_at_ - std::min(blocked_at_, limit_);
    blocked_at_ = 0;
    const std::size_t used =
        used_ != nullptr ? used_->load(std::memory_order_relaxed) : budget / 4 * 3;  // Only a hint.
    const auto left = [used](std::size_t of) { return of - std::min(of, used); };
    const std::size_t allowed = std::max(std::min(small, size_ + left(budget)), size_ + (left(budget / 4 * 3) / 2));
    resize(std::max(size_, std::min({std::max(small, 4 * (size_ + overshoot)), allowed, largest_})));
  }

  void resize(std::size_t size) {
    if (used_ != nullptr && size != size_) *used_ += size - size_;
    size_ = size;
  }

  std::size_t size_;
  const std::size_t first_;
  std::size_t largest_ = mib;
  std::atomic<std::size_t>* used_ = nullptr;
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;
  std::uint64_t limit_;
  std::uint64_t blocked_at_ = 0;
  unsigned grants_in_plenty_ = 0;
  bool reader_waits_ = false;
};

}  // namespace askbus::detail
