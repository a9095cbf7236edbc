#pragma once

#include "remote/outbound/peer.hpp"

namespace askbus::detail {

/// Tells one peer which of this env's endpoints are full, how they stand, and when they have room again.
/// It belongs to the poll loop.
class InboundThrottle {
 public:
  using SendControl = std::function<void(const wire::Envelope&)>;

  InboundThrottle(std::shared_ptr<Peer> peer, SendControl send_control)
      : peer_(std::move(peer)), send_control_(std::move(send_control)) {}

  /// The peer has sent to `path`, and so filled `target`.
  void crowded(std::string_view path, const std::shared_ptr<Recipient>& target);

  /// Ends the pauses that are over, and with `report` tells how the rest stand.
  void review(bool report);

  [[nodiscard]] bool idle() const { return pauses_.empty(); }

 private:
  struct FullTarget {
    std::shared_ptr<Recipient> target;
    std::shared_ptr<Pending> room;
    wire::Load reported;
    std::uint64_t reports_to_skip = 0;
  };

  void tell(std::string_view path, FullTarget& pause);

  std::shared_ptr<Peer> peer_;
  SendControl send_control_;
  StringMap<FullTarget> pauses_;
};

}  // namespace askbus::detail
