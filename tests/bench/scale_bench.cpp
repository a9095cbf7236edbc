// Whether a message costs more when there is more of everything. The broker and the busy envs are in this process.
#include <askbus/broker.hpp>

#include <iomanip>
#include <iostream>
#include <list>
#include <thread>

#include "bench/measure.hpp"
#include "support/process.hpp"

namespace askbus::bench {
namespace {

struct Reading {
  std::uint64_t sensor = 0;
  double value = 0;
  ASKBUS_MESSAGE("bench.Reading", sensor, value);
};

struct Batch {
  std::vector<std::int32_t> samples;
  ASKBUS_MESSAGE("bench.Batch", samples);
};

struct Ponder {
  using Reply = void;
  ASKBUS_MESSAGE("bench.Ponder");
};

struct Sink : RpcEndpoint {
  using Handles = Messages<Reading, Batch, Ponder, std::string>;
  void receive(const Reading& /*reading*/) {}
  void receive(const Batch& /*batch*/) {}
  void receive(const std::string& /*text*/) {}
  static std::string receive_and_reply(std::string text) { return text; }
  void receive_and_reply(Ponder /*ponder*/, Responder<void> responder) { unanswered.push_back(std::move(responder)); }
  std::vector<Responder<void>> unanswered;
};

void quiet(LogLevel /*level*/, std::string_view /*line*/) {}

struct Bus {
  RpcEnv& join(std::list<RpcEnv>& envs) const {
    return envs.emplace_back(EnvOptions{.brokers = {broker.address()}, .ask_timeout = forever, .log = quiet});
  }

  Broker broker{{.listen = "127.0.0.1:0", .shortcuts = false}};
  std::list<RpcEnv> pair;
  RpcEnv& server = join(pair);
  RpcEnv& client = join(pair);
  RpcEndpointRef sink = client.setup_endpoint_ref(server.setup_endpoint<Sink>("sink").uri());
  const std::string text = std::string(64, 'x');
};

/// Sends and asks a second, between the bus's two envs.
using Rates = std::array<double, 2>;

Rates rates_of(Bus& bus) {
  return {sends_a_second(bus.client, bus.sink, bus.text), asks_a_second(bus.sink, bus.text, 256)};
}

/// What the other processes run. Each of its envs has a session with the server, until the input ends.
void be_idle_envs(std::size_t count, const std::string& broker, const std::string& uri) {
  std::list<RpcEnv> envs;
  while (envs.size() < count) envs.emplace_back(EnvOptions{.brokers = {broker}, .log = quiet}).setup_endpoint_ref(uri);
  std::cerr << "ready now\n";
  std::cin.get();
}

/// The others are in other processes, or their thousands of sleeping threads would slow each futex call in this.
Rates with_envs(std::size_t count) {
  constexpr std::size_t each = 150;  // Their descriptors stay within the kernel's default hard limit.
  Bus bus;
  std::list<test::Process> others;
  for (std::size_t made = 2; made < count; made += each) {
    const std::vector<std::string> command{"/proc/self/exe", std::to_string(std::min(each, count - made)),
                                           bus.broker.address(), bus.sink.uri()};
    others.emplace_back(command).ready();
  }
  const Rates rates = rates_of(bus);
  for (test::Process& other : others) {
    if (other.wait() != 0) throw std::runtime_error(other.err());
  }
  return rates;
}

Rates with_endpoints(std::size_t count) {
  Bus bus;
  for (std::size_t made = 1; made < count; ++made) bus.server.setup_endpoint<Sink>("idle-" + std::to_string(made));
  return rates_of(bus);
}

Rates with_pending_asks(std::size_t count) {
  Bus bus;
  const RpcEndpointRef silent = bus.client.setup_endpoint_ref(bus.server.setup_endpoint<Sink>("silent").uri());
  constexpr std::size_t room_under_the_hard_limit = 300;
  for (std::size_t asked = room_under_the_hard_limit; asked < count; ++asked) silent.ask(Ponder{});
  silent.ask(bus.text).get();
  return rates_of(bus);
}

/// Each sender is an env with an endpoint of its own at the server. With more than one, they send three types in turn.
Rates with_senders(std::size_t count) {
  struct Mixed {
    void send(const std::string& text) const {
      if (!mixes || turn++ % 3 == 0) return sink.send(text);
      turn % 3 == 0 ? sink.send(Reading{turn, 0.5}) : sink.send(Batch{std::vector<std::int32_t>(turn % 16, 1000)});
    }
    RpcEndpointRef sink;
    bool mixes = false;
    mutable std::uint64_t turn = 0;
  };
  Bus bus;
  std::list<RpcEnv> envs;
  std::vector<Rates> each(count);
  std::latch all_have_sent(static_cast<std::ptrdiff_t>(count));
  std::vector<std::jthread> senders;
  for (Rates& rates : each) {
    RpcEnv& env = bus.join(envs);
    const auto sink = env.setup_endpoint_ref(bus.server.setup_endpoint<Sink>(env.name()).uri());
    senders.emplace_back([&, sink] {
      rates[0] = sends_a_second(env, Mixed{sink, count > 1}, bus.text);
      all_have_sent.arrive_and_wait();
      rates[1] = asks_a_second(sink, bus.text, 256);
    });
  }
  senders.clear();
  Rates total{};
  for (const Rates& rates : each) total = {total[0] + rates[0], total[1] + rates[1]};
  return total;
}

void compare(std::string_view what, Rates (*measure)(std::size_t), std::size_t few, std::size_t many) {
  std::array<std::vector<double>, 2> with_few;
  std::array<std::vector<double>, 2> with_many;
  for (int round = 0; round < 3; ++round) {
    const Rates small = measure(few);
    const Rates large = measure(many);
    for (std::size_t kind = 0; kind < small.size(); ++kind) {
      with_few.at(kind).push_back(small.at(kind));
      with_many.at(kind).push_back(large.at(kind));
    }
  }
  std::cout << what << ", from " << few << " to " << many << ':' << std::setprecision(3);
  for (const std::size_t kind : {0, 1}) {
    const auto [before, after] = std::pair(median(with_few.at(kind)), median(with_many.at(kind)));
    std::cout << (kind == 0 ? " sends " : "; asks ") << std::lround(before) << " to " << std::lround(after)
              << " a second, cost times " << before / after;
  }
  std::cout << '\n' << std::flush;
}

}  // namespace
}  // namespace askbus::bench

int main(int argc, char** argv) try {
  namespace bench = askbus::bench;
  askbus::raise_descriptor_limit();
  if (argc == 4) return bench::be_idle_envs(std::stoul(argv[1]), argv[2], argv[3]), 0;
  bench::compare("senders", bench::with_senders, 1, 8);
  bench::compare("pending asks", bench::with_pending_asks, 1000, 1'000'000);
  bench::compare("endpoints", bench::with_endpoints, 1000, 1'000'000);
  bench::compare("envs", bench::with_envs, 10, 1000);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
