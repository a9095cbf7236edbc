#pragma once

#include "remote/remote_recipient.hpp"
#include "runtime/transport.hpp"

namespace askbus::remote {

/// A peer's present session, or the one that is opened next. Any thread may call it.
class PeerChannel final : public detail::Channel {
 public:
  PeerChannel(std::shared_ptr<Peer> peer, std::weak_ptr<Listener> listener)
      : to_{.peer = std::move(peer)}, session_(to_.peer->listen(std::move(listener))) {}

  void send(std::uint64_t number, std::string_view path, const detail::Payload& message,
            const detail::Postmark& postmark) override {
    wire::Envelope envelope = address(to_.peer->runtime(), {.target = path}, message, postmark);
    envelope.id = number;
    envelope.body = message.body;
    line().post_in_session(to_.peer, session_, envelope, Weight::mail);
  }

  [[nodiscard]] bool has_room(std::string_view path) const override { return line().has_room(to_, path); }
  [[nodiscard]] detail::Pressure pressure(std::string_view path) const override { return line().pressure(to_, path); }
  void tell_when_room(std::string_view path, const std::shared_ptr<Pending>& waiter) override {
    line().tell_when_room(to_, path, waiter);
  }
  [[nodiscard]] TimePoint heard() const override { return to_.peer->heard(); }

 private:
  [[nodiscard]] Line& line() const { return to_.peer->line(); }

  const Destination to_;
  const std::uint64_t session_;
};

}  // namespace askbus::remote
