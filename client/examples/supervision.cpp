// A child fails and is restarted. It loses its state, and keeps its ref and the mail that was waiting.
#include <askbus/askbus.hpp>

#include <iostream>

struct Add {
  std::string number;
};

class Adder : public askbus::RpcEndpoint {
 public:
  using Handles = askbus::Messages<Add>;

  void receive(Add add) {
    std::cout << "add " << add.number << ": ";
    sum_ += std::stoi(add.number);
    std::cout << sum_ << '\n';
  }

  static void on_error(const std::exception& /*cause*/) { std::cout << "failed\n"; }
  void post_restart(const std::exception& /*cause*/) { std::cout << self().path() << " has restarted\n"; }

 private:
  int sum_ = 0;
};

class Calculator : public askbus::RpcEndpoint {
 public:
  using Handles = askbus::Messages<Add>;

  void on_start() {
    supervise_children({.directive = askbus::Directive::restart,
                        .rules = {askbus::when<std::out_of_range>(askbus::Directive::resume)},
                        .max_restarts = 3});
    adder_ = spawn<Adder>("adder");
  }

  void receive(Add add) { adder_.send(std::move(add)); }

 private:
  askbus::RpcEndpointRef adder_;
};

int main() try {
  askbus::RpcEnv env;  // Its destructor lets the mail be handled.
  const auto calculator = env.setup_endpoint<Calculator>("calculator");
  for (const char* number : {"1", "2", "99999999999", "3", "four", "5"}) calculator.send(Add{number});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
