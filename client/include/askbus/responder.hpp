#pragma once

#include <askbus/detail/asker.hpp>
#include <askbus/detail/types.hpp>

namespace askbus {
namespace detail {

class Cell;

/// An ask that its handler has put off. It fails the ask if it is destroyed unanswered. Any thread may call it.
class DeferredReply {
 public:
  DeferredReply(std::shared_ptr<Cell> cell, std::shared_ptr<Asker> asker, const Type& reply_type);
  ~DeferredReply();
  DeferredReply(const DeferredReply&) = delete;
  DeferredReply& operator=(const DeferredReply&) = delete;

  [[nodiscard]] const Type& reply_type() const { return reply_type_; }
  [[nodiscard]] const Asker& asker() const { return *asker_; }
  [[nodiscard]] bool cancelled() const;

  void reply(const Payload& value);
  void fail(const Error& cause);

  /// Takes on the duty of answering. Returns false if somebody already has.
  bool settle();

  /// Whoever settled it has given the answer.
  void close();
  [[nodiscard]] bool awaited() const { return !closed_ && !cancelled(); }

 private:
  std::shared_ptr<Cell> cell_;
  std::shared_ptr<Asker> asker_;
  const Type& reply_type_;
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
  [[nodiscard]] TimePoint deadline() const { return ask().asker().deadline(); }

 private:
  [[nodiscard]] detail::DeferredReply& ask() const {
    if (!ask_) throw Error(ErrorCode::invalid_argument, "this Responder is empty, or has been moved from");
    return *ask_;
  }

  std::shared_ptr<detail::DeferredReply> ask_;
};

}  // namespace askbus
