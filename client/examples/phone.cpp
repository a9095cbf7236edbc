// Two endpoints phone each other. The caller's env opens no port: the ref in the message is all that the other needs.
#include <askbus/askbus.hpp>

#include <iostream>

struct Call {
  askbus::RpcEndpointRef caller;
  int calls_left = 0;
  ASKBUS_MESSAGE("phone.Call", caller, calls_left);
};

struct Phone : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Call>;

  void receive(Call call) {
    std::cout << call.caller.name() + " calls " + self().name() + "\n";
    if (call.calls_left > 0) return call.caller.send(Call{self(), call.calls_left - 1});
    std::cout << self().name() + " hangs up\n";
    env().shutdown();
  }
};

int main() try {
  askbus::RpcEnv downtown({.name = "downtown", .listen = "127.0.0.1:0"});
  downtown.setup_endpoint<Phone>("office");

  askbus::RpcEnv uptown({.name = "uptown"});
  const auto home = uptown.setup_endpoint<Phone>("home");
  const auto office = uptown.setup_endpoint_ref(downtown.address(), "office");
  office.send(Call{.caller = home, .calls_left = 3});
  uptown.await_termination();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
