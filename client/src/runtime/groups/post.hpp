#pragma once

#include "runtime/cell.hpp"

namespace askbus::detail {

/// A message for a group, encoded, so that it can wait, go to several members, or go to another after the first.
class Post {
 public:
  /// Throws bad_message or too_large.
  Post(const Payload& payload, const Postmark& postmark, std::size_t limit);

  [[nodiscard]] std::string_view type() const { return std::string_view(bytes_).substr(0, type_size_); }
  [[nodiscard]] std::string_view body() const { return std::string_view(bytes_).substr(type_size_); }
  [[nodiscard]] Payload payload() const { return {.name = type(), .body = body()}; }

  /// That of a send.
  [[nodiscard]] Postmark postmark() const {
    static const std::shared_ptr<Pending> no_ask;
    return {.sender = sender.get(), .pending = no_ask, .traceparent = traceparent};
  }

  std::shared_ptr<Cell> sender;
  std::shared_ptr<const std::string> traceparent;

 private:
  // Recycled, since it is kept until it is acknowledged, and then freed by another thread.
  std::basic_string<char, std::char_traits<char>, Recycler<char>> bytes_;
  std::size_t type_size_;
};

}  // namespace askbus::detail
