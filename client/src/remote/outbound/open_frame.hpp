// What an outbox knows of the frame that it is filling.
#pragma once

#include <askbus/time.hpp>

#include <limits>
#include <string>
#include <utility>

#include "same_text.hpp"
#include "wire/envelope.hpp"

namespace askbus::detail {

/// That of the last envelope in a frame, which the next need not repeat.
class LastRoute {
 public:
  /// Under a mount, many paths share a uid.
  [[nodiscard]] bool is(const wire::Route& route) const {
    return route.target_uid == target_ && route.sender_uid == sender_ && same_text(route.target, path_);
  }

  void set(const wire::Route& route) {
    forget();  // In case the copy of the path throws.
    path_ = route.target;
    target_ = route.target_uid;
    sender_ = route.sender_uid;
  }

  void forget() { sender_ = nobody; }

 private:
  static constexpr std::uint64_t nobody = std::numeric_limits<std::uint64_t>::max();

  std::uint64_t target_ = 0;
  std::uint64_t sender_ = nobody;
  std::string path_;
};

/// Says whether a frame is worth leaving open for now: senders are busy, and have added to it since the last look.
class FillWatch {
 public:
  bool is_filling(std::size_t count, TimePoint now) {
    constexpr Duration longest_fill = std::chrono::microseconds(300);
    if (!busy_ && count == 1) return false;
    if (count_at_last_look_ == 0) first_look_ = now;
    return std::exchange(count_at_last_look_, count) != count && now - first_look_ < longest_fill;
  }

  /// A frame has been taken, with so many envelopes.
  void note_taken(std::size_t count) {
    count_at_last_look_ = 0;
    busy_ = count > 1;
  }

 private:
  std::size_t count_at_last_look_ = 0;
  TimePoint first_look_;
  bool busy_ = false;
};

}  // namespace askbus::detail
