#pragma once

#include <askbus/address.hpp>
#include <askbus/detail/target.hpp>
#include <askbus/fields.hpp>

#include <compare>

namespace askbus {

/// Stops an endpoint once the mail before it has been handled. It passes a full inbox.
struct PoisonPill {
  ASKBUS_MESSAGE("askbus.PoisonPill");
};

/// One incarnation of one endpoint, in any env. It never reaches a successor at the same path. A cheap value that
/// any thread may use, that can be a message's field, and that may outlive its env.
class RpcEndpointRef {
  using IfFull = detail::Target::IfFull;

 public:
  /// A ref to nobody, as sender() is for a message from outside any endpoint.
  RpcEndpointRef() = default;
  explicit RpcEndpointRef(std::shared_ptr<detail::Recipient> recipient) : target_{.recipient = std::move(recipient)} {}

  /// When the target is full, a thread outside the pool waits here, and an endpoint gets no more mail until there is
  /// room. A message that is not delivered becomes a dead letter. If the cause is too_large, bad_message or
  /// overloaded and is known at once, the Error is thrown as well.
  template <class M>
  void send(M&& message) const {
    target_.post(std::forward<M>(message), nullptr, IfFull::wait);
  }

  /// Waits for room as send() does. Every failure comes through the Future.
  template <class M>
  auto ask(M&& message) const {
    auto answer = detail::make_pending_reply<detail::MessageOf<M>>();
    target_.post(std::forward<M>(message), answer, IfFull::wait);
    return detail::FutureFor<detail::ReplyOf<detail::MessageOf<M>>, M>(
        detail::as_outcome<detail::MessageOf<M>>(std::move(answer)));
  }

  /// `ask<Greet>(name)` is `ask(Greet{name})`, and can be awaited directly on every compiler.
  template <class M, class... Fields>
    requires detail::NotWhole<M, Fields...>
  auto ask(Fields&&... fields) const {
    return detail::FutureFor<detail::ReplyOf<M>, Fields...>(
        ask(detail::assemble<M>(std::forward<Fields>(fields)...)).release());
  }

  /// When the target is full these neither wait nor hold the endpoint: they return nothing, and the message stays
  /// with the caller.
  template <class M>
  [[nodiscard]] bool try_send(M&& message) const {
    return target_.post(std::forward<M>(message), nullptr, IfFull::refuse);
  }

  template <class M>
  [[nodiscard]] auto try_ask(M&& message) const {
    std::optional<detail::FutureFor<detail::ReplyOf<detail::MessageOf<M>>, M>> future;
    auto answer = detail::make_pending_reply<detail::MessageOf<M>>();
    if (target_.post(std::forward<M>(message), answer, IfFull::refuse))
      future.emplace(detail::as_outcome<detail::MessageOf<M>>(std::move(answer)));
    return future;
  }

  /// The same ref, whose asks have this limit in place of the env's, and inherit no deadline or cancellation.
  template <class Rep, class Period>
  [[nodiscard]] RpcEndpointRef with_timeout(std::chrono::duration<Rep, Period> timeout) const {
    RpcEndpointRef ref = *this;
    ref.target_.timeout = saturate(timeout);
    return ref;
  }

  /// The same ref, whose messages carry this W3C `traceparent` header. Handlers pass it on by themselves.
  [[nodiscard]] RpcEndpointRef with_traceparent(std::string_view traceparent) const;

  /// `askbus://ENV/user/a`, or the askbus.tcp form if the env listens.
  [[nodiscard]] std::string uri() const;
  [[nodiscard]] std::string path() const;
  [[nodiscard]] std::string name() const;
  [[nodiscard]] EnvId env_id() const;

  explicit operator bool() const noexcept { return target_.recipient != nullptr; }
  bool operator==(const RpcEndpointRef& other) const noexcept { return identity() == other.identity(); }
  std::strong_ordering operator<=>(const RpcEndpointRef& other) const noexcept {
    return identity() <=> other.identity();
  }

  /// For the library.
  [[nodiscard]] const std::shared_ptr<detail::Recipient>& recipient() const { return target_.recipient; }

 private:
  friend class Selection;
  friend struct std::hash<RpcEndpointRef>;

  /// The env's incarnation and the endpoint's uid.
  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> identity() const noexcept;

  detail::Target target_;
};

std::ostream& operator<<(std::ostream& out, const RpcEndpointRef& ref);

}  // namespace askbus

template <>
struct std::hash<askbus::RpcEndpointRef> {
  std::size_t operator()(const askbus::RpcEndpointRef& ref) const noexcept {
    const auto [incarnation, uid] = ref.identity();
    return incarnation + uid;
  }
};
