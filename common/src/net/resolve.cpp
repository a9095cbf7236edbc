#include "net/resolve.hpp"

#include <askbus/error.hpp>

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <memory>

#include "text.hpp"
#include "thread.hpp"

namespace askbus::net {
namespace {

IpAddress describe(const addrinfo& found, std::uint16_t port) {
  std::array<char, NI_MAXHOST> digits{};
  getnameinfo(found.ai_addr, found.ai_addrlen, digits.data(), digits.size(), nullptr, 0, NI_NUMERICHOST);
  const std::string host = digits.data();
  return {.numeric = {.host = host, .port = port},
          .ipv6 = found.ai_family == AF_INET6,
          .loopback = host.starts_with("127.") || host == "::1",
          .wildcard = host == "0.0.0.0" || host == "::"};
}

}  // namespace

std::vector<IpAddress> resolve(const HostPort& address, bool anywhere, std::string_view verb) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(address.host == "*" ? "0.0.0.0" : address.host.c_str(), nullptr, &hints, &first)) {
    throw Error(ErrorCode::unreachable, concat("cannot ", verb, " ", address.to_string(), ": ", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);

  std::vector<IpAddress> found;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next)
    found.push_back(describe(*each, address.port));
  if (!anywhere && !std::ranges::all_of(found, &IpAddress::loopback)) {
    throw Error(ErrorCode::denied,
                concat("will not ", verb, " ", address.to_string(),
                       ": it is beyond loopback, and traffic is neither encrypted nor authenticated. Make keys with "
                       "`askbus keygen` and pass --key, or on a network that you trust pass --insecure (in code, set "
                       "the option `keys` or `insecure`)"));
  }
  std::ranges::stable_partition(found, [](const IpAddress& each) { return !each.ipv6; });
  return found;
}

// Nothing can interrupt getaddrinfo, so its thread is detached. It owns all that it touches.
std::future<std::vector<IpAddress>> resolve_in_background(const HostPort& address, bool anywhere,
                                                          std::string_view verb) {
  std::packaged_task task([address, anywhere, kept = std::string(verb)] { return resolve(address, anywhere, kept); });
  auto found = task.get_future();
  is_literal(address) ? task() : start_thread(std::move(task)).detach();
  return found;
}

bool is_literal(const HostPort& address) {
  in6_addr bytes{};
  return inet_pton(AF_INET, address.host.c_str(), &bytes) == 1 ||
         inet_pton(AF_INET6, address.host.c_str(), &bytes) == 1;
}

}  // namespace askbus::net
