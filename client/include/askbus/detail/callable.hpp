#pragma once

#include <askbus/detail/target.hpp>

namespace askbus {

template <class Api>
class Typed;

namespace detail {

/// What refs, selections and Typeds have in common. `Self` has `settings()`, the Target that holds these,
/// `post(message, pending_or_nullptr, if_full)`, and `targets()`, which lists all that a send would reach.
template <class Self>
class Callable {
  using IfFull = Target::IfFull;

 public:
  /// When the target is full, a thread outside the pool waits here, and an endpoint gets no more mail until there is
  /// room. A message that is not delivered becomes a dead letter. If the cause is too_large, bad_message or
  /// overloaded and is known at once, the Error is thrown as well.
  template <class M>
  void send(M&& message) const {
    self().post(std::forward<M>(message), nullptr, IfFull::wait);
  }

  /// Waits for room as send() does. Every failure comes through the Future.
  template <class M>
  auto ask(M&& message) const {
    auto answer = make_pending_reply<MessageOf<M>>();
    self().post(std::forward<M>(message), answer, IfFull::wait);
    return FutureFor<ReplyOf<MessageOf<M>>, M>(as_outcome<MessageOf<M>>(std::move(answer)));
  }

  /// `ask<Greet>(name)` is `ask(Greet{name})`, and can be awaited directly on every compiler.
  template <class M, class... Fields>
    requires NotWhole<M, Fields...>
  auto ask(Fields&&... fields) const {
    return FutureFor<ReplyOf<M>, Fields...>(ask(assemble<M>(std::forward<Fields>(fields)...)).release());
  }

  /// When the target is full these neither wait nor hold the endpoint: they return nothing, and the message stays
  /// with the caller.
  template <class M>
  [[nodiscard]] bool try_send(M&& message) const {
    return self().post(std::forward<M>(message), nullptr, IfFull::refuse);
  }

  template <class M>
  [[nodiscard]] auto try_ask(M&& message) const {
    std::optional<FutureFor<ReplyOf<MessageOf<M>>, M>> future;
    auto answer = make_pending_reply<MessageOf<M>>();
    if (self().post(std::forward<M>(message), answer, IfFull::refuse))
      future.emplace(as_outcome<MessageOf<M>>(std::move(answer)));
    return future;
  }

  /// Completes when those two are worth trying again. It fails with `overloaded` if the target stays full and does not
  /// move for send_timeout.
  [[nodiscard]] Future<void> room() const {
    const std::vector<Target> targets = self().targets();
    const auto full = std::ranges::find_if_not(targets, &Target::has_room);
    return (full != targets.end() ? *full : targets.front()).room();
  }

  // Each of these gives a copy with one more setting.

  /// Its asks have this limit in place of the env's, and inherit no deadline or cancellation.
  template <class Rep, class Period>
  [[nodiscard]] Self with_timeout(std::chrono::duration<Rep, Period> timeout) const {
    Self copy = self();
    copy.settings().timeout = saturate(timeout);
    return copy;
  }

  /// Its messages carry this header to their handlers. Names are letters, digits and `-_.`, and case does not count.
  [[nodiscard]] Self with_header(std::string_view name, std::string_view value) const {
    Self copy = self();
    copy.settings().set_header(name, value);
    return copy;
  }

  /// The W3C header, which handlers pass on by themselves.
  [[nodiscard]] Self with_traceparent(std::string_view traceparent) const {
    return with_header("traceparent", traceparent);
  }

  /// Its asks are tried again after a failure that may pass.
  [[nodiscard]] Self with_retry(const RetryOptions& options = {}) const {
    Self copy = self();
    copy.settings().set_retry(options);
    return copy;
  }

  /// Posting a type that is not in `Api`, a `Messages<...>`, is a compile error.
  template <class Api>
  [[nodiscard]] Typed<Api> as() const {
    return Typed<Api>(self());
  }

 private:
  friend Self;
  Callable() = default;

  [[nodiscard]] const Self& self() const { return static_cast<const Self&>(*this); }
};

}  // namespace detail

}  // namespace askbus
