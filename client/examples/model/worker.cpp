// model-worker [REQUESTS_AT_ONCE]: one member of the pool. On SIGTERM it finishes its streams and exits.
#include <iostream>
#include <syncstream>

#include "messages.hpp"

class Model : public askbus::RpcEndpoint {
 public:
  using Handles = askbus::Messages<Generate>;

  explicit Model(std::size_t at_once) : at_once_(at_once) {}

  askbus::Task<> on_start() {
    co_await join("workers", {.max_in_flight = at_once_});
    std::cerr << "ready " + env().name() + "\n";
  }

  askbus::Stream<std::string> receive_and_reply(Generate request) {
    for (int index = 0; index < request.tokens; ++index) {
      if (request.milliseconds_each > 0) co_await delay(std::chrono::milliseconds(request.milliseconds_each));
      co_yield request.prompt + "-" + std::to_string(index);
    }
  }

 private:
  std::size_t at_once_;
};

/// A line for each request, when its stream has ended.
struct AccessLog : askbus::Interceptor {
  void on_handled(askbus::Incoming& request, const askbus::Error* failure) override {
    std::osyncstream(std::cout) << askbus::printable(request.header("tenant")) << ' '
                                << (failure != nullptr ? to_string(failure->code()) : "complete") << '\n'
                                << std::flush;
  }
};

int main(int argc, char** argv) try {
  askbus::EnvOptions options = askbus::EnvOptions::from_environment();
  options.interceptors = {std::make_shared<AccessLog>()};
  options.shutdown_timeout = std::chrono::minutes(1);  // Longer than any stream.
  askbus::RpcEnv env(std::move(options));
  env.setup_endpoint<Model>("model", argc > 1 ? std::stoul(argv[1]) : 8);
  env.run_until_signal();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
