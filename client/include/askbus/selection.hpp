#pragma once

#include <askbus/rpc_endpoint_ref.hpp>

namespace askbus {

/// Whatever is at a path, in any env, at the time that each message gets there. The path may hold `*` and `?`.
/// Any thread may use it.
class Selection {
 public:
  Selection(std::shared_ptr<detail::Runtime> runtime, Uri uri);

  /// Reaches every match. With none, the message is a dead letter.
  template <class M>
  void send(M&& message) const {
    if (remote_) return remote_.send(std::forward<M>(message));
    if constexpr (std::is_constructible_v<detail::MessageOf<M>, M&>) {
      const std::vector<RpcEndpointRef> matches = all();
      std::exception_ptr first_refusal;
      for (const RpcEndpointRef& match : matches) {
        try {
          // NOLINTNEXTLINE(bugprone-use-after-move): only the last match takes it
          &match == &matches.back() ? match.send(std::forward<M>(message)) : match.send(message);
        } catch (const Error&) {
          if (!first_refusal) first_refusal = std::current_exception();
        }
      }
      if (first_refusal) std::rethrow_exception(first_refusal);
    } else {
      only().send(std::forward<M>(message));
    }
  }

  /// Needs exactly one match: it fails with `not_found` for none, and `invalid_argument` for several.
  template <class M>
  auto ask(M&& message) const {
    return only().ask(std::forward<M>(message));
  }

  template <class M, class... Fields>
    requires detail::NotWhole<M, Fields...>
  auto ask(Fields&&... fields) const {
    return only().template ask<M>(std::forward<Fields>(fields)...);
  }

  /// The refs of the matches, oldest first, however busy they are. There may be none.
  [[nodiscard]] Future<std::vector<RpcEndpointRef>> identify() const;

  template <class Rep, class Period>
  [[nodiscard]] Selection with_timeout(std::chrono::duration<Rep, Period> timeout) const {
    Selection selection = *this;
    selection.remote_.target_.timeout = saturate(timeout);
    return selection;
  }

  [[nodiscard]] Selection with_traceparent(std::string_view traceparent) const;

  [[nodiscard]] std::string uri() const { return uri_.to_string(); }

 private:
  /// Where there is nobody to post to, these give a ref that fails with the reason.
  [[nodiscard]] std::vector<RpcEndpointRef> all() const;
  [[nodiscard]] RpcEndpointRef only() const;
  [[nodiscard]] RpcEndpointRef ref_to(std::shared_ptr<detail::Recipient> recipient) const;

  std::shared_ptr<detail::Runtime> runtime_;
  Uri uri_;
  RpcEndpointRef remote_;  // Holds the settings, and has a recipient only if the path is in another env.
};

}  // namespace askbus
