#pragma once

#include "runtime/cell.hpp"

namespace askbus::detail {

/// A message for a group, encoded, so that it can wait, go to several members, or go to another after the first.
struct Post {
  /// Throws bad_message or too_large.
  Post(const Payload& payload, const Postmark& postmark, std::size_t limit)
      : message(to_raw(payload)),
        sender(postmark.sender != nullptr ? postmark.sender->shared_from_this() : nullptr),
        traceparent(postmark.traceparent) {
    if (message.bytes.size() > limit) Buffer({}, limit).reserve(message.bytes.size());  // Which throws too_large.
  }

  [[nodiscard]] Payload payload() const { return {.name = message.type, .body = message.bytes}; }

  double deliver_to(Recipient& recipient, const std::shared_ptr<Pending>& pending = nullptr) const {
    return recipient.deliver(payload(), {.sender = sender.get(), .pending = pending, .traceparent = traceparent});
  }

  RawMessage message;
  std::shared_ptr<Cell> sender;
  std::shared_ptr<const std::string> traceparent;
};

}  // namespace askbus::detail
