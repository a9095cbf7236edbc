#pragma once

#include <askbus/detail/reply_channel.hpp>
#include <askbus/detail/stopwatch.hpp>
#include <askbus/detail/types.hpp>

namespace askbus {
namespace detail {

class Cell;
class DeferredReply;

/// The one place where a handler ends, whether it returns, throws, is a coroutine or has left a Responder.
struct HandlerExit {
  /// What an error counts as, in Stats.
  enum class Counts : std::uint8_t { nothing, refusal, failure };

  void returned(const Payload& reply) const;
  void failed(const Error& why, Counts counts) const;

  Cell& cell;
  ReplyChannel* reply_to;  ///< Null if nobody is to be answered.
  const Origin* origin = nullptr;
  const std::shared_ptr<ReplyChannel>* deferred = nullptr;  ///< Owns `reply_to`, unless the current message does.
};

/// A message for as long as its handler has it.
struct Handling {
  HandlerExit exit;
  std::shared_ptr<const void> message = {};  ///< Kept for a coroutine, which may have taken it by reference.
  std::shared_ptr<DeferredReply> deferred = {};
  Stopwatch* stopwatch = nullptr;
  bool may_hand_over = false;  ///< It can still be forwarded or stashed.
  bool is_remote = false;
};

/// An ask that its handler has put off. It fails the ask if it is destroyed unanswered. Any thread may call it.
class DeferredReply {
 public:
  DeferredReply(std::shared_ptr<Cell> cell, const MessageContext& ask, const Type& reply_type,
                const Stopwatch& stopwatch = {});
  ~DeferredReply();
  DeferredReply(const DeferredReply&) = delete;
  DeferredReply& operator=(const DeferredReply&) = delete;

  [[nodiscard]] const Type& reply_type() const { return reply_type_; }
  [[nodiscard]] const ReplyChannel& reply_to() const { return *reply_to_; }
  [[nodiscard]] bool cancelled() const;

  void reply(const Payload& value);
  void fail(const Error& cause);

  /// Takes on the duty of answering. Returns false if somebody already has.
  bool settle();

  /// Whoever settled it has given the answer.
  void close();
  [[nodiscard]] bool awaited() const { return !closed_ && !cancelled(); }

 private:
  [[nodiscard]] HandlerExit exit() const { return {*cell_, reply_to_.get(), origin_.get(), &reply_to_}; }

  std::shared_ptr<Cell> cell_;
  std::shared_ptr<ReplyChannel> reply_to_;
  std::shared_ptr<const Origin> origin_;  // Until it is closed.
  const Type& reply_type_;
  const Stopwatch stopwatch_;
  std::atomic<bool> settled_ = false;
  std::atomic<bool> closed_ = false;
};

}  // namespace detail

/// Answers an ask later, from any thread. The first answer counts. If the last copy is dropped unanswered, the ask
/// fails with `handler_failed`.
template <class T>
class Responder {
 public:
  Responder() = default;
  explicit Responder(std::shared_ptr<detail::DeferredReply> ask) : ask_(std::move(ask)) {}

  void reply(detail::Stored<T> value) const { ask().reply(detail::payload_of(value, ask().reply_type())); }
  void reply() const
    requires std::is_void_v<T>
  {
    reply({});
  }

  /// The caller gets the Error's code; that of a Refusal is `refused`.
  void fail(const Error& error) const { ask().fail(error); }

  /// The caller gets `handler_failed`.
  void fail(std::string_view text) const { fail(Error(ErrorCode::handler_failed, std::string(text))); }
  void fail(const std::exception& exception) const {
    const auto* error = dynamic_cast<const Error*>(&exception);
    error != nullptr ? fail(*error) : fail(exception.what());
  }

  /// Whether the caller has stopped waiting.
  [[nodiscard]] bool cancelled() const { return ask().cancelled(); }
  [[nodiscard]] TimePoint deadline() const { return ask().reply_to().deadline(); }

 private:
  [[nodiscard]] detail::DeferredReply& ask() const {
    if (!ask_) throw Error(ErrorCode::invalid_argument, "this Responder is empty, or has been moved from");
    return *ask_;
  }

  std::shared_ptr<detail::DeferredReply> ask_;
};

}  // namespace askbus
