#pragma once

#include <askbus/detail/pending.hpp>

#include <functional>

namespace askbus::detail {

/// Moves the payload's object, or copies its bytes, into mail of its own.
inline std::unique_ptr<Mail> box_message(const Payload& message) {
  const std::size_t size = std::min(size_of(message), largest_max_message_size);  // So that it fits in 32 bits.
  std::unique_ptr<Mail> mail;
  if (message.type != nullptr) {
    mail = message.type->box(message.object);
  } else {
    RawMessage raw = to_raw(message);
    mail = box<RawMessage>(&raw);
  }
  mail->bytes = static_cast<std::uint32_t>(size);
  mail->local = true;
  return mail;
}

/// Uses up `mail`, and calls `each()` with every message at its front.
template <class Each>
void for_each_in(Mail& mail, const Each& each) {
  for (each(); mail.count > 1; each()) mail.pop();
}

/// Mail from another env, which is told when it comes to nothing.
class ForeignMail : public Mail {
 public:
  /// Returns true if the sender has kept the message at its front, and makes the dead letter if there is to be one.
  virtual bool hand_back(const Error& /*why*/) { return false; }

  /// Returns the sent message at its front.
  virtual void bounce(std::string_view target, const Error& why) = 0;

  /// Uses itself up: calls `each` with every sent message, and returns them all.
  virtual void bounce_all(std::string_view target, const Error& why,
                          const std::function<void(const Payload&)>& each) = 0;
};

[[noreturn]] inline void throw_no_stream_here() {
  throw Error(ErrorCode::bad_message,
              "a Stream has one reader, so it cannot be in a publication, or in an item of another");
}

/// What local mail takes besides its message: its place in the queue, and for an ask the state of its Future.
inline std::uint32_t mail_overhead(bool asked) { return sizeof(Mail) + (asked ? sizeof(Pending) : 0); }

/// The encoded form of a payload, on the stack if it is small. Throws bad_message or too_large.
class EncodedBody {
 public:
  EncodedBody(const Payload& payload, std::size_t limit, bool allows_streams = true);
  EncodedBody(const EncodedBody&) = delete;
  EncodedBody& operator=(const EncodedBody&) = delete;

  [[nodiscard]] std::string_view view() const { return view_; }

  /// Null if it has none.
  [[nodiscard]] const Streams* streams() const { return streams_; }

 private:
  std::array<char, 1024> storage_;
  Buffer buffer_;
  std::string_view view_;
  Streams own_streams_;
  const Streams* streams_;
};

}  // namespace askbus::detail
