#pragma once

#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <span>

#include "net/epoll.hpp"

namespace askbus::detail {

/// Where one thread that has nothing to do sleeps on the bells of all of an env's rings and sockets. The kernel gives
/// each bell to the first post that has a sleeper, and to the poll loop's own thread if none has. Any thread may call
/// it.
class BellPost {
 public:
  /// Throws std::system_error, as add() does.
  BellPost() { add(interruption_.get(), EPOLLIN | EPOLLET); }

  /// Before the posts that come after this one.
  void add(int bell) const { add(bell, EPOLLIN | EPOLLET | EPOLLEXCLUSIVE); }
  void remove(int bell) const { net::epoll_control(epoll_, EPOLL_CTL_DEL, bell, 0); }

  [[nodiscard]] bool take() { return !taken_.exchange(true); }
  void give_back() { taken_ = false; }
  void interrupt() const { eventfd_write(interruption_.get(), 1); }

  using Bells = std::array<int, 8>;

  /// For whoever has taken it. Returns how many of `rung` it has filled in. A signal may end it with none.
  std::size_t sleep(Bells& rung) const {
    std::array<epoll_event, std::tuple_size_v<Bells>> events;  // NOLINT(*-member-init): epoll_wait fills it
    const int count = std::max(0, epoll_wait(epoll_.get(), events.data(), static_cast<int>(events.size()), -1));
    std::size_t bells = 0;
    for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(count))) {
      if (event.data.fd != interruption_.get()) rung.at(bells++) = event.data.fd;
    }
    return bells;
  }

 private:
  void add(int descriptor, std::uint32_t events) const {
    if (!net::epoll_control(epoll_, EPOLL_CTL_ADD, descriptor, events))
      throw std::system_error(errno, std::generic_category(), "epoll_ctl");
  }

  net::Descriptor epoll_{epoll_create1(EPOLL_CLOEXEC), "epoll_create1"};
  net::Descriptor interruption_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"};
  std::atomic<bool> taken_ = false;
};

}  // namespace askbus::detail
