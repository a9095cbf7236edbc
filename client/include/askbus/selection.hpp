#pragma once

#include <askbus/rpc_endpoint_ref.hpp>

namespace askbus {

namespace detail {
class RefProvider;
}

/// Whatever is at a path, in any env, at the time that each message gets there. The path may hold `*` and `?`.
/// A send reaches every match, and with none is a dead letter. An ask needs exactly one match: it fails with
/// `not_found` for none, and `invalid_argument` for several.
///
/// Or a service, `cluster://CLUSTER/SERVICE`: each message goes to the member with the fewest of this env's asks in
/// flight, and an ask that certainly did not run there moves to another. Any thread may use it.
class Selection : public detail::Callable<Selection> {
 public:
  Selection(std::shared_ptr<detail::RefProvider> provider, Uri uri);

  /// The refs of the matches, oldest first, however busy they are. There may be none.
  [[nodiscard]] Future<std::vector<RpcEndpointRef>> identify() const;

  /// Of a service: the same, but its messages go to the member that has this key. Every caller picks the same one.
  [[nodiscard]] Selection with_key(std::string_view key) const;

  /// Of a service: its members, as soon as they are other than `known`. Only with_timeout() sets a limit.
  [[nodiscard]] Future<std::vector<RpcEndpointRef>> next_change(std::vector<RpcEndpointRef> known) const;

  [[nodiscard]] std::string uri() const { return uri_.to_string(); }

  // For the library.

  detail::Target& settings() { return target_; }

  /// Where there is nobody to post to, it gives one that fails with the reason.
  [[nodiscard]] std::vector<detail::Target> targets() const;

  template <class M>
  bool post(M&& message, const std::shared_ptr<detail::Pending>& pending, detail::Target::IfFull if_full) const {
    if (!is_local_) return target_.post(std::forward<M>(message), pending, if_full);
    return only().post(std::forward<M>(message), pending, if_full);
  }

  template <class M>
    requires std::is_constructible_v<detail::MessageOf<M>, M&>
  bool post(M&& message, std::nullptr_t /*no_ask*/, detail::Target::IfFull if_full) const {
    using enum detail::Target::IfFull;
    if (!is_local_) return target_.post(std::forward<M>(message), nullptr, if_full);
    const std::vector<detail::Target> matches = targets();
    if (if_full == refuse && !std::ranges::all_of(matches, &detail::Target::has_room)) return false;
    std::exception_ptr first_refusal;
    for (const detail::Target& match : matches) {
      try {
        // NOLINTNEXTLINE(bugprone-use-after-move): only the last match takes it
        &match == &matches.back() ? match.post(std::forward<M>(message), nullptr, if_full == refuse ? overfill : wait)
                                  : match.post(message, nullptr, if_full == refuse ? overfill : wait);
      } catch (const Error&) {
        if (!first_refusal) first_refusal = std::current_exception();
      }
    }
    if (first_refusal) std::rethrow_exception(first_refusal);
    return true;
  }

  /// As a field: its URI, as any env would write it, and its key.
  using Encoded = std::pair<std::string, std::optional<std::string>>;
  [[nodiscard]] Encoded encode() const;
  static Selection decode(detail::Runtime& runtime, const Encoded& encoded);

 private:
  [[nodiscard]] detail::Target only() const;
  void check_is_service(std::string_view method) const;

  std::shared_ptr<detail::RefProvider> provider_;
  Uri uri_;
  bool is_local_;
  std::optional<std::string> key_;
  detail::Target target_;  // Holds the settings, and has no recipient if it is local.
};

}  // namespace askbus
