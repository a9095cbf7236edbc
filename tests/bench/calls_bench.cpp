// Streams beside sends, arrays beside bytes, and how busy a work pool keeps its members. All envs are in this process.
#include <askbus/broker.hpp>

#include <future>
#include <iostream>
#include <list>
#include <thread>

#include "bench/measure.hpp"

namespace {

using namespace std::chrono_literals;
using askbus::bench::Clock;
using askbus::bench::seconds_since;
using askbus::bench::stretch;

struct Pour {
  std::size_t size = 0;
  using Reply = askbus::Stream<std::string>;
  ASKBUS_MESSAGE("bench.Pour", size);
};

struct Drink {
  askbus::Stream<std::string> items;
  using Reply = std::uint64_t;
  ASKBUS_MESSAGE("bench.Drink", items);
};

struct Echoes {
  askbus::Stream<std::string> items;
  using Reply = askbus::Stream<std::string>;
  ASKBUS_MESSAGE("bench.Echoes", items);
};

template <class T>
struct Put {
  T value;
  ASKBUS_MESSAGE((std::same_as<T, askbus::Array<float>> ? "bench.PutArray" : "bench.PutBytes"), value);
};

using Bytes = std::vector<std::uint8_t>;

struct Server : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Pour, Drink, Echoes, Put<Bytes>, Put<askbus::Array<float>>, std::string>;

  static askbus::Stream<std::string> receive_and_reply(Pour pour) {
    for (const std::string item(pour.size, 'x');;) co_yield item;
  }

  static askbus::Task<std::uint64_t> receive_and_reply(Drink drink) {
    std::uint64_t count = 0;
    while (co_await drink.items.next()) ++count;
    co_return count;
  }

  static askbus::Stream<std::string> receive_and_reply(Echoes echoes) {
    while (auto item = co_await echoes.items.next()) co_yield std::move(*item);
  }

  static std::string receive_and_reply(std::string text) { return text; }
  static void receive(const std::string& /*text*/) {}

  template <class T>
  static void receive(const Put<T>& /*put*/) {}
};

double reading(const askbus::RpcEndpointRef& server, std::size_t size) {
  std::uint64_t count = 0;
  const askbus::TimePoint start = Clock::now();
  for ([[maybe_unused]] const std::string& item : server.ask<Pour>(size).get()) {
    if (++count % 64 == 0 && Clock::now() - start >= stretch / 2) break;
  }
  return static_cast<double>(count) / seconds_since(start);
}

double writing(const askbus::RpcEndpointRef& server, std::size_t size) {
  auto [writer, items] = askbus::make_stream<std::string>();
  const auto count = server.ask<Drink>(std::move(items));
  const askbus::TimePoint start = Clock::now();
  for (const std::string item(size, 'x'); Clock::now() - start < stretch / 2;) {
    for (int left = 64; left > 0; --left) writer.write(item);
  }
  writer.close();
  const auto written = static_cast<double>(count.get());
  return written / seconds_since(start);
}

/// The medians of an item's way there and back and of an ask's, in microseconds, with a pause before each.
std::pair<double, double> round_trips(const askbus::RpcEndpointRef& server) {
  auto [writer, items] = askbus::make_stream<std::string>();
  askbus::Stream<std::string> echoes = server.ask<Echoes>(std::move(items)).get();
  const auto timed = [](const auto& trip) {
    std::this_thread::sleep_for(1ms);
    const askbus::TimePoint start = Clock::now();
    trip();
    return 1e6 * seconds_since(start);
  };
  std::vector<double> of_items;
  std::vector<double> of_asks;
  while (of_items.size() < 400) {
    of_items.push_back(timed([&, &to_server = writer] { return to_server.write("token") && echoes.next().get(); }));
    of_asks.push_back(timed([&] { server.ask("token").get(); }));
  }
  return {askbus::bench::median(of_items), askbus::bench::median(of_asks)};
}

void time_route(std::string_view route, askbus::RpcEnv& env, const askbus::RpcEndpointRef& server) {
  for (const std::size_t size : {32UL, 64 * askbus::kib}) {
    const double sends = askbus::bench::sends_a_second(env, server, std::string(size, 'x'));
    std::cout << route << ", " << size << " B, a second: " << std::lround(sends) << " sends, "
              << std::lround(reading(server, size)) << " items yielded, " << std::lround(writing(server, size))
              << " items written\n";
  }
  const auto [item, ask] = round_trips(server);
  std::cout << route << ", alone: an item there and back " << std::lround(item) << " us, an ask " << std::lround(ask)
            << " us\n";
  const double bytes = askbus::bench::sends_a_second(env, server, Put<Bytes>{Bytes(4 * askbus::mib)});
  const double arrays =
      askbus::bench::sends_a_second(env, server, Put<askbus::Array<float>>{askbus::Array<float>::zeros({1024, 1024})});
  std::cout << route << ", 4 MiB, a second: " << std::lround(bytes) << " of bytes, " << std::lround(arrays)
            << " of floats\n";
}

struct Job {
  using Reply = askbus::Duration;
  ASKBUS_MESSAGE("bench.Job");
};

struct Member : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Job, std::string>;

  askbus::Task<> on_start() { co_await join("pool", {.max_in_flight = 1}); }
  static std::string receive_and_reply(std::string text) { return text; }

  static askbus::Duration receive_and_reply(Job /*job*/) {
    const askbus::TimePoint start = Clock::now();
    std::this_thread::sleep_for(10ms);
    return Clock::now() - start;
  }
};

void time_pool(std::string_view route, const askbus::EnvOptions& options, int caller_count) {
  constexpr int members = 4;
  std::list<askbus::RpcEnv> envs;
  while (envs.size() < members)
    envs.emplace_back(options).setup_endpoint<Member>({.name = "member", .own_thread = true}).ask("joined").get();
  std::vector<askbus::Selection> callers;
  while (std::cmp_less(callers.size(), caller_count))
    callers.emplace_back(envs.emplace_back(options).select("cluster://default/pool")).ask<Job>().get();

  const askbus::TimePoint start = Clock::now();
  std::vector<askbus::Future<askbus::Duration>> jobs;
  while (jobs.size() < 1200) jobs.push_back(callers[jobs.size() % callers.size()].ask<Job>());
  std::chrono::duration<double> busy{};
  for (const auto& job : jobs) busy += job.get();
  std::cout << route << ", a pool of " << members << " with jobs of 10 ms from " << caller_count << ": "
            << 100 * busy.count() / members / seconds_since(start) << "% busy\n";
}

}  // namespace

int main() try {
  std::cout.precision(3);
  const askbus::Broker broker({.listen = "127.0.0.1:0"});
  const askbus::EnvOptions near{.brokers = {broker.address()}};
  const askbus::EnvOptions brokered{.brokers = {broker.address()}, .shortcuts = false};
  const askbus::EnvOptions direct{.listen = "127.0.0.1:0", .shortcuts = false};
  {
    askbus::RpcEnv env;
    time_route("one env", env, env.setup_endpoint<Server>("server"));
  }
  for (const auto& [route, options] : {std::pair("shared memory", near), {"direct", direct}, {"brokered", brokered}}) {
    askbus::RpcEnv server(options);
    askbus::RpcEnv client(options);
    time_route(route, client, client.setup_endpoint_ref(server.setup_endpoint<Server>("server").uri()));
  }
  for (const int callers : {1, 3}) {
    time_pool("shared memory", near, callers);
    time_pool("brokered", brokered, callers);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
