#include <askbus/rpc_endpoint_ref.hpp>

namespace askbus {

std::string RpcEndpointRef::uri() const { return *this ? recipient()->uri() : std::string(); }
std::string RpcEndpointRef::path() const { return *this ? recipient()->path() : std::string(); }
EnvId RpcEndpointRef::env_id() const { return *this ? recipient()->env() : EnvId(); }

std::string RpcEndpointRef::name() const {
  const std::string whole = path();
  return whole.substr(whole.rfind('/') + 1);
}

std::pair<std::uint64_t, std::uint64_t> RpcEndpointRef::identity() const noexcept {
  if (!*this) return {};
  return {recipient()->env().incarnation, recipient()->uid()};
}

std::ostream& operator<<(std::ostream& out, const RpcEndpointRef& ref) {
  return ref ? out << printable(ref.uri()) << '#' << ref.recipient()->uid() : out << "nobody";
}

}  // namespace askbus
