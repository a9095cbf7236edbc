#pragma once

#include <askbus/rpc_endpoint_ref.hpp>

namespace askbus {

namespace detail {
class RefProvider;
}

/// Whatever is at a path, in any env, at the time that each message gets there. The path may hold `*` and `?`.
/// Or a service, `cluster://CLUSTER/SERVICE`: each message goes to the member with the fewest of this env's asks in
/// flight, and an ask that certainly did not run there moves to another. Any thread may use it.
class Selection {
 public:
  Selection(std::shared_ptr<detail::RefProvider> provider, Uri uri);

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

  /// Of a service: the same, but its messages go to the member that has this key. Every caller picks the same one.
  [[nodiscard]] Selection with_key(std::string_view key) const;

  /// Of a service: its members, as soon as they are other than `known`. Only with_timeout() sets a limit.
  [[nodiscard]] Future<std::vector<RpcEndpointRef>> next_change(std::vector<RpcEndpointRef> known) const;

  [[nodiscard]] std::string uri() const { return uri_.to_string(); }

 private:
  /// Where there is nobody to post to, these give a ref that fails with the reason.
  [[nodiscard]] std::vector<RpcEndpointRef> all() const;
  [[nodiscard]] RpcEndpointRef only() const;
  [[nodiscard]] RpcEndpointRef ref_to(std::shared_ptr<detail::Recipient> recipient) const;

  void check_is_service(std::string_view method) const;

  std::shared_ptr<detail::RefProvider> provider_;
  Uri uri_;
  RpcEndpointRef remote_;  // Holds the settings, and has a recipient only for another env or a service.
};

}  // namespace askbus
