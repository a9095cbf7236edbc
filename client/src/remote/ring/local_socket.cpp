#include "remote/ring/local_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstring>

#include "text.hpp"

namespace askbus::detail {
namespace {

void check(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

net::Descriptor open_socket() { return {socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket"}; }

/// `call` is bind or connect. The name is made here, so that a peer cannot have this side call any other.
int call_with_name(int (*call)(int, const sockaddr*, socklen_t), const net::Descriptor& socket, std::uint64_t number) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t size = concat("askbus-", number).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  // NOLINTNEXTLINE(*-reinterpret-cast): as the sockets API has it
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + size));
}

bool is_same_user(const net::Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

/// A message of one number and one descriptor.
struct Parcel {
  Parcel() = default;
  Parcel(const Parcel&) = delete;
  Parcel& operator=(const Parcel&) = delete;

  std::uint64_t secret = 0;
  iovec data{.iov_base = &secret, .iov_len = sizeof secret};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace

net::Descriptor listen_locally(std::uint64_t number) {
  constexpr int backlog = 8;
  net::Descriptor socket = open_socket();
  check(call_with_name(bind, socket, number) == 0 && listen(socket.get(), backlog) == 0, "listen");
  return socket;
}

net::Descriptor connect_locally(std::uint64_t number) {
  net::Descriptor socket = open_socket();
  check(call_with_name(connect, socket, number) == 0, "connect");
  if (!is_same_user(socket)) throw std::system_error(EACCES, std::generic_category(), "it is another user's");
  return socket;
}

std::optional<net::Descriptor> accept_locally(const net::Descriptor& listener) {
  const int number = accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (number < 0 && errno == EAGAIN) return std::nullopt;
  net::Descriptor socket(number, "accept");
  return is_same_user(socket) ? std::optional(std::move(socket)) : std::nullopt;
}

void send_file(const net::Descriptor& socket, std::uint64_t secret, const net::Descriptor& file) {
  Parcel parcel;
  parcel.secret = secret;
  cmsghdr& rights = *CMSG_FIRSTHDR(&parcel.message);
  rights.cmsg_len = CMSG_LEN(sizeof(int));
  rights.cmsg_level = SOL_SOCKET;
  rights.cmsg_type = SCM_RIGHTS;
  const int number = file.get();
  std::memcpy(CMSG_DATA(&rights), &number, sizeof number);
  check(sendmsg(socket.get(), &parcel.message, MSG_NOSIGNAL) == sizeof secret, "sendmsg");
}

std::optional<net::Descriptor> receive_file(const net::Descriptor& socket, std::uint64_t secret) {
  Parcel parcel;
  const ssize_t size = recvmsg(socket.get(), &parcel.message, MSG_CMSG_CLOEXEC);
  if (size < 0 && errno == EAGAIN) return std::nullopt;
  check(size >= 0, "recvmsg");
  const cmsghdr* const rights = CMSG_FIRSTHDR(&parcel.message);
  int number = -1;
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof number))
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
  errno = EPROTO;
  net::Descriptor file(number, "the ring's file");
  check(size == sizeof secret && parcel.secret == secret, "the ring's secret");
  return file;
}

}  // namespace askbus::detail
