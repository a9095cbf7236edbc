#include "support/proxy.hpp"

#include <askbus/address.hpp>

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <bit>
#include <system_error>
#include <utility>

#include "net/descriptor.hpp"
#include "support/relay.hpp"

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

void set_option(int socket, int level, int name, int value) { setsockopt(socket, level, name, &value, sizeof value); }

/// Readies a socket that has yet to connect, or a listener for those that it accepts.
int fit_to(const Shape& shape, int socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // With loopback's 64 KiB segments the kernel gives each end megabytes of buffer, which on a slow link would be many
  // seconds of queue that a real one does not have.
  if (shape.megabits < 100) {
    set_option(socket, IPPROTO_TCP, TCP_MAXSEG, 1460);
    set_option(socket, SOL_SOCKET, SO_RCVBUF, static_cast<int>(4 * shape.packet_size()));
  }
  return socket;
}

int connect_or_close(int descriptor, const sockaddr& target) {
  if (descriptor < 0 || connect(descriptor, &target, sizeof target) == 0) return descriptor;
  close(descriptor);
  return -1;
}

}  // namespace

int connect_to(const std::string& address) {
  const sockaddr target = to_socket_address(address);
  return connect_or_close(open_socket(), target);
}

/// Owns two sockets, and relays each way between them.
class Proxy::Connection {
 public:
  Connection(int near, int far, Proxy& proxy)
      : near_(near, "accept"),
        far_(far, "connect"),
        outward_(near, far, proxy.outward_, std::bind_front(&Proxy::note, &proxy)),
        homeward_(far, near, proxy.homeward_, std::bind_front(&Proxy::note, &proxy)) {}

  ~Connection() {
    shutdown(near_.get(), SHUT_RDWR);
    shutdown(far_.get(), SHUT_RDWR);
  }

  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  void go_dark() {
    outward_.go_dark();
    homeward_.go_dark();
  }

 private:
  net::Descriptor near_;
  net::Descriptor far_;
  Relay outward_;
  Relay homeward_;
};

Proxy::Proxy(const Shape& shape) : listener_(fit_to(shape, open_socket())) {
  reshape(shape);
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
  acceptor_ = std::jthread([this, target = to_socket_address(address), shape = outward_.shape()] {
    for (int near = 0; (near = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      if (const int far = refuses_ ? -1 : connect_or_close(fit_to(shape, open_socket()), target); far >= 0) {
        const std::scoped_lock lock(mutex_);
        ++connections_made_;
        connections_.emplace_back(near, far, *this);
      } else {
        close(near);
      }
    }
  });
}

void Proxy::reshape(const Shape& shape) {
  outward_.reshape(shape);
  homeward_.reshape(shape);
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
  for (Connection& connection : connections_) connection.go_dark();
}

std::size_t Proxy::cut() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(connections_, {}).size();
}

}  // namespace askbus::test
