// Anyone who can reach this port may send a request, so their size, their time and their number are all bounded.
#include "http/http_server.hpp"

#include <askbus/error.hpp>
#include <askbus/limits.hpp>

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include "text.hpp"
#include "thread.hpp"

namespace askbus::http {
namespace {

constexpr std::size_t max_request_size = 16 * kib;

int check(int result, const HostPort& address) {
  if (result >= 0) return result;
  const std::string reason = std::generic_category().message(errno);
  throw Error(ErrorCode::invalid_argument, concat("cannot serve HTTP on ", address.to_string(), ": ", reason));
}

/// Returns the port that it got. libmicrohttpd could bind too, but would not return the cause of a failure.
std::uint16_t listen_on(int listener, const HostPort& address) {
  constexpr int on = 1;
  check(::setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), address);
  constexpr int seconds = 30;  // For so long, a connection that says nothing does not count.
  check(::setsockopt(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds), address);

  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  check(::getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found), address);
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> name(found, ::freeaddrinfo);
  check(::bind(listener, name->ai_addr, name->ai_addrlen), address);
  check(::listen(listener, SOMAXCONN), address);
  check(::getsockname(listener, name->ai_addr, &name->ai_addrlen), address);
  return ntohs(reinterpret_cast<const sockaddr_in*>(name->ai_addr)->sin_port);  // IPv6 has it in the same place.
}

}  // namespace

HttpServer::HttpServer(const net::IpAddress& address, Site site)
    : site_(std::move(site)),
      address_(address.numeric),
      listener_(check(::socket(address.ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), address_), "socket") {
  address_.port = listen_on(listener_.get(), address_);
  const int copy = check(::fcntl(listener_.get(), F_DUPFD_CLOEXEC, 0), address_);  // The daemon closes what it gets.
  // clang-format off
  daemon_.reset(MHD_start_daemon(MHD_USE_EPOLL, 0, nullptr, nullptr, on_request, this,
      MHD_OPTION_LISTEN_SOCKET, copy,
      MHD_OPTION_CONNECTION_LIMIT, site_.max_connections,
      MHD_OPTION_CONNECTION_MEMORY_LIMIT, max_request_size,
      MHD_OPTION_NOTIFY_CONNECTION, on_connection, this,
      MHD_OPTION_STRICT_FOR_CLIENT, -1,  // A probe that is written by hand may have no Host header.
      MHD_OPTION_END));
  // clang-format on
  check(daemon_ ? 0 : -1, address_);
  thread_ = start_thread([this](const std::stop_token& stop) { serve(stop); });
}

MHD_Result HttpServer::on_request(void* self, MHD_Connection* connection, const char* path, const char* method,
                                  const char* /*version*/, const char* /*body*/, std::size_t* /*body_size*/,
                                  void** /*state*/) try {
  const Site& site = static_cast<HttpServer*>(self)->site_;
  Page page = site.answer({connection, method, path});

  const std::unique_ptr<MHD_Response, decltype(&MHD_destroy_response)> response(
      MHD_create_response_from_buffer(page.text.size(), page.text.data(), MHD_RESPMEM_MUST_COPY), MHD_destroy_response);
  if (!response) return MHD_NO;
  MHD_add_response_header(response.get(), "Content-Type", page.type);
  for (const auto& [name, value] : site.headers) MHD_add_response_header(response.get(), name.c_str(), value.c_str());
  MHD_add_response_header(response.get(), "Connection", "close");
  return MHD_queue_response(connection, page.status, response.get());
} catch (const std::exception&) {
  return MHD_NO;  // Closes the connection. An exception must not pass through C.
}

void HttpServer::on_connection(void* self, MHD_Connection* connection, void** /*state*/,
                               MHD_ConnectionNotificationCode event) noexcept {
  auto& deadlines = static_cast<HttpServer*>(self)->deadlines_;
  if (event == MHD_CONNECTION_NOTIFY_STARTED) {
    deadlines[connection] = std::chrono::steady_clock::now() + static_cast<HttpServer*>(self)->site_.max_request_time;
  } else {
    deadlines.erase(connection);
  }
}

void HttpServer::serve(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { ::shutdown(listener_.get(), SHUT_RDWR); });
  while (!stop.stop_requested()) MHD_run_wait(daemon_.get(), cut_overdue());
}

// libmicrohttpd's own timeout starts again with each byte. Returns the milliseconds until the next is due, or -1.
int HttpServer::cut_overdue() {
  const TimePoint now = std::chrono::steady_clock::now();
  TimePoint next = TimePoint::max();
  for (auto& [connection, deadline] : deadlines_) {
    if (deadline <= now) {
      ::shutdown(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd, SHUT_RDWR);
      deadline = now + site_.max_request_time;
    }
    next = std::min(next, deadline);
  }
  return deadlines_.empty() ? -1 : static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(next - now).count());
}

}  // namespace askbus::http
