#pragma once

#include <askbus/broker.hpp>

#include "directory.hpp"
#include "process.hpp"

namespace askbus::simulation {

/// The broker's real Directory, forwarding between simulated links.
class BrokerProcess final : public Process {
 public:
  BrokerProcess(FakeNetwork& network, Machine& machine)
      : Process(network, machine, wire::Role::broker, true),
        directory_(*this, BrokerOptions().reconnect_grace, world().now()) {}

 private:
  void begin_turn() override { directory_.tick(world().now()); }
  TimePoint end_turn() override { return directory_.tick(world().now()); }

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
};

}  // namespace askbus::simulation
