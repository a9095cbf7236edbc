#include "support/proxy.hpp"

#include <askbus/address.hpp>

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <system_error>
#include <utility>

namespace askbus::test {
namespace {

int open_socket() { return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); }

sockaddr to_socket_address(const std::string& text) {
  const HostPort parsed = HostPort::parse(text);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(parsed.port);
  if (inet_pton(AF_INET, parsed.host.c_str(), &address.sin_addr) != 1) throw std::invalid_argument(text);
  return std::bit_cast<sockaddr>(address);
}

}  // namespace

int connect_to(const std::string& address) {
  const sockaddr target = to_socket_address(address);
  const int descriptor = open_socket();
  if (descriptor < 0 || connect(descriptor, &target, sizeof target) == 0) return descriptor;
  close(descriptor);
  return -1;
}

/// Owns two sockets, and copies each way between them.
class Proxy::Connection {
 public:
  Connection(int near, int far, Proxy& proxy)
      : ends_{near, far},
        copiers_{std::thread(&Connection::copy, this, near, far, &proxy),
                 std::thread(&Connection::copy, this, far, near, &proxy)} {}

  ~Connection() {
    for (const int end : ends_) shutdown(end, SHUT_RDWR);
    for (std::thread& copier : copiers_) copier.join();
    for (const int end : ends_) close(end);
  }

  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  std::atomic<bool> dark = false;

 private:
  void copy(int from, int to, Proxy* proxy) const {
    const int on = 1;
    setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    std::array<char, 16384> chunk{};
    for (ssize_t count = 0; (count = read(from, chunk.data(), chunk.size())) > 0;) {
      if (dark) continue;
      if (proxy->rate_ > 0) std::this_thread::sleep_for(std::chrono::microseconds(count * 1'000'000 / proxy->rate_));
      proxy->note({chunk.data(), static_cast<std::size_t>(count)});
      if (send(to, chunk.data(), static_cast<std::size_t>(count), MSG_NOSIGNAL) != count) break;
    }
    if (!dark) shutdown(to, SHUT_WR);
  }

  std::array<int, 2> ends_;
  std::array<std::thread, 2> copiers_;
};

Proxy::Proxy() : listener_(open_socket()) {
  sockaddr bound = to_socket_address("127.0.0.1:0");
  socklen_t size = sizeof bound;
  if (listener_ < 0 || bind(listener_, &bound, size) != 0 || listen(listener_, SOMAXCONN) != 0 ||
      getsockname(listener_, &bound, &size) != 0) {
    throw std::system_error(errno, std::generic_category(), "the proxy cannot listen");
  }
  address_ = "127.0.0.1:" + std::to_string(ntohs(std::bit_cast<sockaddr_in>(bound).sin_port));
}

Proxy::~Proxy() {
  shutdown(listener_, SHUT_RDWR);  // Ends accept4().
  acceptor_ = {};
  close(listener_);
}

void Proxy::forward_to(const std::string& address) {
  acceptor_ = std::jthread([this, address] {
    for (int near = 0; (near = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      if (const int far = refuses_ ? -1 : connect_to(address); far >= 0) {
        const std::scoped_lock lock(mutex_);
        ++connections_made_;
        connections_.emplace_back(near, far, *this);
      } else {
        close(near);
      }
    }
  });
}

void Proxy::note(std::string_view carried) {
  bytes_carried_ += carried.size();
  if (!records_) return;
  const std::scoped_lock lock(recording_mutex_);
  recording_ += carried;
}

std::string Proxy::recording() const {
  const std::scoped_lock lock(recording_mutex_);
  return recording_;
}

void Proxy::go_dark() {
  const std::scoped_lock lock(mutex_);
  for (Connection& connection : connections_) connection.dark = true;
}

std::size_t Proxy::cut() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(connections_, {}).size();
}

}  // namespace askbus::test
