#include "ask/mail.hpp"

#include "ask/recipient.hpp"

namespace askbus::detail {

Mail::Mail() = default;
Mail::~Mail() = default;

std::shared_ptr<Recipient> MessageContext::from() const {
  if (headers && !headers->encoded_sender.empty()) return headers->first_sender;
  return sender || !reply_to ? sender : reply_to->caller();
}

// NOLINTNEXTLINE(*-member-init): `storage_` is written before it is read
EncodedBody::EncodedBody(const Payload& payload, std::size_t limit, bool allows_streams)
    : buffer_(storage_, limit), view_(payload.body), streams_(payload.streams) {
  if (payload.type != nullptr) {
    encode(payload, buffer_, allows_streams ? &own_streams_ : nullptr);
    if (!own_streams_.empty()) streams_ = &own_streams_;
    view_ = buffer_.view();
  } else if (streams_ != nullptr && !allows_streams) {
    throw_no_stream_here();
  } else if (view_.size() > limit) {
    buffer_.reserve(view_.size());  // Throws the same too_large.
  }
}

}  // namespace askbus::detail
