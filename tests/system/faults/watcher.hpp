#pragma once

#include <future>

#include "messages.hpp"

namespace askbus::test::faults {

/// Watches the `next` of a Configure.
class Watcher : public RpcEndpoint {
 public:
  using Handles = Messages<Configure>;

  explicit Watcher(std::promise<Terminated> heard) : heard_(std::move(heard)) {}
  void receive_and_reply(const Configure& configure) { watch(configure.next.value()); }
  void on_terminated(const Terminated& terminated) { heard_.set_value(terminated); }

 private:
  std::promise<Terminated> heard_;
};

}  // namespace askbus::test::faults
