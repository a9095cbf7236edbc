// How much of what four members can do alone, one of them ten times slower, a caller gets from their service.
#include <askbus/broker.hpp>

#include <iostream>
#include <list>
#include <thread>

#include "bench/measure.hpp"

namespace {

using namespace std::chrono_literals;

struct Work {
  using Reply = void;
  ASKBUS_MESSAGE("bench.Work");
};

struct Member : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Work>;

  explicit Member(askbus::Duration time) : time(time) {}
  askbus::Task<> on_start() { co_await join("work"); }
  void receive_and_reply(Work /*work*/) const { std::this_thread::sleep_for(time); }

  askbus::Duration time;
};

}  // namespace

int main() try {
  constexpr int in_flight = 16;
  const askbus::Broker broker({.listen = "127.0.0.1:0", .shortcuts = false});
  const askbus::RpcEnv caller({.brokers = {broker.address()}});
  std::list<askbus::RpcEnv> envs;

  double sum = 0;
  for (const askbus::Duration time : {1ms, 1ms, 1ms, 10ms}) {
    askbus::RpcEnv& env = envs.emplace_back(askbus::EnvOptions{.brokers = {broker.address()}});
    const auto member = env.setup_endpoint<Member>({.name = "member", .own_thread = true}, time);
    const double alone = askbus::bench::asks_a_second(caller.select(member.uri()), Work{}, in_flight);
    std::cout << "a member that takes " << time / 1ms << " ms, alone: " << std::lround(alone) << " asks/s\n";
    sum += alone;
  }
  const double together = askbus::bench::asks_a_second(caller.select("cluster://default/work"), Work{}, in_flight);
  std::cout << "the service: " << std::lround(together) << " asks/s, " << std::lround(100 * together / sum)
            << "% of the sum\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
