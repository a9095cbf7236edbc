#pragma once

#include <askbus/time.hpp>

#include <functional>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>

#include "net/cutter.hpp"

namespace askbus::net {

/// The connections to a ROUTER that are no link: they have not said hello, were refused, or their link has ended.
/// It cuts those that stay, so that they cannot use up the descriptors. It belongs to its loop's thread.
class HandshakeReaper {
 public:
  static constexpr Duration hello_timeout = std::chrono::seconds(5);

  /// `read_events` must pass on all that the socket's monitor has reported so far.
  explicit HandshakeReaper(std::function<void()> read_events);

  /// As many as leave descriptors for strangers and for the rest of the process.
  [[nodiscard]] std::size_t max_links() const;

  void accepted(int descriptor);
  void disconnected(int descriptor);
  /// Reads the reports that are waiting, and returns whether a connection is still open there.
  bool link_opened(int descriptor);
  void link_ended(int descriptor);

  void tick(TimePoint now);

 private:
  using Stay = std::pair<TimePoint, int>;

  struct Seat {
    std::optional<TimePoint> since;  ///< While a connection is open, and has not been cut.
    std::size_t links = 0;           ///< One of an earlier connection may not have been seen to end.
  };

  template <class Change>
  void update(int descriptor, const Change& change);
  void cut(Stay stay);

  std::function<void()> read_events_;
  std::size_t descriptor_limit_;
  Cutter cutter_;
  std::unordered_map<int, Seat> seats_;
  std::set<Stay> strangers_;
  bool crowded_ = false;
};

}  // namespace askbus::net
