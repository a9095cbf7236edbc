#pragma once

#include "remote/peer.hpp"

namespace askbus::remote {

/// Tells one peer which of this env's endpoints are full, how they stand, and when they have room again.
/// It belongs to the poll loop.
class Throttle {
 public:
  using Say = std::function<void(const wire::Envelope&)>;

  Throttle(std::shared_ptr<Peer> peer, Say say) : peer_(std::move(peer)), say_(std::move(say)) {}

  /// The peer has sent to `path`, and so filled `target`.
  void crowded(std::string_view path, const std::shared_ptr<detail::Recipient>& target);

  /// Ends the pauses that are over, and with `report` tells how the rest stand.
  void review(bool report);

  [[nodiscard]] bool idle() const { return pauses_.empty(); }

 private:
  struct Pause {
    std::shared_ptr<detail::Recipient> target;
    std::shared_ptr<Pending> room;
    wire::Load reported;
    std::uint64_t reports_to_skip = 0;
  };

  void tell(std::string_view path, Pause& pause);

  std::shared_ptr<Peer> peer_;
  Say say_;
  StringMap<Pause> pauses_;
};

}  // namespace askbus::remote
