#include "ask/mail.hpp"

#include "ask/recipient.hpp"

namespace askbus::detail {

Mail::Mail() = default;
Mail::~Mail() = default;

std::shared_ptr<Recipient> MessageContext::from() const { return sender || !reply_to ? sender : reply_to->caller(); }

// NOLINTNEXTLINE(*-member-init): `storage_` is written before it is read
EncodedBody::EncodedBody(const Payload& payload, std::size_t limit) : buffer_(storage_, limit), view_(payload.body) {
  if (payload.type != nullptr) {
    encode(payload, buffer_);
    view_ = buffer_.view();
  } else if (view_.size() > limit) {
    buffer_.reserve(view_.size());  // Throws the same too_large.
  }
}

}  // namespace askbus::detail
