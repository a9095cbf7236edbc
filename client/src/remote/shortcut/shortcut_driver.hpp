#pragma once

#include "link.hpp"

namespace askbus::detail {

/// Makes the links of shortcuts: with sockets and shared memory, or in a simulation. None of these calls back at once.
/// A link that comes up has its ticket's secret in its LinkInfo.
class ShortcutDriver {
 public:
  /// A link that has been started, and who carries it.
  struct Attempt {
    LinkDriver* driver;
    LinkId link;
  };

  virtual ~ShortcutDriver() = default;

  /// As in wire::Invitation.
  [[nodiscard]] virtual std::uint64_t host() const = 0;
  [[nodiscard]] virtual std::string_view public_key() const = 0;
  virtual std::uint64_t new_secret() = 0;

  /// Lets the ticket's holder in at this env's listener, until forget().
  virtual void expect_call(const Ticket& ticket) = 0;

  /// The same for a ring. Returns the number to tell the holder, or 0 if there can be none.
  virtual std::uint64_t expect_ring(const Ticket& ticket) = 0;
  virtual void forget(const Ticket& ticket) = 0;

  // These throw if they cannot even start.
  virtual Attempt join_ring(const Ticket& ticket, std::uint64_t number) = 0;

  /// A loopback address leads to the peer only on the `same_host`, and is not dialled otherwise.
  virtual Attempt call(const Ticket& ticket, const std::string& address, bool same_host) = 0;
};

}  // namespace askbus::detail
