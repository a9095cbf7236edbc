#pragma once

#include "groups/groups.hpp"

namespace askbus::detail {

/// Turns URIs and refs into recipients, whether they are in this env, in another, or services. Selections keep it, so
/// that they fail cleanly once the RpcEnv is gone. Any thread may call it.
class RefProvider : public std::enable_shared_from_this<RefProvider> {
 public:
  /// `transport` may be null.
  RefProvider(std::shared_ptr<Runtime> runtime, std::shared_ptr<const Mounts> mounts,
              std::shared_ptr<Transport> transport, std::shared_ptr<Groups> groups)
      : runtime(std::move(runtime)),
        mounts(std::move(mounts)),
        groups(std::move(groups)),
        transport_(std::move(transport)) {}

  /// Has the runtime bind refs through this, for as long as it lives.
  void serve_binds();

  [[nodiscard]] bool is_local(const Uri& uri) const;

  /// For a URI in another env, or for a service.
  [[nodiscard]] std::shared_ptr<Recipient> select(const Uri& uri, std::optional<std::string> key = {}) const;

  [[nodiscard]] Future<Refs> identify(const Uri& uri, std::optional<Duration> timeout) const;

  /// Fails with not_found unless the endpoint is there now, or with a `limit` waits for it.
  Future<RpcEndpointRef> look_up(const Uri& uri, std::optional<Duration> limit = {});

  const std::shared_ptr<Runtime> runtime;
  const std::shared_ptr<const Mounts> mounts;
  const std::shared_ptr<Groups> groups;

 private:
  [[nodiscard]] std::shared_ptr<Recipient> bind(const EnvId& env, std::string path, std::uint64_t uid) const;

  const std::shared_ptr<Transport> transport_;
};

}  // namespace askbus::detail
