#pragma once

#include "remote/outbound/remote_recipient.hpp"

namespace askbus::detail {

/// A peer's present session, or the one that is opened next. Any thread may call it.
class PeerChannel final : public Channel {
 public:
  PeerChannel(std::shared_ptr<Peer> peer, std::weak_ptr<Listener> listener)
      : to_{.peer = std::move(peer)}, session_(to_.peer->listen(std::move(listener))) {}

  void send(std::uint64_t number, std::string_view path, const Payload& message, const SendContext& context) override {
    wire::Envelope envelope = address(to_.peer->runtime(), {.target = path}, message, context);
    envelope.id = number;
    envelope.body = message.body;
    queue().post_in_session(to_.peer, session_, envelope, Importance::mail);
  }

  [[nodiscard]] const std::shared_ptr<Peer>& peer() const { return to_.peer; }
  [[nodiscard]] std::uint64_t session() const { return session_; }

  [[nodiscard]] bool has_room_for_all() const override { return queue().is_clear(to_) && to_.peer->has_room_for_all(); }
  [[nodiscard]] bool has_room(std::string_view path) const override { return queue().has_room(to_, path); }
  [[nodiscard]] Pressure pressure(std::string_view path) const override { return queue().pressure(to_, path); }
  void tell_when_room(std::string_view path, const std::shared_ptr<Pending>& waiter) override {
    queue().tell_when_room(to_, path, waiter);
  }
  [[nodiscard]] TimePoint heard() const override { return to_.peer->heard(); }
  [[nodiscard]] TimePoint silent_since() const override { return to_.peer->silent_since(); }

 private:
  [[nodiscard]] ResolveQueue& queue() const { return to_.peer->queue(); }

  const Destination to_;
  const std::uint64_t session_;
};

}  // namespace askbus::detail
