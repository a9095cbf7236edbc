#include "stores/etcd_client.hpp"

#include <netinet/in.h>
#include <sodium.h>

#include <fstream>

#include "text.hpp"

namespace askbus::cluster {
namespace {

using nlohmann::json;

// gRPC's.
enum Status : std::uint8_t {
  invalid = 3,
  not_found = 5,
  permission_denied = 7,
  exhausted = 8,
  precondition = 9,
  unauthenticated = 16
};

std::size_t append(char* bytes, std::size_t /*one*/, std::size_t count, void* text) {
  static_cast<std::string*>(text)->append(bytes, count);
  return count;
}

bool is_loopback(const sockaddr& address) {
  if (address.sa_family == AF_INET)
    return ntohl(reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr) >> 24U == 127;
  return address.sa_family == AF_INET6 &&
         IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6&>(address).sin6_addr);
}

}  // namespace

EtcdClient::EtcdClient(std::string_view members, const ClusterOptions& options, bool insecure) : options_(options) {
  for (const auto each : std::views::split(members, ',')) {
    std::string_view member(each.begin(), each.end());
    member.remove_prefix(std::min(member.find_first_not_of(' '), member.size()));
    members_.push_back(HostPort::parse(member.substr(0, member.find_last_not_of(" \r\n") + 1)).to_string());
  }
  if (members_.empty()) throw Error(ErrorCode::invalid_argument, "write the store as etcd://HOST:PORT");
  CURL* const curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, complaint_.data());
  for (const auto& [option, file] :
       {std::pair(CURLOPT_CAINFO, options.ca_file), std::pair(CURLOPT_SSLCERT, options.cert_file),
        std::pair(CURLOPT_SSLKEY, options.key_file)}) {
    if (file.empty()) continue;
    if (options.ca_file.empty()) throw Error(ErrorCode::invalid_argument, "a certificate for etcd needs ca_file too");
    if (!std::ifstream(file)) throw Error(ErrorCode::invalid_argument, concat("cannot read the file ", quote(file)));
    curl_easy_setopt(curl, option, file.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);  // Only that authority.
  if (insecure || !options.ca_file.empty()) return;
  curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_if_loopback);
  curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, this);
}

json EtcdClient::call(std::string_view method, const json& request) {
  const std::string body = request.dump();
  for (bool has_new_token = false;;) {
    const bool signs_in = token_.empty() && !options_.user.empty();
    json answer = signs_in
                      ? post("auth/authenticate", json{{"name", options_.user}, {"password", options_.password}}.dump(
                                                      -1, ' ', false, json::error_handler_t::replace))
                      : post(method, body);
    if (!answer.contains("error") && !answer.contains("code")) {
      failures_ = 0;
      if (!signs_in) return answer;
      token_ = answer.value("token", "-");
      has_new_token = true;
      continue;
    }
    // A stream's error is nested.
    const json& error = answer.value("error", json()).is_object() ? answer["error"] : answer;
    const int status = error.value("code", error.value("grpc_code", 0));
    const std::string text = error.value("message", error.dump());
    if (status == not_found) return nullptr;
    const bool is_stale = status == unauthenticated || text.find("revision of auth store is old") != std::string::npos;
    if (is_stale && !has_new_token && !std::exchange(token_, {}).empty()) continue;
    if (status == exhausted && text.find("space") != std::string::npos) fail(ErrorCode::overloaded, text);
    const bool is_denied = is_stale || status == permission_denied || status == invalid || status == precondition;
    fail(is_denied ? ErrorCode::denied : ErrorCode::unreachable, text);
  }
}

std::string EtcdClient::name() const { return concat("etcd at ", members_[current_]); }

json EtcdClient::post(std::string_view method, const std::string& body) {
  CURL* const curl = curl_.get();
  const std::string url = concat(options_.ca_file.empty() ? "http://" : "https://", members_[current_], "/v3/", method);
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(curl_slist_append(nullptr, "Expect:"),
                                                             curl_slist_free_all);
  if (!token_.empty()) curl_slist_append(headers.get(), concat("Authorization: ", printable(token_)).c_str());
  // A request that went to a leader as it died is never answered. If all members are slow, it waits longer.
  const long patience_ms = 1000L << std::min<std::size_t>(failures_ / members_.size(), 2);
  std::string text;
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.c_str());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, patience_ms);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &text);
  complaint_.front() = 0;
  has_refused_address_ = false;
  const CURLcode result = curl_easy_perform(curl);
  if (result != CURLE_OK && has_refused_address_) {
    fail(ErrorCode::denied,
         "it is beyond loopback, and traffic is neither encrypted nor authenticated. Set ca_file, or "
         "on a network that you trust the env's option `insecure`");
  }
  if (result != CURLE_OK) {
    const bool is_distrusted = result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CERTPROBLEM ||
                               result == CURLE_SSL_CACERT_BADFILE;
    fail(is_distrusted ? ErrorCode::denied : ErrorCode::unreachable,
         complaint_.front() != 0 ? complaint_.data() : curl_easy_strerror(result));
  }
  json answer = json::parse(text, nullptr, false);
  if (!answer.is_object()) fail(ErrorCode::unreachable, concat("its answer is not etcd's: ", quote(text)));
  return answer;
}

void EtcdClient::fail(ErrorCode code, std::string_view why) {
  const std::string text = concat(name(), ": ", printable(why));
  if (code != ErrorCode::overloaded) {
    ++failures_;
    current_ = (current_ + 1) % members_.size();
  }
  throw Error(code, text);
}

curl_socket_t EtcdClient::open_if_loopback(void* self, curlsocktype /*purpose*/, curl_sockaddr* address) {
  if (is_loopback(address->addr)) return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
  static_cast<EtcdClient*>(self)->has_refused_address_ = true;
  return CURL_SOCKET_BAD;
}

std::string to_base64(std::string_view bytes) {
  std::string text(sodium_base64_ENCODED_LEN(bytes.size(), sodium_base64_VARIANT_ORIGINAL), '\0');
  sodium_bin2base64(text.data(), text.size(), reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
                    sodium_base64_VARIANT_ORIGINAL);
  text.pop_back();
  return text;
}

std::string from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  std::size_t size = 0;
  if (sodium_base642bin(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size(), text.data(), text.size(), nullptr,
                        &size, nullptr, sodium_base64_VARIANT_ORIGINAL) != 0)
    throw Error(ErrorCode::unreachable, "etcd's answer is not base64");
  bytes.resize(size);
  return bytes;
}

}  // namespace askbus::cluster
