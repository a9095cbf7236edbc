#pragma once

#include "ask/headers.hpp"
#include "ask/mail.hpp"
#include "ask/recipient.hpp"

namespace askbus::detail {

/// A message for a group, encoded, so that it can wait, go to several members, or go to another after the first.
class EncodedMessage {
 public:
  /// Throws bad_message or too_large.
  EncodedMessage(const Payload& payload, const SendContext& context, std::size_t limit, bool allows_streams)
      : sender(context.sender != nullptr ? context.sender->shared_from_this() : nullptr),
        headers(context.headers),
        type_size_(payload.name.size()) {
    const EncodedBody body(payload, limit, allows_streams);
    if (body.streams() != nullptr) streams_ = std::make_shared<const Streams>(*body.streams());
    bytes_.reserve(type_size_ + body.view().size());
    bytes_.append(payload.name).append(body.view());
  }

  [[nodiscard]] std::string_view type() const { return std::string_view(bytes_).substr(0, type_size_); }
  [[nodiscard]] std::string_view body() const { return std::string_view(bytes_).substr(type_size_); }
  [[nodiscard]] Payload payload() const { return {.name = type(), .body = body(), .streams = streams_.get()}; }

  /// That of a send.
  [[nodiscard]] SendContext context() const {
    static const std::shared_ptr<Pending> no_ask;
    return {.sender = sender.get(), .pending = no_ask, .headers = headers};
  }

  std::shared_ptr<LocalSender> sender;
  std::shared_ptr<const Headers> headers;

 private:
  // Pooled, since it is kept until it is acknowledged, and then freed by another thread.
  std::basic_string<char, std::char_traits<char>, PoolAllocator<char>> bytes_;
  std::size_t type_size_;
  std::shared_ptr<const Streams> streams_;
};

}  // namespace askbus::detail
