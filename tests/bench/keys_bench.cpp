// What encryption costs through a broker: the same work with and without keys, in alternate rounds.
#include <askbus/broker.hpp>

#include <iomanip>
#include <iostream>

#include "bench/measure.hpp"
#include "support/scratch.hpp"

namespace askbus::bench {
namespace {

struct Sink : RpcEndpoint {
  using Handles = Messages<std::string>;
  void receive(const std::string& /*bytes*/) {}
  static std::string receive_and_reply(std::string bytes) { return bytes; }
};

constexpr auto cases =
    std::to_array<std::string_view>({"sends of 64 B, a second", "sends of 64 KiB, a second",
                                     "asks of 64 B, 256 in flight, a second", "one ask of 64 B, median us"});

std::array<double, cases.size()> measure(const BrokerOptions& options, const Keys& keys) {
  const Broker broker(options);
  RpcEnv server({.brokers = {broker.address()}, .keys = keys, .shortcuts = false});
  RpcEnv client({.brokers = {broker.address()}, .keys = keys});
  const RpcEndpointRef sink = client.setup_endpoint_ref(server.setup_endpoint<Sink>("sink").uri());
  const std::string small(64, 'x');
  return {sends_a_second(client, sink, small), sends_a_second(client, sink, std::string(64 * kib, 'x')),
          asks_a_second(sink, small, 256), median_round_trip_us(sink, small)};
}

void compare() {
  const test::Scratch scratch;
  generate_keys(scratch / "broker");
  generate_keys(scratch / "app");
  const BrokerOptions keyed{
      .listen = "127.0.0.1:0", .key = scratch / "broker.key", .permits = {{.key = scratch / "app.pub", .all = true}}};

  std::array<std::vector<double>, cases.size()> without;
  std::array<std::vector<double>, cases.size()> with;
  for (int round = 0; round < 3; ++round) {
    const auto plain = measure({.listen = "127.0.0.1:0"}, {});
    const auto encrypted = measure(keyed, {.secret = scratch / "app.key", .brokers = {scratch / "broker.pub"}});
    for (std::size_t i = 0; i < cases.size(); ++i) {
      without.at(i).push_back(plain.at(i));
      with.at(i).push_back(encrypted.at(i));
    }
  }
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto [plain, encrypted] = std::pair(median(without.at(i)), median(with.at(i)));
    std::cout << cases.at(i) << ": " << std::lround(plain) << " without keys, " << std::lround(encrypted)
              << " with, ratio " << std::setprecision(2) << encrypted / plain << '\n';
  }
}

}  // namespace
}  // namespace askbus::bench

int main() try { askbus::bench::compare(); } catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
