#pragma once

#include <curl/curl.h>

#include <askbus/cluster.hpp>

#include <nlohmann/json.hpp>

namespace askbus::cluster {

/// Speaks to one member of etcd at a time, through its HTTP gateway. After a failure it takes the next. Its errors name
/// the member: `overloaded` if etcd has no space, `denied`, or `unreachable`. One thread at a time uses it.
class EtcdClient {
 public:
  /// Throws invalid_argument.
  EtcdClient(std::string_view members, const ClusterOptions& options, bool insecure);

  /// `method` is such as "kv/range". A lease that is not there gives null.
  nlohmann::json call(std::string_view method, const nlohmann::json& request);

  [[nodiscard]] std::string name() const;

 private:
  /// The body of the answer, whatever its status.
  nlohmann::json post(std::string_view method, const std::string& body);
  [[noreturn]] void fail(ErrorCode code, std::string_view why);
  static curl_socket_t open_if_loopback(void* self, curlsocktype purpose, curl_sockaddr* address);

  const ClusterOptions options_;
  std::vector<std::string> members_;
  std::size_t failures_ = 0;  // In a row.
  std::size_t current_ = 0;
  std::string token_;
  bool has_refused_address_ = false;
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
  std::array<char, CURL_ERROR_SIZE> complaint_{};
};

std::string to_base64(std::string_view bytes);
std::string from_base64(std::string_view text);

}  // namespace askbus::cluster
