#pragma once

#include <askbus/address.hpp>
#include <askbus/detail/callable.hpp>
#include <askbus/fields.hpp>

#include <compare>

namespace askbus {

/// Stops an endpoint once the mail before it has been handled. It passes a full inbox.
struct PoisonPill {
  ASKBUS_MESSAGE("askbus.PoisonPill");
};

/// One incarnation of one endpoint, in any env. It never reaches a successor at the same path. A cheap value that
/// any thread may use, that can be a message's field, and that may outlive its env.
class RpcEndpointRef : public detail::Callable<RpcEndpointRef> {
 public:
  /// A ref to nobody, as sender() is for a message from outside any endpoint.
  RpcEndpointRef() = default;
  explicit RpcEndpointRef(std::shared_ptr<detail::Recipient> recipient) : target_{.recipient = std::move(recipient)} {}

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
  detail::Target& settings() { return target_; }
  [[nodiscard]] std::vector<detail::Target> targets() const { return {target_}; }

  template <class M>
  bool post(M&& message, const std::shared_ptr<detail::Pending>& pending, detail::Target::IfFull if_full) const {
    return target_.post(std::forward<M>(message), pending, if_full);
  }

 private:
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
