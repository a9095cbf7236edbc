// askbus-entities-bench [STORE]: entities beside a keyed service and beside the bare store, with 100,000 keys and 256
// asks in flight. The host, the caller and the broker are in one process. By default the store is a new SQLite file
// here.
#include <askbus/broker.hpp>
#include <askbus/cluster.hpp>

#include <filesystem>
#include <iostream>

#include "cluster/counter.hpp"
#include "measure.hpp"
#include "store.hpp"

namespace askbus::bench {
namespace {

using namespace test::entities;

constexpr std::uint64_t keys = 100'000;

std::string key_number(std::uint64_t turn) { return "player-" + std::to_string(turn * 7919 % keys); }

/// What one would write without entities, and without keeping anything.
struct Member : RpcEndpoint {
  using Handles = Messages<Add>;
  Task<> on_start() { co_await join("plain"); }
  Seen receive_and_reply(Add add) { return {value += add.amount, 0, env().name()}; }
  std::uint64_t value = 0;
};

/// Asks another key each time.
struct EveryKey {
  [[nodiscard]] Future<Seen> ask(const Add& add) const { return service.with_key(key_number(++*turn)).ask(add); }

  Selection service;
  std::shared_ptr<std::atomic<std::uint64_t>> turn = std::make_shared<std::atomic<std::uint64_t>>();
};

double transactions_a_second(const ClusterOptions& options) {
  const bool is_etcd = options.store.starts_with(cluster::etcd_scheme);
  const auto store = is_etcd ? cluster::open_etcd(options, false) : cluster::open_sqlite(options.store);
  const cluster::LeaseId lease = store->grant(std::chrono::seconds(30));
  const TimePoint start = Clock::now();
  std::uint64_t count = 0;
  for (; Clock::now() - start < stretch; ++count) {
    const std::string key = key_number(count);
    const std::string state = RawMessage::from(Count{count}).bytes;
    if (!store->commit(lease, std::array{cluster::Store::Row{"entities", key, state}}))
      throw std::runtime_error("no lease");
  }
  store->revoke(lease);
  return static_cast<double>(count) / seconds_since(start);
}

void compare(const std::string& store, bool shortcuts) {
  const Broker broker({.listen = "127.0.0.1:0", .reconnect_grace = {}, .shortcuts = shortcuts});
  RpcEnv host({.name = "host", .brokers = {broker.address()}});
  RpcEnv caller({.brokers = {broker.address()}});
  host.setup_endpoint<Member>("member").ask(Add{}).get();
  const EveryKey plain{caller.select("cluster://default/plain")};
  const EveryKey entities{caller.select("cluster://default/entities")};
  double keyed = 0;
  double reads = 0;
  double writes = 0;
  double one_write = 0;
  {
    Cluster cluster(host, {.store = store});
    cluster.host<Counter>("entities");
    while (*entities.turn < keys) asks_a_second(entities, Add{1}, 256);
    std::vector<double> keyed_rates;
    std::vector<double> read_rates;
    std::vector<double> write_rates;
    for (int round = 0; round < 3; ++round) {
      keyed_rates.push_back(asks_a_second(plain, Add{0}, 256));
      read_rates.push_back(asks_a_second(entities, Add{0}, 256));
      write_rates.push_back(asks_a_second(entities, Add{1}, 256));
    }
    keyed = median(keyed_rates);
    reads = median(read_rates);
    writes = median(write_rates);
    one_write = asks_a_second(entities, Add{1}, 1);
  }
  const double bare = transactions_a_second({.store = store});
  std::printf(
      "%s: keyed service %.0f/s, reads %.0f/s (%.2f), bare transactions %.0f/s, writes %.0f/s (%.1f), one at a time "
      "%.0f/s\n",
      shortcuts ? "shared memory" : "brokered", keyed, reads, reads / keyed, bare, writes, writes / bare, one_write);
}

}  // namespace
}  // namespace askbus::bench

int main(int argc, char** argv) try {
  const std::filesystem::path directory = "entities-bench-" + std::to_string(getpid());
  std::filesystem::create_directory(directory);
  for (const bool shortcuts : {false, true})
    askbus::bench::compare(argc > 1 ? argv[1] : directory / "store.db", shortcuts);
  std::filesystem::remove_all(directory);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
