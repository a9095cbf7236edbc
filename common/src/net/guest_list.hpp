#pragma once

#include <algorithm>
#include <vector>

#include "link.hpp"

namespace askbus::net {

/// The envs that a listener expects on a shortcut. A broker has vouched for them, so they need no permit. It belongs to
/// its loop's thread.
class GuestList {
 public:
  void add(Ticket ticket) { tickets_.push_back(std::move(ticket)); }

  void remove(const Ticket& ticket) {
    std::erase_if(tickets_, [&](const Ticket& each) { return each.secret == ticket.secret && each.env == ticket.env; });
  }

  [[nodiscard]] bool has_key(std::string_view key) const {
    return std::ranges::find(tickets_, key, &Ticket::key) != tickets_.end();
  }

  /// `key` is the one that the link's handshake has proved, or nothing without keys.
  [[nodiscard]] bool admits(const LinkInfo& guest, std::string_view key) const {
    return guest.role == wire::Role::env && std::ranges::any_of(tickets_, [&](const Ticket& each) {
             return each.secret == guest.ticket && each.env == guest.name && each.incarnation == guest.incarnation &&
                    each.key == key;
           });
  }

 private:
  std::vector<Ticket> tickets_;
};

}  // namespace askbus::net
