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

namespace askbus::broker {

/// Answers GET for a few fixed paths. One thread of its own serves them all, so making a page must not block.
class HttpServer {
 public:
  struct Page {
    unsigned status = 200;
    std::string text;
  };
  using Pages = std::map<std::string, std::function<Page()>>;

  /// Throws an Error if it cannot listen.
  HttpServer(const net::IpAddress& address, Pages pages);

  /// The bound `host:port`.
  [[nodiscard]] std::string address() const { return address_.to_string(); }

 private:
  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* path, const char* method,
                               const char* version, const char* body, std::size_t* body_size, void** state);
  static void on_connection(void* self, MHD_Connection* connection, void** state,
                            MHD_ConnectionNotificationCode event) noexcept;

  void serve(const std::stop_token& stop);
  int cut_overdue();

  Pages pages_;
  HostPort address_;
  net::Descriptor listener_;
  std::map<MHD_Connection*, TimePoint> deadlines_;
  std::unique_ptr<MHD_Daemon, decltype(&MHD_stop_daemon)> daemon_{nullptr, MHD_stop_daemon};
  std::jthread thread_;
};

}  // namespace askbus::broker
