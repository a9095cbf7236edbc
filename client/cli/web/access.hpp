#pragma once

#include <optional>
#include <string>

#include "http/http_server.hpp"

namespace askbus::cli {

/// Who may see what. The page's token is the first segment of its paths, and no cookie, which a browser would also
/// give to every other port of the host.
class Access {
 public:
  /// `own_host` is the name that it listens on. Throws if `token_file` is named and holds no good token.
  Access(std::string own_host, const std::string& token_file);

  [[nodiscard]] const std::string& token() const { return token_; }

  /// Why it is refused, if it is. Otherwise `path` is what it asks for, without the token.
  [[nodiscard]] std::optional<http::Page> refusal(const http::Request& request, std::string_view& path) const;

 private:
  [[nodiscard]] bool is_own(std::string_view host) const;

  std::string own_host_;
  std::string token_;
  std::string authorization_;  // Empty without a file.
};

}  // namespace askbus::cli
