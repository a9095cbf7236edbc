#pragma once

#include <askbus/broker.hpp>

#include "directory.hpp"
#include "process.hpp"

namespace askbus::simulation {

/// The broker's real Directory, forwarding between simulated links.
class BrokerProcess final : public Process {
 public:
  /// With `is_tapped`, a tap keeps coming and going.
  BrokerProcess(FakeNetwork& network, Machine& machine, bool is_tapped)
      : Process(network, machine, wire::Role::broker, true),
        directory_(*this, BrokerOptions().reconnect_grace, world().now()),
        next_tap_(is_tapped ? world().now() + world().up_to(4s) : never) {}

 private:
  void begin_turn() override { directory_.tick(world().now()); }

  TimePoint end_turn() override {
    if (world().now() >= next_tap_) {
      has_tap_ = !has_tap_;
      world().trace(self().name, has_tap_ ? " IS TAPPED" : " loses its tap");
      next_tap_ = world().now() + world().up_to(has_tap_ ? 300ms : 4s);
      directory_.set_tapped(has_tap_);
    }
    return std::min(directory_.tick(world().now()), next_tap_);
  }

  void on_hello(LinkId link, const LinkInfo& env) override { directory_.on_hello(link, env); }

  void on_frame(LinkId link, const wire::Frame& frame, std::string_view whole) override {
    const std::optional<LinkId> target = directory_.on_frame(link, frame, world().now());
    const auto* const header = frame.as<wire::SessionHeader>();
    if (target) send(*target, whole, Lane::of(header->from, *header));
  }

  void on_silent(LinkId link, Duration silence) override { directory_.on_silent(link, silence); }

  void on_down(LinkId link, const Error& /*why*/, bool on_purpose) override {
    directory_.on_closed(link, on_purpose, world().now(), silence());
  }

  broker::Directory directory_;
  TimePoint next_tap_;
  bool has_tap_ = false;
};

}  // namespace askbus::simulation
