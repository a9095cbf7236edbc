#include "web/access.hpp"

#include <askbus/error.hpp>
#include <askbus/limits.hpp>

#include <arpa/inet.h>
#include <sodium.h>

#include <array>
#include <cstring>
#include <fstream>
#include <sstream>

#include "text.hpp"

namespace askbus::cli {
namespace {

std::string random_token() {
  if (sodium_init() < 0) throw std::runtime_error("libsodium cannot start");
  std::array<unsigned char, 16> bytes{};
  randombytes_buf(bytes.data(), bytes.size());
  std::array<char, (2 * 16) + 1> digits{};
  return sodium_bin2hex(digits.data(), digits.size(), bytes.data(), bytes.size());
}

std::string read_token(const std::string& path) {
  const auto refuse = [&](std::string_view why) {
    throw Error(ErrorCode::invalid_argument, concat("cannot read a token from ", quote(path), ": ", why));
  };
  std::string text(4 * kib, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file || file.read(text.data(), 4 * kib).bad()) refuse(std::strerror(errno));
  text.resize(static_cast<std::size_t>(file.gcount()));
  if (text.find('\0') != std::string::npos) refuse("it is binary or UTF-16, and must be plain text");
  std::istringstream words(text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text);
  std::string token;
  std::string more;
  words >> token >> more;
  if (token.size() < 16 || token.size() > kib || !more.empty())
    refuse("it must hold one word of 16 to 1,024 characters, such as `openssl rand -hex 16` prints");
  return token;
}

bool is_secret(std::string_view given, const std::string& secret) {
  return !secret.empty() && given.size() == secret.size() &&
         sodium_memcmp(given.data(), secret.data(), secret.size()) == 0;
}

}  // namespace

Access::Access(std::string own_host, const std::string& token_file)
    : own_host_(std::move(own_host)),
      token_(random_token()),
      authorization_(token_file.empty() ? "" : "Bearer " + read_token(token_file)) {}

std::optional<http::Page> Access::refusal(const http::Request& request, std::string_view& path) const {
  if (!is_own(request.header("Host")))
    return http::Page{403, "Reach this page by its IP address, by localhost, or by the name in --listen.\n"};
  if (!request.only_reads()) return http::Page{405, "This page only reads.\n"};
  path = request.path;
  if (path == "/metrics" && is_secret(request.header("Authorization"), authorization_)) return std::nullopt;
  if (!path.starts_with('/') || !is_secret(path.substr(1, token_.size()), token_))
    return http::Page{401,
                      "Open the URL that `askbus web` has printed. /metrics takes the bearer token of --token-file.\n"};
  path.remove_prefix(1 + token_.size());
  return std::nullopt;
}

// Another site can point a name of its own at this address, but cannot be an address. A tunnel may change the port.
bool Access::is_own(std::string_view host) const {
  const bool is_v6 = host.starts_with('[');
  const std::string name(is_v6 ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':')));
  in6_addr address{};
  return inet_pton(is_v6 ? AF_INET6 : AF_INET, name.c_str(), &address) == 1 ||
         strcasecmp(name.c_str(), "localhost") == 0 || strcasecmp(name.c_str(), own_host_.c_str()) == 0;
}

}  // namespace askbus::cli
