// Anyone who can reach this port may send a request, and cpp-httplib bounds neither their size, their time nor their
// number. So this does.
#include "http_server.hpp"

#include <askbus/error.hpp>
#include <askbus/limits.hpp>

#include <httplib.h>

#include "text.hpp"
#include "thread.hpp"

namespace askbus::broker {
namespace {

using namespace std::chrono_literals;

/// A connection that ends after 16 KiB or a second.
class BoundedStream final : public httplib::Stream {
 public:
  explicit BoundedStream(socket_t socket) : socket_(socket) {}

  [[nodiscard]] bool is_readable() const override { return left_ > 0 && std::chrono::steady_clock::now() < deadline_; }
  [[nodiscard]] bool is_writable() const override { return true; }
  [[nodiscard]] socket_t socket() const override { return socket_; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}

  ssize_t read(char* into, std::size_t size) override {
    const ssize_t count = is_readable() ? recv(socket_, into, std::min(size, left_), 0) : -1;
    if (count > 0) left_ -= static_cast<std::size_t>(count);
    return count;
  }

  ssize_t write(const char* bytes, std::size_t size) override { return send(socket_, bytes, size, MSG_NOSIGNAL); }

 private:
  socket_t socket_;
  std::size_t left_ = 16 * kib;
  TimePoint deadline_ = std::chrono::steady_clock::now() + 1s;
};

/// Connections wait in the kernel until a thread is free, where they take none of the links' descriptors.
class BoundedPool final : public httplib::ThreadPool {
 public:
  BoundedPool() : ThreadPool(threads) {}

  void enqueue(std::function<void()> serve) override {
    while (busy_ == threads) std::this_thread::sleep_for(1ms);
    ++busy_;
    ThreadPool::enqueue([this, serve = std::move(serve)] {
      serve();
      --busy_;
    });
  }

 private:
  static constexpr int threads = 8;
  std::atomic<int> busy_ = 0;
};

}  // namespace

class HttpServer::Server final : public httplib::Server {
 public:
  Server() {
    new_task_queue = [] { return std::make_unique<BoundedPool>().release(); };
    set_read_timeout(1s);
    set_write_timeout(1s);
    // Not its own choice, SO_REUSEPORT, with which two brokers would share a port and say nothing.
    set_socket_options([](socket_t socket) {
      constexpr int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
      constexpr int seconds = 30;  // For so long, a connection that says nothing takes no thread.
      setsockopt(socket, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
    });
  }

  /// Once bound. Its own backlog is 5.
  void lengthen_backlog() { ::listen(svr_sock_, SOMAXCONN); }

 private:
  bool process_and_close_socket(socket_t socket) override {
    BoundedStream stream(socket);
    bool closed = false;
    process_request(stream, true, closed, [](httplib::Request& request) { request.ranges.clear(); });
    return close(socket) == 0;
  }
};

HttpServer::HttpServer(const net::IpAddress& address, const Pages& pages)
    : address_(address.numeric), server_(std::make_unique<Server>()) {
  using Handled = httplib::Server::HandlerResponse;
  server_->set_pre_routing_handler([pages](const httplib::Request& request, httplib::Response& response) {
    const auto found = pages.find(request.path);
    const bool reads = request.method == "GET" || request.method == "HEAD";
    const Page page = found != pages.end() && reads ? found->second() : Page{404, "GET /healthz or /metrics\n"};
    response.status = page.status;
    response.set_content(page.text, "text/plain; version=0.0.4; charset=utf-8");
    return Handled::Handled;
  });
  int port = address_.port;
  if (port == 0) port = server_->bind_to_any_port(address_.host);
  if (address_.port == 0 ? port < 0 : !server_->bind_to_port(address_.host, port)) {
    throw Error(ErrorCode::invalid_argument,
                concat("cannot serve HTTP on ", address_.to_string(), ": ", std::strerror(errno)));
  }
  address_.port = static_cast<std::uint16_t>(port);
  server_->lengthen_backlog();
  thread_ = start_thread([this] { server_->listen_after_bind(); });
  while (!server_->is_running()) std::this_thread::yield();  // Before that, stop() would do nothing.
}

HttpServer::~HttpServer() { server_->stop(); }

}  // namespace askbus::broker
