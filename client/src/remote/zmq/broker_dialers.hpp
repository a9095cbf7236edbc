#pragma once

#include <map>

#include "remote/zmq/dialer.hpp"

namespace askbus::detail {

/// Keeps an env's broker links apart: no two lead to one broker, and a name has one for each broker behind it.
/// It belongs to the poll loop, and its dialers must outlast it.
class BrokerDialers {
 public:
  void add(Dialer& dialer) { dialers_.push_back(&dialer); }

  /// A spare looks out for one more broker, and leaves the addresses to any link of its name that has lost its own.
  [[nodiscard]] bool may_use(const Dialer& dialer, const net::IpAddress& address, bool is_spare) const {
    return std::ranges::none_of(dialers_, [&](const Dialer* other) {
      if (other == &dialer) return false;
      const bool same_name = other->setup().address == dialer.setup().address;
      if (is_spare && same_name && (!other->is_up() || other->is_quiet())) return true;
      if (other->connection() == nullptr || other->connection()->broken()) return false;
      const net::IpAddress& taken = other->connection()->address();
      if (taken.numeric == address.numeric) return true;
      // A name's addresses of the other family are those of the same hosts.
      const bool same_broker =
          (same_name && taken.ipv6 != address.ipv6) || (last_at(taken) != 0 && last_at(taken) == last_at(address));
      return same_broker && !other->is_dark();
    });
  }

  /// Returns whether its name needs one more dialer, to look out for another broker.
  bool came_up(const Dialer& dialer, std::uint64_t incarnation) {
    if (incarnations_.size() >= most_remembered) incarnations_.clear();
    incarnations_[dialer.connection()->address().numeric.to_string()] = incarnation;
    bool all_are_up = true;
    for (const Dialer* const other : dialers_) {
      // The broker has dropped that link for this one.
      const bool is_replaced =
          other != &dialer && other->is_up() && last_at(other->connection()->address()) == incarnation;
      if (is_replaced) other->connection()->break_off(ErrorCode::unreachable, "it has answered at another address too");
      if (other->setup().address == dialer.setup().address && (is_replaced || !other->is_up())) all_are_up = false;
    }
    return all_are_up && !net::is_literal(dialer.setup().address);
  }

 private:
  static constexpr std::size_t most_remembered = 1024;

  [[nodiscard]] std::uint64_t last_at(const net::IpAddress& address) const {
    const auto found = incarnations_.find(address.numeric.to_string());
    return found != incarnations_.end() ? found->second : 0;
  }

  std::vector<Dialer*> dialers_;
  std::map<std::string, std::uint64_t> incarnations_;  // Of the broker that last answered at each address.
};

}  // namespace askbus::detail
