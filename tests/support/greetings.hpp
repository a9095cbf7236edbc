// Two messages and two endpoints that many tests need.
#pragma once

#include <askbus/askbus.hpp>

namespace askbus::test::greetings {

struct Greet {
  std::string name;
  using Reply = std::string;
  ASKBUS_MESSAGE("test.Greet", name);
};

struct Note {
  std::string text;
  ASKBUS_MESSAGE("test.Note", text);
};

struct Greeter : RpcEndpoint {
  using Handles = Messages<Greet>;
  static std::string receive_and_reply(const Greet& greet) { return "Hello, " + greet.name; }
};

/// Passes a greeting on and awaits the reply. With a probe as `next`, the test decides how long it stays busy.
struct Relay : RpcEndpoint {
  using Handles = Messages<Greet>;
  explicit Relay(RpcEndpointRef next) : next(std::move(next)) {}
  Task<std::string> receive_and_reply(Greet greet) const { co_return co_await next.ask<Greet>(greet.name) + "!"; }
  RpcEndpointRef next;
};

}  // namespace askbus::test::greetings
