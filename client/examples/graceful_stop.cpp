// An endpoint stops in good order: first its mail, then its children, then itself. Later mail is a dead letter.
#include <askbus/askbus.hpp>

#include <iostream>

using namespace std::chrono_literals;

struct Order {
  std::string dish;
};

struct Oven : askbus::RpcEndpoint {
  static void on_stop() { std::cout << "the oven is off\n"; }
};

struct Kitchen : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Order>;

  void on_start() { spawn<Oven>("oven"); }

  askbus::Task<> receive(Order order) {
    co_await delay(10ms);
    std::cout << "served " << order.dish << '\n';
  }

  static void on_stop() { std::cout << "the kitchen is closed\n"; }
};

int main() try {
  askbus::RpcEnv env;
  env.on_dead_letter([](const askbus::DeadLetter& letter) {
    if (const auto* order = letter.original<Order>()) std::cout << "too late for " << order->dish << '\n';
  });

  const auto kitchen = env.setup_endpoint<Kitchen>("kitchen");
  kitchen.send(Order{"soup"});
  kitchen.send(Order{"pie"});
  env.graceful_stop(kitchen, 30s).get();
  kitchen.send(Order{"cake"});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
