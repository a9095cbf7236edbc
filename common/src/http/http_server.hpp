#pragma once

#include <askbus/time.hpp>

#include <microhttpd.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include "net/descriptor.hpp"
#include "net/resolve.hpp"

namespace askbus::http {

/// It lasts for the call that is given it.
class Request {
 public:
  Request(MHD_Connection* connection, std::string_view its_method, std::string_view its_path)
      : method(its_method), path(its_path), connection_(connection) {}

  [[nodiscard]] bool only_reads() const { return method == "GET" || method == "HEAD"; }

  /// Each is empty if there is none.
  [[nodiscard]] std::string_view header(const char* name) const { return find(MHD_HEADER_KIND, name); }
  [[nodiscard]] std::string_view parameter(const char* name) const { return find(MHD_GET_ARGUMENT_KIND, name); }

  const std::string_view method;
  const std::string_view path;

 private:
  [[nodiscard]] std::string_view find(MHD_ValueKind kind, const char* name) const {
    const char* const value = MHD_lookup_connection_value(connection_, kind, name);
    return value != nullptr ? value : "";
  }

  MHD_Connection* connection_;
};

struct Page {
  unsigned status = 200;
  std::string text;
  const char* type = "text/plain; version=0.0.4; charset=utf-8";  ///< This one suits Prometheus too.
};

/// One thread of its own serves all requests, so making a page must not block.
class HttpServer {
 public:
  struct Site {
    std::function<Page(const Request&)> answer;
    std::map<std::string, std::string> headers = {};  ///< Of every answer.
    unsigned max_connections = 8;                     ///< The rest wait in the kernel, where they take no descriptor.
    Duration max_request_time = std::chrono::seconds(1);
  };

  /// Throws an Error if it cannot listen.
  HttpServer(const net::IpAddress& address, Site site);

  /// The bound `host:port`.
  [[nodiscard]] std::string address() const { return address_.to_string(); }

 private:
  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* path, const char* method,
                               const char* version, const char* body, std::size_t* body_size, void** state);
  static void on_connection(void* self, MHD_Connection* connection, void** state,
                            MHD_ConnectionNotificationCode event) noexcept;

  void serve(const std::stop_token& stop);
  int cut_overdue();

  Site site_;
  HostPort address_;
  net::Descriptor listener_;
  std::map<MHD_Connection*, TimePoint> deadlines_;
  std::unique_ptr<MHD_Daemon, decltype(&MHD_stop_daemon)> daemon_{nullptr, MHD_stop_daemon};
  std::jthread thread_;
};

}  // namespace askbus::http
