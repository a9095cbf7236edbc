#pragma once

#include <filesystem>
#include <fstream>

#include "hash.hpp"
#include "names.hpp"
#include "remote/ring/ring_driver.hpp"
#include "remote/zmq/zmq_driver.hpp"

namespace askbus::detail {

/// Makes shortcuts of rings and of ZeroMQ links. It belongs to the poll loop.
class SocketShortcuts final : public ShortcutDriver {
 public:
  SocketShortcuts(const net::EventLoop& loop, ZmqDriver& sockets, RingDriver& rings)
      : loop_(loop), sockets_(sockets), rings_(rings) {}

  [[nodiscard]] std::uint64_t host() const override { return host_; }
  [[nodiscard]] std::string_view public_key() const override {
    return loop_.keyring ? loop_.keyring->public_key : std::string_view();
  }
  std::uint64_t new_secret() override { return new_incarnation(); }

  void expect_call(const Ticket& ticket) override {
    if (sockets_.listener() != nullptr) sockets_.listener()->guests().add(ticket);
  }

  std::uint64_t expect_ring(const Ticket& ticket) override try {
    return rings_.expect(ticket);
  } catch (const std::system_error& why) {
    loop_.log.debug("no ring with env ", quote(ticket.env), ": ", why.what());
    return 0;
  }

  void forget(const Ticket& ticket) override {
    if (sockets_.listener() != nullptr) sockets_.listener()->guests().remove(ticket);
    rings_.forget(ticket);
  }

  Attempt join_ring(const Ticket& ticket, std::uint64_t number) override {
    return {&rings_, rings_.join(ticket, number)};
  }

  Attempt call(const Ticket& ticket, const std::string& address, bool same_host) override {
    return {&sockets_, sockets_.dial(ticket, address, same_host)};
  }

 private:
  /// Abstract sockets and loopback both belong to one network namespace of one boot. With no /proc there is no telling,
  /// and the attempt decides.
  static std::uint64_t identify_host() {
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    std::error_code ignored;
    return stable_hash(boot + std::filesystem::read_symlink("/proc/thread-self/ns/net", ignored).string()) >> 1U;
  }

  const net::EventLoop& loop_;
  ZmqDriver& sockets_;
  RingDriver& rings_;
  const std::uint64_t host_ = identify_host();
};

}  // namespace askbus::detail
