// Each feature at a usual size and at ten times that, to show costs that grow faster than the work. The broker and all
// envs are in this process. An argument picks the cases whose names hold it.
#include <askbus/broker.hpp>

#include <iomanip>
#include <iostream>
#include <list>
#include <map>
#include <thread>

#include "bench/measure.hpp"

namespace askbus::bench {
namespace {

using namespace std::chrono_literals;

struct Line {
  std::string item;
  int count = 0;
  double price = 0;
  ASKBUS_FIELDS(item, count, price);
};

struct Order {
  std::vector<Line> lines;
  ASKBUS_MESSAGE("bench.Order", lines);
};

struct Scores {
  std::map<std::string, int> by_name;
  ASKBUS_MESSAGE("bench.Scores", by_name);
};

struct Node;

struct Do {
  std::function<void(Node&)> action;
  using Reply = void;
};

/// Counts the messages, timers and ends that it gets.
struct Node : RpcEndpoint {
  using Handles = Messages<std::string, Order, Scores, Do>;

  explicit Node(std::string topic = {}, std::string service = {})
      : topic(std::move(topic)), service(std::move(service)) {}

  Task<> on_start() {
    if (!topic.empty()) co_await subscribe(topic);
    if (!service.empty()) co_await join(service);
  }

  void receive(const std::string& /*text*/) { ++count; }
  void receive(const Order& /*order*/) { ++count; }
  void receive(const Scores& /*scores*/) { ++count; }
  void on_terminated(const Terminated& /*watched*/) { ++count; }
  static std::string receive_and_reply(std::string text) { return text; }
  void receive_and_reply(const Do& request) { request.action(*this); }

  std::string topic;
  std::string service;
  std::size_t count = 0;
};

void in_turn(const RpcEndpointRef& node, std::function<void(Node&)> action) { node.ask(Do{std::move(action)}).get(); }

void await_count(const RpcEndpointRef& node, std::size_t wanted) {
  for (std::size_t count = 0; in_turn(node, [&](Node& self) { count = self.count; }), count < wanted;)
    std::this_thread::sleep_for(200us);
}

std::string numbered(std::string_view stem, std::size_t number) { return std::string(stem) + std::to_string(number); }

template <class Work>
double a_second(std::size_t count, const Work& work) {
  const TimePoint start = Clock::now();
  work();
  return static_cast<double>(count) / seconds_since(start);
}

struct Bus {
  RpcEnv& add_env(std::string name = {}) {
    return envs.emplace_back(EnvOptions{
        .name = std::move(name), .brokers = {broker.address()}, .ask_timeout = 10min, .log = [](auto, auto) {}});
  }

  /// Returns once it has started.
  static RpcEndpointRef add_node(RpcEnv& env, const std::string& name, const auto&... arguments) {
    RpcEndpointRef node = env.setup_endpoint<Node>(name, arguments...);
    node.ask("ready?").get();
    return node;
  }

  /// The client's refs to new endpoints of the server.
  std::vector<RpcEndpointRef> add_leaves(std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) server.setup_endpoint<Node>(numbered("leaf-", i));
    return client.select("askbus://server/user/leaf-*").identify().get();
  }

  /// Calls `post` with 0, 1 and so on, for a stretch.
  template <class Post>
  double posts_a_second(const Post& post) {
    struct Poster {
      void send(int /*unused*/) const { post(next++); }
      const Post& post;
      mutable std::size_t next = 0;
    };
    return sends_a_second(client, Poster{post}, 0);
  }

  Broker broker{{.listen = "127.0.0.1:0", .reconnect_grace = {}, .shortcuts = false}};
  std::list<RpcEnv> envs;
  RpcEnv& server = add_env("server");
  RpcEnv& client = add_env("client");
  RpcEndpointRef sink = client.setup_endpoint_ref(add_node(server, "sink").uri());
  const std::string text = std::string(64, 'x');
};

double audience(Bus& bus, std::size_t envs) {
  for (std::size_t i = 0; i < envs; ++i) Bus::add_node(bus.add_env(), "reader", "news");
  return static_cast<double>(envs) * bus.posts_a_second([&](auto) { bus.client.publish("news", bus.text); });
}

double subscribers(Bus& bus, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) Bus::add_node(bus.server, numbered("reader-", i), "news");
  return static_cast<double>(count) * bus.posts_a_second([&](auto) { bus.client.publish("news", bus.text); });
}

double topics_in_turn(Bus& bus, std::size_t count) {
  Bus::add_node(bus.server, "reader", "news.*");
  std::vector<std::string> topics;
  while (topics.size() < count) bus.client.publish(topics.emplace_back(numbered("news.", topics.size())), bus.text);
  bus.client.flush().get();
  return bus.posts_a_second([&](std::size_t i) { bus.client.publish(topics[i % count], bus.text); });
}

double new_topics(Bus& bus, std::size_t count) {
  const RpcEndpointRef reader = Bus::add_node(bus.server, "reader", "news.*");
  return a_second(count, [&] {
    for (std::size_t i = 0; i < count; ++i) bus.client.publish(numbered("news.", i), bus.text);
    await_count(reader, count);
  });
}

double patterns(Bus& bus, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i)
    Bus::add_node(bus.server, numbered("reader-", i), numbered("news.", i) + ".*");
  return bus.posts_a_second([&](std::size_t i) { bus.client.publish(i % 2 == 0 ? "news.1.a" : "news.2.a", bus.text); });
}

double members(Bus& bus, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) Bus::add_node(bus.server, numbered("member-", i), "", "work");
  return asks_a_second(bus.client.select("cluster://default/work"), bus.text, 256);
}

double targets(Bus& bus, std::size_t count) {
  const std::vector<RpcEndpointRef> leaves = bus.add_leaves(count);
  return bus.posts_a_second([&](std::size_t i) { leaves[i % count].send(bus.text); });
}

double wildcard(Bus& bus, std::size_t count) {
  bus.add_leaves(count);
  return asks_a_second(bus.client.select("askbus://server/user/si*"), bus.text, 1);
}

double watches(Bus& bus, std::size_t count) {
  const std::vector<RpcEndpointRef> leaves = bus.add_leaves(count);
  const std::vector<RpcEndpointRef> theirs = bus.server.select("/user/leaf-*").identify().get();
  const RpcEndpointRef watcher = Bus::add_node(bus.client, "watcher");
  return a_second(count, [&] {
    in_turn(watcher, [&](Node& self) { std::ranges::for_each(leaves, [&](const auto& leaf) { self.watch(leaf); }); });
    for (const RpcEndpointRef& leaf : theirs) bus.server.stop(leaf);
    await_count(watcher, count);
  });
}

double timers(Bus& bus, std::size_t count) {
  const RpcEndpointRef node = Bus::add_node(bus.client, "clock");
  return a_second(count, [&] {
    in_turn(node, [&](Node& self) {
      for (std::size_t i = 0; i < count; ++i) self.schedule_once(1us * (i * 7919 % 1000), [&self] { ++self.count; });
    });
    await_count(node, count);
  });
}

double threads(Bus& bus, std::size_t count) {
  std::atomic<std::size_t> answered = 0;
  const TimePoint start = Clock::now();
  std::vector<std::jthread> all(count);
  for (std::jthread& thread : all) {
    thread = std::jthread([&] {
      for (; Clock::now() - start < stretch; ++answered) bus.sink.ask(bus.text).get();
    });
  }
  all.clear();
  return static_cast<double>(answered) / seconds_since(start);
}

double structs(Bus& bus, std::size_t count) {
  const Order order{std::vector<Line>(count, {"item-0042", 3, 9.5})};
  return static_cast<double>(count) * sends_a_second(bus.client, bus.sink, order);
}

double map_entries(Bus& bus, std::size_t count) {
  Scores scores;
  while (scores.by_name.size() < count) scores.by_name.emplace(numbered("player-", scores.by_name.size()), 7);
  return static_cast<double>(count) * sends_a_second(bus.client, bus.sink, scores);
}

struct Case {
  std::string_view name;
  std::size_t size;
  double (*rate)(Bus&, std::size_t);
};

constexpr auto cases = std::to_array<Case>({
    {"Deliveries of publications, to N envs", 10, audience},
    {"Deliveries of publications, to N subscribers in one env", 100, subscribers},
    {"Publications, to N topics in turn", 1000, topics_in_turn},
    {"First publications, to N new topics", 2000, new_topics},
    {"Publications, among N patterns", 100, patterns},
    {"Asks to a service of N members", 10, members},
    {"Sends, to N endpoints in turn", 10'000, targets},
    {"Asks one at a time, to a wildcard among N endpoints", 1000, wildcard},
    {"Watches of N endpoints, which then stop", 10'000, watches},
    {"Timers, N at once", 100'000, timers},
    {"Asks from N threads that block", 20, threads},
    {"Structs, N in a message", 100, structs},
    {"Entries of a map, N in a message", 1000, map_entries},
});

double median_rate(const Case& each, std::size_t size) {
  std::vector<double> rates;
  for (int round = 0; round < 3; ++round) {
    Bus bus;
    rates.push_back(each.rate(bus, size));
  }
  return median(std::move(rates));
}

}  // namespace
}  // namespace askbus::bench

int main(int argc, char** argv) try {
  askbus::raise_descriptor_limit();
  std::cout << "| A second | N | With N | With 10 N | Cost of each |\n|---|---|---|---|---|\n";
  for (const auto& each : askbus::bench::cases) {
    if (argc > 1 && each.name.find(argv[1]) == std::string_view::npos) continue;
    const double usual = median_rate(each, each.size);
    const double large = median_rate(each, 10 * each.size);
    std::cout << "| " << each.name << " | " << each.size << " | " << std::lround(usual) << " | " << std::lround(large)
              << " | " << std::fixed << std::setprecision(2) << usual / large << " times |\n"
              << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
