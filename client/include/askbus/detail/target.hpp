#pragma once

#include <askbus/future.hpp>
#include <askbus/options.hpp>

namespace askbus::detail {

/// A recipient, with the settings for what is posted to it.
struct Target {
  enum class IfFull : std::uint8_t {
    wait,
    refuse,
    overfill,  ///< It had room a moment ago, and the sender must not wait.
  };

  std::shared_ptr<Recipient> recipient = {};
  std::optional<Duration> timeout = {};
  std::shared_ptr<const Headers> headers = {};
  std::shared_ptr<const RetryOptions> retry = {};

  /// Sends, or with `pending` asks. Returns false, and leaves the message alone, if it refuses for want of room.
  bool post(const Payload& message, const std::shared_ptr<Pending>& pending, IfFull if_full) const;

  /// These throw invalid_argument.
  void set_header(std::string_view name, std::string_view value);
  void set_retry(const RetryOptions& options);

  /// Adds those of a message that is being forwarded, under its own.
  void take_over(const MessageContext& message);

  [[nodiscard]] bool has_room() const;
  [[nodiscard]] Future<void> room() const;

  template <class Argument>
  bool post(Argument&& argument, const std::shared_ptr<Pending>& pending, IfFull if_full) const
    requires(!std::same_as<std::remove_cvref_t<Argument>, Payload>)
  {
    using M = MessageOf<Argument>;
    static_assert(std::is_class_v<M>, "askbus: a message is a struct or a string");
    if constexpr (std::same_as<Argument, M>) {
      return post(payload_of(argument, message_type<M>), pending, if_full);
    } else {
      return post(M(std::forward<Argument>(argument)), pending, if_full);
    }
  }
};

template <class M>
std::shared_ptr<Pending> make_pending_reply() {
  constexpr bool has_reply = !std::same_as<ReplyOf<M>, NoReply>;
  static_assert(
      has_reply,
      "askbus: this message has no Reply, so it cannot be asked. Add `using Reply = ...;` to it, or use send()");
  constexpr bool portable = has_reply && Portable<M>;
  // Named here, so that an error in the reply's type leads back to the caller's line.
  [[maybe_unused]] constexpr const Type& checked = reply_type<Stored<ReplyOf<M>>, portable>;
  return std::allocate_shared<PendingReply<ReplyOf<M>, portable>>(PoolAllocator<char>());
}

template <class M>
std::shared_ptr<Outcome<ReplyOf<M>>> as_outcome(std::shared_ptr<Pending>&& answer) {
  return std::static_pointer_cast<Outcome<ReplyOf<M>>>(std::move(answer));
}

template <class M, class... Fields>
concept NotWhole = sizeof...(Fields) != 1 || !(std::same_as<MessageOf<Fields>, M> && ...);

template <class M, class... Fields>
M assemble(Fields&&... fields) {
  if constexpr (Record<M>) {
    static_assert(sizeof...(Fields) == field_count<M>, "askbus: ask<M>(...) takes exactly M's fields, in order");
  }
  if constexpr (sizeof...(Fields) == 0) {
    return M{};
  } else {
    M message(std::forward<Fields>(fields)...);
    return message;
  }
}

}  // namespace askbus::detail
