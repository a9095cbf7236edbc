#pragma once

#include <functional>

#include "link.hpp"
#include "net/poller.hpp"
#include "remote/ring/local_socket.hpp"

namespace askbus::detail {

/// Waits for one peer to bring a ring. Any local process can knock, but only one of this user that has the ticket's
/// secret is let in. It belongs to the poll loop.
class RingDoor {
 public:
  struct Arrival {
    net::Descriptor socket;
    net::Descriptor file;
  };

  /// Throws std::system_error.
  RingDoor(net::Poller& poller, Ticket ticket, std::uint64_t number)
      : poller_(poller), ticket_(std::move(ticket)), listener_(listen_locally(number)) {
    watch(*listener_);
  }

  ~RingDoor() {
    close(listener_);
    close(visitor_);
  }
  RingDoor(const RingDoor&) = delete;
  RingDoor& operator=(const RingDoor&) = delete;

  [[nodiscard]] const Ticket& ticket() const { return ticket_; }

  /// Not while the Poller is reading. Throws std::system_error, after which the door is of no more use.
  std::optional<Arrival> look() {
    if (!std::exchange(has_knocked_, false)) return std::nullopt;
    if (listener_) {
      std::optional<net::Descriptor> socket = accept_locally(*listener_);
      if (!socket) return std::nullopt;
      close(listener_);
      watch(visitor_.emplace(std::move(*socket)));
    }
    std::optional<net::Descriptor> file = receive_file(*visitor_, ticket_.secret);
    if (!file) return std::nullopt;
    poller_.forget(visitor_->get());
    Arrival arrival{std::move(*visitor_), std::move(*file)};
    visitor_.reset();
    return arrival;
  }

 private:
  void watch(const net::Descriptor& socket) {
    poller_.watch(socket.get(), [this] {
      has_knocked_ = true;
      return false;
    });
  }

  void close(std::optional<net::Descriptor>& socket) {
    if (socket) poller_.forget(socket->get());
    socket.reset();
  }

  net::Poller& poller_;
  const Ticket ticket_;
  std::optional<net::Descriptor> listener_;
  std::optional<net::Descriptor> visitor_;
  bool has_knocked_ = false;
};

}  // namespace askbus::detail
